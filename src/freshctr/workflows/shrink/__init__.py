"""The most accurate model that fits a budget."""
