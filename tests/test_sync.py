"""Sparse counts against dense ones, and the size of what is sent."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptem_spark.engines import messages
from ptem_spark.engines.base import Sums
from ptem_spark.engines.counts import SharedCounts
from ptem_spark.engines.messages import Command, CommandReader, CommandWriter
from ptem_spark.kernels.tally import Tally
from ptem_spark.models.coherence import TOP_WORDS
from ptem_spark.models.ranking import leading_in_columns

QUICK = settings(derandomize=True, deadline=None, database=None, max_examples=40)
DENSITIES = st.sampled_from([0, 0.001, 0.1, 1])


def sparse_table(random, shape, density):
    return (random.integers(-9, 9, shape) * (random.random(shape) < density)).astype(np.int32)


@QUICK
@given(st.sampled_from([(1, 1), (7, 3), (5000, 48)]), st.lists(DENSITIES, min_size=1, max_size=6))
def test_tallies_add_up_as_dense_tables_do(shape, densities):
    random, sums = np.random.default_rng(0), Sums()
    tables = [sparse_table(random, shape, density) for density in densities]
    for shard, table in enumerate(tables):
        rows, columns = random.permutation(np.argwhere(table)).T
        twice = np.tile(rows, 2), np.tile(columns, 2), np.tile(table[rows, columns], 2)
        sums.add(shard, {"counts": Tally.of(shape, *twice)})
    total = Sums.total([messages.decode_sums(messages.encode_sums(sums))])["counts"]
    np.testing.assert_array_equal(total.dense(), expected := 2 * sum(tables))
    np.testing.assert_array_equal(total.column_sums(), expected.sum(axis=0))
    assert len(total) == np.count_nonzero(expected)


@QUICK
@given(st.lists(st.tuples(st.booleans(), st.lists(DENSITIES, max_size=2)), max_size=8))
def test_tasks_and_their_threads_see_the_drivers_counts(stream):
    writer, reader, random = CommandWriter(), CommandReader(), np.random.default_rng(0)
    counts = SharedCounts.zeros(200, 32)
    for is_new, densities in stream:
        counts = SharedCounts.zeros(200, 32) if is_new else counts
        for density in densities:
            counts.add(Tally.from_dense(sparse_table(random, (200, 32), density)))
        sent = Command("sweep", {"counts": counts, "x": 0.1, "key": "é"})
        step, shared, _ = reader.decode(writer.encode(sent))
        assert (step, shared["x"], shared["key"]) == ("sweep", 0.1, "é")
        np.testing.assert_array_equal(shared["counts"].column_sums, counts.table.sum(axis=0))
        for copy in [shared["counts"].borrow() for _ in range(random.integers(3))]:
            np.testing.assert_array_equal(copy, counts.table)
            copy += (own := sparse_table(random, (200, 32), 0.01))
            taken = shared["counts"].give_back(copy, np.flatnonzero(own.any(axis=1)), own.size)
            np.testing.assert_array_equal(taken.dense(), own)


def test_few_changes_travel_in_few_bytes():
    random, writer, sums = np.random.default_rng(0), CommandWriter(), Sums()
    counts = SharedCounts.zeros(10_000, 208)
    counts.add(Tally.from_dense(sparse_table(random, counts.table.shape, 0.2)))
    assert writer.encode(Command("sweep", {"counts": counts})).size > 200_000
    counts.add(changes := Tally.from_dense(sparse_table(random, counts.table.shape, 0.001)))
    sums.add(0, {"changes": changes})
    assert writer.encode(Command("sweep", {"counts": counts})).size < 4 * len(changes)
    assert messages.encode_sums(sums).size < 4 * len(changes)


@pytest.mark.parametrize("rows", [0, 3, 500])
def test_leading_rows_are_those_of_a_stable_sort(rows):
    scores = np.random.default_rng(0).integers(20, size=(rows, 6)).astype(float)
    expected = np.argsort(-scores, axis=0, kind="stable")[:TOP_WORDS]
    np.testing.assert_array_equal(leading_in_columns(scores, TOP_WORDS), expected)
