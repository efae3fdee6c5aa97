"""Starting Spark and living in its workers. Only `private` touches what is not its public API."""
