"""How strongly a text that a fit has not seen points to each topic."""

import numpy as np
from scipy import sparse

from ptem_spark.common.arrays import Array

TELLING_WORDS = 12
"""A longer text counts as this many words, or it would be certain of one topic."""


def topic_scores(counts: sparse.csr_array, log_words: Array, log_shares: Array) -> Array:
    """Log chances up to a constant for each text. `counts` is texts by words, and `log_words` (D, K)."""
    damping = np.minimum(1, TELLING_WORDS / np.maximum(counts.sum(axis=1), 1))[:, None]
    return np.asarray(counts @ log_words * damping + log_shares)
