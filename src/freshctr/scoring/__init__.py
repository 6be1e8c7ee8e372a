"""Raw rows to probabilities, without torch."""
