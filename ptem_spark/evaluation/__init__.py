"""Compares the models and their baselines on held-out threads."""
