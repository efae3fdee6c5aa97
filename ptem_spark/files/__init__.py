"""Paths and URIs, and the formats in which tables and arrays are kept there."""
