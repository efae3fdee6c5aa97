"""The `ptem` command."""
