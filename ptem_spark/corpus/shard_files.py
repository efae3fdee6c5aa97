"""The executors' part of preparation: a draft of each shard, then the shard itself.

A shard is an Arrow file with a row for each document, which is an answer or a thread. Besides the
model's own columns it has its question's `title` and `tags`, `hash_fraction` (a uniform number fixed by
an id), and two lists with an item for each token: `words` (in rising order) and `parts` (where the
token is from).

A draft keeps its words as codes into its own list of spellings, so the later passes handle each
spelling once and each token as an integer.
"""

from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptem_spark.common.arrays import Array
from ptem_spark.corpus.text import coded_words
from ptem_spark.files.ipc import read_table, write_table
from ptem_spark.files.location import Location
from ptem_spark.spark.workers import lighten_worker

SPELLING_COUNTS = "spelling string, count long"

OWN, OPENING, TITLE, COPY = range(4)
"""A token's part: the document's own text, its question's first words or title, or a title's copy."""
TEXT_PARTS = {"text": OWN, "opening_text": OPENING, "title_text": TITLE}
TITLE_WEIGHT = 5
TOKEN_COLUMNS = ("words", "parts")

Arrange = Callable[[int, pa.Table], pa.Table]
"""Makes a shard's rows into its documents, in a fixed order, each with some of TEXT_PARTS."""


def shard_file(folder: Location, shard: int) -> Location:
    return folder / f"shard-{shard:05d}.arrow"


def read_shard(folder: Location, shard: int) -> pa.Table:
    return read_table(shard_file(folder, shard))


def _draft_file(folder: Location, shard: int) -> Location:
    return folder / f"draft-{shard:05d}.arrow"


def _whole_shards(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, pa.Table]]:
    def pieces() -> Iterator[tuple[int, pa.RecordBatch]]:
        for batch in batches:
            runs = np.unique(batch["shard"].to_numpy(), return_index=True, return_counts=True)
            for shard, start, length in zip(*runs, strict=True):
                yield int(shard), batch.slice(start, length)

    for shard, group in groupby(pieces(), itemgetter(0)):
        yield shard, pa.Table.from_batches([piece for _, piece in group]).drop_columns("shard")


def draft_of(documents: pa.Table) -> pa.Table:
    """Joins each document's texts into one coded `text`, with its tokens' `parts`."""
    names = [name for name in TEXT_PARTS if name in documents.column_names]
    texts = pa.concat_arrays([documents[n].cast(pa.large_string()).combine_chunks() for n in names])
    coded = coded_words(texts.take(np.arange(len(texts)).reshape(len(names), -1).T.ravel()))
    ends, kinds = coded.offsets.to_numpy(), np.array([TEXT_PARTS[name] for name in names], np.int8)
    parts = np.repeat(np.tile(kinds, len(documents)), np.diff(ends))
    draft = documents.drop_columns(names).combine_chunks()
    for name, values in (("text", coded.values), ("parts", parts)):
        draft = draft.append_column(name, pa.ListArray.from_arrays(ends[:: len(names)], values))
    return draft


def write_drafts(
    batches: Iterator[pa.RecordBatch], folder: Location, arrange: Arrange
) -> Iterator[pa.RecordBatch]:
    """Writes the shards in a stream that is sorted by shard, and yields their spellings' counts."""
    lighten_worker()
    for shard, rows in _whole_shards(batches):
        text = rows["text"].cast(pa.large_string())
        documents = arrange(shard, rows.drop_columns("text").append_column("text", text))
        write_table(_draft_file(folder, shard), draft := draft_of(documents))
        text = draft["text"].chunk(0)
        spellings = text.values.dictionary
        counts = np.bincount(text.values.indices.to_numpy(), minlength=len(spellings))
        yield pa.record_batch({"spelling": spellings.cast(pa.string()), "count": counts})


def _numbered_tokens(draft: pa.Table, numbering: pa.Table) -> Array:
    """For each token that has a number, a key that orders it by document, number and part."""
    text = draft["text"].chunk(0)
    places = pc.index_in(text.values.dictionary, numbering["spelling"])
    number_by_code = numbering["number"].take(places).fill_null(-1).to_numpy()
    numbers = (number_by_code << 2).take(text.values.indices.to_numpy())
    numbers |= draft["parts"].chunk(0).values.to_numpy()
    keys = np.repeat(np.arange(len(draft)) << 32, np.diff(text.offsets.to_numpy()))
    keys |= numbers
    return np.asarray(keys[numbers >= 0])


def _numbers_in(keys: Array) -> Array:
    return keys.astype(np.int32) >> 2


def count_documents_by_lemma(shard: int, folder: Location, lemmas: pa.Table) -> tuple[Array, Array]:
    """The lemmas in a draft, and the number of its documents that contain each."""
    keys = _numbered_tokens(read_table(_draft_file(folder, shard)), lemmas)
    keys |= 3
    keys.sort()
    counts = np.bincount(_numbers_in(keys)[np.diff(keys, prepend=-1) != 0])
    present = np.flatnonzero(counts)
    return present, counts[present]


def shard_of(draft: pa.Table, words: pa.Table) -> pa.Table:
    """With only the vocabulary's words."""
    keys = _numbered_tokens(draft, words)
    copies = keys[keys.astype(np.int8) & 3 == TITLE] | COPY
    keys = np.concatenate([keys, *[copies] * (TITLE_WEIGHT - 1)])
    keys.sort()
    starts = np.searchsorted(keys, np.arange(len(draft) + 1) << 32)
    table = draft.drop_columns(["text", "parts"])
    for name, values in zip(
        TOKEN_COLUMNS, (_numbers_in(keys), keys.astype(np.int8) & 3), strict=True
    ):
        table = table.append_column(name, pa.LargeListArray.from_arrays(starts, values))
    return table


def count_tokens(shard: pa.Table) -> int:
    """A title's copies are not counted."""
    return int(np.count_nonzero(shard["parts"].chunk(0).values.to_numpy() != COPY))


def finish_shard(shard: int, folder: Location, words: pa.Table) -> int:
    """Writes the shard, and returns its number of tokens."""
    table = shard_of(read_table(_draft_file(folder, shard)), words)
    write_table(shard_file(folder, shard), table)
    return count_tokens(table)


def delete_drafts(folder: Location, shards: int) -> None:
    for shard in range(shards):
        _draft_file(folder, shard).delete()
