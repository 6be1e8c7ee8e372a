"""Putting a model to work on a log: scores to a file, quality figures, and the gate."""
