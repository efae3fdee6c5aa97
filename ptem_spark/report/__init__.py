"""HTML pages that open offline, made from a store alone."""
