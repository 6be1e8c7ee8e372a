"""Choosing the settings that the user did not give."""
