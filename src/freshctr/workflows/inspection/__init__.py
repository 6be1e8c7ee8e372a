"""What `train` would make of a log."""
