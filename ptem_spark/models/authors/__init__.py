"""AT, ART and Correlated Author-Topic, on one sampler."""
