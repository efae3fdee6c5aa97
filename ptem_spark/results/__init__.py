"""A run as its readers see it."""
