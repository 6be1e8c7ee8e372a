"""The one training loop, with its rows, optimisers and losses."""
