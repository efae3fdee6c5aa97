"""Users whose answers all say the same, as those of a bot that posts a notice do."""

import numpy as np
from scipy import sparse

from ptem_spark.common.arrays import Array
from ptem_spark.corpus.discussions import Discussions

FEWEST_ANSWERS = 3
ALIKE = 0.6
"""A bot's answers have a mean cosine that is this far on the way from the usual one to 1."""


def find_bots(posts: Discussions, counts: sparse.csr_array) -> Array:
    """For each user, and one more for no user. Answers with no words, as boilerplate has, are alike."""
    rows = np.flatnonzero(~posts.is_question & (posts.user >= 0))
    users, texts = posts.user[rows], counts[rows]
    lengths, count = np.diff(texts.indptr), len(posts.user_ids)
    cells = np.repeat(1 / np.sqrt(np.maximum(lengths, 1)), lengths), texts.indices, texts.indptr
    written = sparse.csr_array(
        (np.ones(len(rows)), (users, np.arange(len(rows)))), (count, len(rows))
    )
    sums, answers = (
        written @ sparse.csr_array(cells, texts.shape),
        np.bincount(users, minlength=count),
    )
    squares = (sums * sums).sum(axis=1) + np.bincount(users, lengths == 0, count) ** 2
    alike = (squares - answers) / np.maximum(answers * (answers - 1), 1)
    can_tell = answers >= FEWEST_ANSWERS
    usual = np.median(alike[can_tell]) if can_tell.any() else 1
    return np.append(can_tell & (alike > usual + ALIKE * (1 - usual) + 1e-6), False)
