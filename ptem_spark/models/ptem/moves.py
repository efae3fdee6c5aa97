"""What a sweep changes in the word-topic counts, at a cost that follows the answers that move.

A shard sweeps on its thread's working copy of the counts, and then undoes its own changes there.
"""

import threading
import weakref
from collections.abc import Iterator

import numpy as np

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.kernels.compiling import kernel
from ptem_spark.kernels.lanes import aligned_zeros
from ptem_spark.models.ptem.shard import Shard, Texts
from ptem_spark.models.sample import of_shard

DENSE_SHARE = 1 / 8
"""With more moved tokens than this share of the table's cells, the whole table is the cheaper way."""

_spare = threading.local()


def working_copy(word_topic: Array, key: str) -> Array:
    """The same one for all of a thread's shards in the sweep `key`, if `changes` follows each."""
    source, last_key, table = vars(_spare).pop("copy", (lambda: None, None, None))
    if source() is not word_topic or last_key != key:
        table = aligned_zeros(*word_topic.shape)
        table[:] = word_topic
    return np.asarray(table)


@kernel
def _list_cells(texts: Texts, answers: Array, topics: Array, width: int, cells: Array) -> None:
    place = 0
    for answer in answers:
        for token in range(texts.token_starts[answer], texts.token_starts[answer + 1]):
            cells[place] = texts.words[token] * width + topics[answer]
            place += 1


def _cells_of(shard: Shard, moved: Array, topics: Array, width: int) -> Array:
    answers = moved[topics[moved] >= 0]
    cells = np.empty(shard.lengths[answers].sum(), np.uint32)
    _list_cells(shard.texts, answers, topics, width, cells)
    return cells


def changes(
    shard: Shard, before: Array, after: Array, working: Array, word_topic: Array, key: str
) -> Arrays:
    """From the answers' topics before and after. `working` has the change, and `word_topic` not."""
    moved = np.flatnonzero(before != after)
    if shard.lengths[moved].sum() > DENSE_SHARE * working.size:
        working -= word_topic
        return {"change": working}
    gained, lost = (_cells_of(shard, moved, topics, working.shape[1]) for topics in (after, before))
    for cells in (gained, lost):
        working.ravel()[cells] = word_topic.ravel()[cells]
    _spare.copy = weakref.ref(word_topic), key, working
    return of_shard(shard, gained=gained, lost=lost)


@kernel
def add_moves(word_topic: Array, topic_tokens: Array, cells: Array, gains: Array) -> None:
    for place in range(len(cells)):
        word, topic = divmod(cells[place], np.uint32(len(topic_tokens)))
        word_topic[word, topic] += gains[place]
        topic_tokens[topic] += gains[place]


def moves_in(results: Arrays) -> Iterator[tuple[Array, Array]]:
    """Places in the flattened counts and what they gain, from all shards' `changes`."""
    if "change" in results:
        cells = np.flatnonzero(results["change"])
        yield cells.astype(np.uint32), results["change"].ravel()[cells]
    for name, step in (("gained", 1), ("lost", -1)):
        if listed := [cells for key, cells in results.items() if key.startswith(name)]:
            cells = np.concatenate(listed)
            yield cells, np.full(len(cells), step, np.int32)
