"""The executors' part of preparation: a draft of each shard, then the shard itself.

A shard is an Arrow file with a row for each document, which is an answer or a thread. Besides the
model's own columns it has `hash_fraction` (a uniform number fixed by the id), `words` (in rising order) and
`repeats` (for each token, how often its word came before it in the document).

A draft keeps its words as codes into its own list of spellings, so the later passes handle each
spelling once and each token as an integer.
"""

from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptem_spark.common.arrays import Array, Arrays, offsets_of
from ptem_spark.corpus.text import coded_words
from ptem_spark.files.ipc import read_table, write_table
from ptem_spark.files.location import Location
from ptem_spark.spark.workers import lighten_worker

SPELLING_COUNTS = "spelling string, count long"

Arrange = Callable[[int, pa.Table], pa.Table]
"""Makes a shard's rows into its documents, in a fixed order, each with its `text`."""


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


def write_drafts(
    batches: Iterator[pa.RecordBatch], folder: Location, arrange: Arrange
) -> Iterator[pa.RecordBatch]:
    """Writes the shards in a stream that is sorted by shard, and yields their spellings' counts."""
    lighten_worker()
    for shard, rows in _whole_shards(batches):
        text = rows["text"].cast(pa.large_string())
        documents = arrange(shard, rows.drop_columns("text").append_column("text", text))
        text = coded_words(documents["text"])
        draft = documents.drop_columns("text").combine_chunks().append_column("text", text)
        write_table(_draft_file(folder, shard), draft)
        spellings = text.values.dictionary
        counts = np.bincount(text.values.indices.to_numpy(), minlength=len(spellings))
        yield pa.record_batch({"spelling": spellings.cast(pa.string()), "count": counts})


def _sorted_tokens(draft: pa.Table, numbering: pa.Table) -> tuple[Array, Array, Array]:
    """The document and number of each token that has a number, and which ones repeat the last."""
    text = draft["text"].chunk(0)
    places = pc.index_in(text.values.dictionary, numbering["spelling"])
    number_by_code = numbering["number"].take(places).fill_null(-1).to_numpy()
    numbers = number_by_code[text.values.indices.to_numpy()]
    keys = (pc.list_parent_indices(text).to_numpy() << 32 | numbers)[numbers >= 0]
    keys.sort()
    return keys >> 32, keys.astype(np.int32), np.diff(keys, prepend=-1) == 0


def count_documents_by_lemma(shard: int, folder: Location, lemmas: pa.Table) -> Arrays:
    """The lemmas in a draft, and the number of its documents that contain each."""
    _, numbers, repeated = _sorted_tokens(read_table(_draft_file(folder, shard)), lemmas)
    counts = np.bincount(numbers[~repeated])
    present = np.flatnonzero(counts)
    return {"lemmas": present, "documents": counts[present]}


def finish_shard(shard: int, folder: Location, words: pa.Table) -> Arrays:
    """Writes the shard with only the vocabulary's words, and returns its number of tokens."""
    draft = read_table(_draft_file(folder, shard))
    documents, numbers, repeated = _sorted_tokens(draft, words)
    position = np.arange(len(numbers), dtype=np.int32)
    repeats = position - np.maximum.accumulate(np.where(repeated, 0, position))
    starts = offsets_of(np.bincount(documents, minlength=len(draft)))
    table = draft.drop_columns("text")
    for name, values in (("words", numbers), ("repeats", repeats)):
        table = table.append_column(name, pa.LargeListArray.from_arrays(starts, values))
    write_table(shard_file(folder, shard), table)
    return {"tokens": np.array(len(numbers))}


def delete_drafts(folder: Location, shards: int) -> None:
    for shard in range(shards):
        _draft_file(folder, shard).delete()
