"""What a model costs to serve: its size, its latency and its share of a process."""
