"""Posts, prepared into a vocabulary and shards of answers."""
