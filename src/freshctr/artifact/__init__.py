"""The saved model: its manifest, table formats and atomic writes."""
