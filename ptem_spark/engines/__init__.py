"""Where shards live and how their results are added. Nothing here knows a model."""
