"""Turn a click log into a fresh, small, fast click-probability model."""
