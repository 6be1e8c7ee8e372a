"""The jobs that users ask for, each a short use of `fit`."""
