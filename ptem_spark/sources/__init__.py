"""Dumps and tables, read into one DataFrame of posts."""
