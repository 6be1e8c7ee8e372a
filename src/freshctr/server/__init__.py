"""`freshctr serve`: one model over HTTP, without torch."""
