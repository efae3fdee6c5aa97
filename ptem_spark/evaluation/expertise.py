"""How often a score orders two answers of an unseen thread as their votes do."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptem_spark.common.arrays import Array, Row, offsets_of
from ptem_spark.common.ids import distinct_ids, places_of
from ptem_spark.evaluation.metrics import compare
from ptem_spark.files.location import Location
from ptem_spark.files.parquet import parts_of, read_part, read_table
from ptem_spark.models.ptem.prediction import Predictor
from ptem_spark.models.summary import VoteModel
from ptem_spark.results.titles import PAIRS_ORDERED

EXPERTISE = "expertise"
PRIOR_ANSWERS = 5
"""A user's mean is shrunk as if they had also written this many average answers."""


def _track_records(run: Location, users: pa.Array) -> tuple[Array, Array]:
    """Each user's votes, and their shrunk mean of log(1 + votes)."""
    sums = np.zeros((3, len(users) + 1))
    for part in parts_of(run / "answers"):
        answers = read_part(part, ["user_id", "votes"])
        owners, votes = places_of(answers["user_id"], users) + 1, answers["votes"].to_numpy()
        summed = np.ones(len(votes)), votes, np.log1p(votes)
        sums += [np.bincount(owners, values, len(users) + 1) for values in summed]
    counts, totals, logs = sums
    return totals[1:], ((logs - counts * logs.sum() / counts.sum()) / (counts + PRIOR_ANSWERS))[1:]


def _rows_of(table: Location, users: pa.Array) -> tuple[pa.Table, Array]:
    """In the order of `users`, with each row's place there."""
    parts = (
        part.filter(places_of(part["user_id"], users) >= 0)
        for part in map(read_part, parts_of(table))
    )
    rows = pa.concat_tables(parts)
    order = np.argsort(owners := places_of(rows["user_id"], users), kind="stable")
    return rows.take(order), owners[order]


def _scores(run: Location, model: VoteModel, answers: pa.RecordBatch) -> dict[str, Array]:
    predictor = Predictor.of(lambda name: read_table(run / name), model)
    owners = places_of(answers["user_id"], users := distinct_ids(answers["user_id"]))
    rows, places = _rows_of(run / "expertise", users)
    starts = offsets_of(np.bincount(places, minlength=len(users))).astype(np.int32)
    listed = pa.StructArray.from_arrays(
        [c.combine_chunks() for c in rows.columns], rows.column_names
    )
    cells = pa.ListArray.from_arrays(starts, listed).take(owners)
    known, _ = _rows_of(run / "users", users)
    authors = known.take(pc.index_in(answers["user_id"], known["user_id"].cast(pa.string())))
    answers = answers.append_column("cells", cells)
    answers = answers.append_column("general_factor", authors["log_vote_factor"].combine_chunks())
    general = np.asarray(authors["general_expertise"].fill_null(0))
    expertise = predictor.by_cell(cells, "adjusted_expertise", general[:, None])
    reputation, shrunk = _track_records(run, users)
    return {
        EXPERTISE: (predictor.chances(answers) * expertise).sum(axis=1),
        "expertise without topics": general,
        "shrunk mean": shrunk[owners],
        "reputation": reputation[owners],
        "score": np.asarray(predictor.predict(answers)["expected_votes"]),
    }


def expertise_metrics(run: Location, model: VoteModel, answers: pa.Table) -> Iterator[Row]:
    """`run` has the tables of a fit that has not seen the threads of `answers`."""
    if not len(answers):
        return
    batch = answers.combine_chunks().to_batches()[0]
    scores = _scores(run, model, batch)
    threads = places_of(batch["question_id"], distinct_ids(batch["question_id"]))
    votes, order = np.asarray(batch["votes"]), np.argsort(threads, kind="stable")
    pairs = [
        rows[found]
        for rows in np.split(order, np.flatnonzero(np.diff(threads[order])) + 1)
        if len(found := np.argwhere(votes[rows, None] > votes[rows]))
    ]
    # A tie is half right.
    right = {
        method: np.array([(1 + np.sign(own[p[:, 0]] - own[p[:, 1]])).sum() / 2 for p in pairs])
        for method, own in scores.items()
    }
    yield from compare(EXPERTISE, PAIRS_ORDERED, right, EXPERTISE, np.array(list(map(len, pairs))))
