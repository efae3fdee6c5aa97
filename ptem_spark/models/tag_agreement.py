"""Topics against tags, which are the community's own topics.

A question's subject is the rarest of its tags that is among the site's JUDGING_TAGS commonest.
`tags` is always the site's list, the commonest first.
"""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.common.ids import places_of

JUDGING_TAGS = 30
NO_SUBJECT = -1


def _tag_places(of_documents: pa.ChunkedArray, tags: Sequence[str]) -> tuple[Array, Array]:
    """Each distinct pair of a document and the place of one of its tags."""
    lists = pc.split_pattern(pc.utf8_lower(of_documents.cast(pa.string())), " ").combine_chunks()
    places = places_of(lists.flatten(), pa.array(tags, pa.string()))
    pairs = np.unique((pc.list_parent_indices(lists).to_numpy() << 32 | places)[places >= 0])
    return pairs >> 32, pairs & 2**32 - 1


def subjects_of(of_documents: pa.ChunkedArray, tags: Sequence[str]) -> Array:
    """Each document's subject, as a place in `tags`, or NO_SUBJECT."""
    subjects = np.full(len(of_documents), NO_SUBJECT)
    np.maximum.at(subjects, *_tag_places(of_documents, tags[:JUDGING_TAGS]))
    return subjects


def cross_table(rows: Array, columns: Array, shape: tuple[int, int]) -> Array:
    """How often each pair occurs. A pair with a negative number is left out."""
    cells = (rows.astype(np.int64) * shape[1] + columns)[(rows >= 0) & (columns >= 0)]
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def tag_counts(
    of_documents: pa.ChunkedArray, topics: Array, tags: Sequence[str], topic_count: int
) -> Arrays:
    """Documents by tag and topic, and by subject and topic."""
    documents, places = _tag_places(of_documents, tags)
    subjects = subjects_of(of_documents, tags)
    return {
        "by_tag": cross_table(places, topics[documents], (len(tags), topic_count)),
        "by_subject": cross_table(subjects, topics, (JUDGING_TAGS, topic_count)),
    }


def entropy(counts: Array) -> float:
    return float(special.entr(counts / counts.sum()).sum())


def _information_by_chance(row: int, column: int, total: int) -> float:
    """What a cell with these margins adds to the mutual information of shuffled labels."""
    mean = row * column / total
    # The cell's count is hypergeometric, and has no chance to speak of beyond this reach.
    reach = 10 * math.sqrt(mean) + 20
    counts = np.arange(
        max(row + column - total, int(mean - reach), 0), min(row, column, int(mean + reach)) + 1
    )
    cells = np.array([counts, row - counts, column - counts, total - row - column + counts])
    chances = special.softmax(-special.gammaln(cells + 1).sum(axis=0))
    return float((chances * special.xlogy(counts, counts / mean)).sum() / total)


def adjusted_mutual_information(table: Array) -> float | None:
    """Of documents by subject and topic. None if there are not two subjects to tell apart.

    scikit-learn's takes a label for each document, which the driver does not hold.
    """
    rows, columns = (sums[sums > 0] for sums in (table.sum(axis=1), table.sum(axis=0)))
    if len(rows) < 2:
        return None
    total, apart = int(rows.sum()), entropy(rows) + entropy(columns)
    chance = sum(
        _information_by_chance(row, column, total)
        for row in rows.tolist()
        for column in columns.tolist()
    )
    room = apart / 2 - chance
    return (apart - entropy(table) - chance) / room if room > 1e-9 else None
