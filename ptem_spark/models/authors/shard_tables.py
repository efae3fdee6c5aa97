"""The tables with a row per thread or per pair, which each shard makes for itself."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptem_spark.common.arrays import Array, offsets_of
from ptem_spark.common.ids import as_published
from ptem_spark.corpus.shard_files import COPY
from ptem_spark.engines.base import Results
from ptem_spark.kernels.tally import Tally
from ptem_spark.models.authors.shard import Shard, State
from ptem_spark.models.base import Part
from ptem_spark.models.ranking import leading_rows

ROWS_AT_ONCE = 2**21
PRECISION = 2**10
"""Mean counts cross shards as integers, in parts of a token this fine."""
TIE_BREAKS = ("best_answers", "threads", "tokens")
PAIR_ORDER = [
    ("probability", "descending"),
    *((name, "descending") for name in TIE_BREAKS),
    ("asker_id", "ascending"),
    ("responder_id", "ascending"),
]
"""The paper's Figure 5: the pairs whose words most belong to each topic, then the best proven."""


def _threads(shard: Shard, state: State, ids: pa.Array, text_ids: bool) -> pa.Table:
    lengths = np.diff(offsets_of(shard.parts != COPY)[shard.token_starts])
    counts = state.thread_sums.astype(np.float64)

    def published(name: str) -> pa.Array:
        return ids.take(pc.index_in(shard.table[name], shard.user_ids))

    return pa.table(
        {
            "question_id": shard.table["question_id"].cast(pa.string() if text_ids else pa.int64()),
            "asker_id": published("asker_id"),
            "best_responder_id": published("best_id"),
            "created_at": shard.table["time"].cast(pa.timestamp("us", "UTC")),
            "tokens": lengths,
            "topic": pa.array(state.best_topics.astype(np.int32), mask=lengths == 0),
            "topic_probability": counts.max(axis=1) / np.maximum(counts.sum(axis=1), 1),
        }
    )


def _interactions(
    shard: Shard, mean_counts: Array, ids: pa.Array, weights: Array, alpha: float
) -> Iterator[Part]:
    topic_count = mean_counts.shape[1]
    _, of_asker = np.unique(shard.source_askers, return_inverse=True)
    by_asker = np.bincount(of_asker, weights)[of_asker]
    by_pair = {
        "authority": np.divide(
            weights, by_asker, out=1 / np.bincount(of_asker)[of_asker], where=by_asker > 0
        ),
        "tokens": mean_counts.sum(axis=1, dtype=np.float64),
        "threads": np.bincount(shard.sources),
        "best_answers": np.bincount(shard.sources, shard.candidates.is_best).astype(np.int64),
    }
    step = max(ROWS_AT_ONCE // topic_count, 1)
    for piece, start in enumerate(range(0, len(mean_counts), step)):
        smoothed = mean_counts[start : start + step].astype(np.float64) + alpha
        pairs = np.repeat(np.arange(start, start + len(smoothed)), topic_count)
        table = pa.table(
            {
                "asker_id": ids.take(shard.source_askers[pairs]),
                "responder_id": ids.take(shard.source_authors[pairs]),
                "topic": np.tile(np.arange(topic_count, dtype=np.int32), len(smoothed)),
                "probability": (smoothed / smoothed.sum(axis=1, keepdims=True)).ravel(),
                **{name: values[pairs] for name, values in by_pair.items()},
            }
        )
        yield Part("interactions", table, piece)
        scores = table["probability"].to_numpy().reshape(-1, topic_count)
        ties = np.lexsort([-by_pair[name][start : start + step] for name in TIE_BREAKS[::-1]])
        yield Part("best_interactions", leading_rows(table, scores, ties), piece)


def shard_parts(
    shard: Shard, state: State, *, measured: int, alpha: float, eta: float, text_question_ids: bool
) -> Iterator[Part]:
    ids, mean_counts = as_published(shard.user_ids), state.sums / measured
    yield Part("threads", _threads(shard, state, ids, text_question_ids))
    if shard.model != "at":
        weights = mean_counts.sum(axis=1, dtype=np.float64)
        if shard.model == "cat":
            weights += eta * shard.endorsements(state.is_sampled)
        yield from _interactions(shard, mean_counts, ids, weights, alpha)


def totals(shard: Shard, state: State, *, measured: int) -> Results:
    """Mean tokens by author and topic, and threads by their topic."""
    assert shard.user_ids is not None
    topic_count, parts = state.sums.shape[1], np.rint(state.sums / measured * PRECISION)
    sources, columns = cells = np.nonzero(parts)
    shape, authors = (len(shard.user_ids), topic_count), shard.source_authors[sources]
    topics = state.best_topics
    return {
        "authors": Tally.of(shape, authors, columns, parts[cells].astype(np.int64)),
        "threads": np.bincount(topics[topics >= 0], minlength=topic_count),
    }
