"""The nightly job: a saved model learns new rows."""
