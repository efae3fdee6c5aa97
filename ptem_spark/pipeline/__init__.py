"""Whole jobs, from input to a published run."""
