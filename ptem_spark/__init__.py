"""Topics, topical expertise and the popularity effect in Q&A communities."""
