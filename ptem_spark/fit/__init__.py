"""The driver's loop, which is the same for every model."""
