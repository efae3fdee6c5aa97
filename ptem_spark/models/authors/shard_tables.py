"""The tables with a row per thread or per pair, which each shard writes for itself."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptem_spark.arrays import Array, Arrays
from ptem_spark.files import Location
from ptem_spark.ids import as_published
from ptem_spark.models.authors import steps
from ptem_spark.models.authors.shard import Shard, read_people
from ptem_spark.models.ranking import RANKED_PER_TOPIC, ranked_in_topic
from ptem_spark.store.tables import write_part

ROWS_AT_ONCE = 2**21
PRECISION = 2**10
"""Mean counts cross shards as integers, in parts of a token this fine."""


def best_interactions(interactions: pa.Table) -> pa.Table:
    """The paper's Figure 5: the pairs whose words most belong to each topic."""
    order = [
        ("probability", "descending"),
        ("asker_id", "ascending"),
        ("responder_id", "ascending"),
    ]
    return ranked_in_topic(interactions, order)


def _threads(
    shard: Shard, state: Arrays, topic_count: int, ids: pa.Array, text_ids: bool
) -> pa.Table:
    lengths = np.diff(shard.token_starts)
    of_token = np.repeat(np.arange(len(shard), dtype=np.int32), lengths)
    counts = steps.counts_by(of_token, state, len(shard), topic_count)
    people = read_people(shard.folder)["user_id"].chunk(0)

    def published(name: str) -> pa.Array:
        return ids.take(pc.index_in(shard.table[name], people))

    return pa.table(
        {
            "question_id": shard.table["question_id"].cast(pa.string() if text_ids else pa.int64()),
            "asker_id": published("asker_id"),
            "best_responder_id": published("best_id"),
            "created_at": shard.table["time"].cast(pa.timestamp("us", "UTC")),
            "tokens": lengths,
            "topic": pa.array(counts.argmax(axis=1).astype(np.int32), mask=lengths == 0),
            "topic_probability": counts.max(axis=1) / np.maximum(lengths, 1),
        }
    )


def _write_interactions(
    shard: Shard, mean_counts: Array, ids: pa.Array, weights: Array, alpha: float, run: Location
) -> pa.Table:
    """Returns the shard's own best interactions."""
    topic_count, seated, best = mean_counts.shape[1], shard.seated, []
    _, of_asker = np.unique(shard.source_askers, return_inverse=True)
    totals = np.bincount(of_asker, weights)[of_asker]
    by_pair = {
        "authority": np.divide(
            weights, totals, out=1 / np.bincount(of_asker)[of_asker], where=totals > 0
        ),
        "tokens": mean_counts.sum(axis=1, dtype=np.float64),
        "threads": np.bincount(seated),
        "best_answers": np.bincount(seated, shard.seats.is_best).astype(np.int64),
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
        write_part(run / "interactions", shard.index, table, piece)
        leading = np.argsort(-table["probability"].to_numpy().reshape(-1, topic_count), 0, "stable")
        best.append(
            table.take((leading[:RANKED_PER_TOPIC] * topic_count + np.arange(topic_count)).ravel())
        )
    return pa.concat_tables(best)


def write_tables(
    shard: Shard,
    state: Arrays,
    *,
    run: str,
    scratch: str,
    measured: int,
    alpha: float,
    eta: float,
    text_question_ids: int,
) -> Arrays:
    """Writes into the folder `run`, and leaves the shard's own best interactions in `scratch`."""
    ids, mean_counts = (
        as_published(read_people(shard.folder)["user_id"].chunk(0)),
        state["sums"] / measured,
    )
    topic_count = mean_counts.shape[1]
    threads = _threads(shard, state, topic_count, ids, bool(text_question_ids))
    write_part(Location(run) / "threads", shard.index, threads)
    if shard.model != "at":
        weights = mean_counts.sum(axis=1, dtype=np.float64)
        if shard.model == "cat":
            weights += eta * shard.endorsements(state["taking_part"])
        best = _write_interactions(shard, mean_counts, ids, weights, alpha, Location(run))
        write_part(Location(scratch), shard.index, best)
    by_author = np.zeros((len(ids), topic_count), np.int64)
    np.add.at(by_author, shard.source_authors, np.rint(mean_counts * PRECISION).astype(np.int64))
    topics = threads["topic"].drop_null().to_numpy()
    return {"authors": by_author, "threads": np.bincount(topics, minlength=topic_count)}


STEPS = (write_tables,)
