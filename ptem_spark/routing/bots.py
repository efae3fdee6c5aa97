"""Users whose answers all say the same, as those of a bot that posts a notice do."""

import numpy as np
from scipy import sparse

from ptem_spark.common.arrays import Array
from ptem_spark.corpus.discussions import Discussions

FEWEST_ANSWERS = 3
ALIKE, USUAL_AT_MOST = 0.6, 0.3
"""The mean cosine between a bot's answers, and that of a site on which this can tell one."""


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
    can_tell &= can_tell.any() and np.median(alike[can_tell]) <= USUAL_AT_MOST
    return np.append(can_tell & (alike >= ALIKE), False)
