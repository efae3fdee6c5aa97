"""The author models' tables with a row per user, which the driver makes."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array
from ptem_spark.common.ids import as_published
from ptem_spark.models.authors.shard_tables import PRECISION, ROWS_AT_ONCE
from ptem_spark.models.base import Part
from ptem_spark.models.ranking import leading_rows

AUTHOR_ORDER = [("tokens", "descending"), ("user_id", "ascending")]


def in_degree(best_answers: Array) -> Array:
    """The paper's section II-B: best answers, scaled so that their squares sum to one."""
    return best_answers / max(math.sqrt((best_answers.astype(np.float64) ** 2).sum()), 1)


def user_parts(people: pa.Table, tokens: Array, alpha: float) -> Iterator[Part]:
    """`tokens` is (people, K), in units of 1 / PRECISION."""
    ids, topic_count = as_published(people["user_id"].chunk(0)), tokens.shape[1]
    degrees = pa.array(in_degree(people["best_answers"].to_numpy()))
    yield Part("users", people.set_column(0, "user_id", ids).append_column("in_degree", degrees))
    step = max(ROWS_AT_ONCE // topic_count, 1)
    for piece, start in enumerate(range(0, len(ids), step)):
        rows = start + np.flatnonzero(tokens[start : start + step].any(axis=1))
        counts = tokens[rows] / PRECISION
        table = pa.table(
            {
                "user_id": ids.take(np.repeat(rows, topic_count)),
                "topic": np.tile(np.arange(topic_count, dtype=np.int32), len(rows)),
                "probability": (
                    (counts + alpha) / (counts + alpha).sum(axis=1, keepdims=True)
                ).ravel(),
                "tokens": counts.ravel(),
            }
        )
        yield Part("author_topics", table, piece)
        yield Part("top_authors", leading_rows(table, counts))
