"""The executors' part of preparation: a draft of each shard, then the shard itself.

A draft keeps its words as codes into its own list of spellings, so the later passes handle each
spelling once and each token as an integer.

A shard is an Arrow file with a row for each answer, ordered by user, time and id:
`answer_id`, `question_id`, `user_id`, `time`, `votes`, `popularity`, `popularity_as_of`,
`lot` (a uniform number fixed by the id), `words` (in rising order) and `repeats` (for each
token, how often its word came before it in the answer).
"""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptem_spark.arrays import Array, offsets_of, read_table, write_table
from ptem_spark.files import Location
from ptem_spark.workers import lighten_worker

SPELLING_COUNTS = "spelling string, count long"
ID_SOURCES = {"answer_id": "id", "question_id": "parent_id", "user_id": "owner_user_id"}


def shard_file(folder: Location, shard: int) -> Location:
    return folder / f"shard-{shard:05d}.arrow"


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


def _in_order(answers: pa.Table) -> pa.Table:
    # Shorter ids first: that orders integers by value whether they came as numbers or as text.
    keys = [
        pc.binary_length(answers["user_id"]),
        answers["user_id"],
        answers["time"],
        pc.binary_length(answers["answer_id"]),
        answers["answer_id"],
    ]
    names = [str(position) for position in range(len(keys))]
    return answers.take(pc.sort_indices(pa.table(keys, names), [(n, "ascending") for n in names]))


def write_drafts(
    batches: Iterator[pa.RecordBatch], folder: Location, text_ids: frozenset[str]
) -> Iterator[pa.RecordBatch]:
    """Writes the shards in a stream that is sorted by shard, and yields their spellings' counts."""
    lighten_worker()
    for shard, unordered in _whole_shards(batches):
        answers = _in_order(unordered)
        text = answers["text"].cast(pa.large_string()).combine_chunks()
        spellings = pc.ascii_split_whitespace(text)
        coded = spellings.flatten().dictionary_encode()
        columns = {name: answers[name].combine_chunks() for name in answers.column_names}
        columns["text"] = pa.ListArray.from_arrays(
            offsets_of(pc.list_value_length(spellings).fill_null(0).to_numpy()).astype(np.int32),
            coded,
        )
        for name, source in ID_SOURCES.items():
            columns[name] = columns[name].cast(pa.string() if source in text_ids else pa.int64())
        write_table(_draft_file(folder, shard), pa.table(columns))
        counts = np.bincount(coded.indices.to_numpy(), minlength=len(coded.dictionary))
        yield pa.record_batch({"spelling": coded.dictionary.cast(pa.string()), "count": counts})


def _sorted_tokens(draft: pa.Table, numbering: pa.Table) -> tuple[Array, Array, Array]:
    """The answer and number of each token that has a number, and which ones repeat the last."""
    text = draft["text"].chunk(0)
    places = pc.index_in(text.values.dictionary, numbering["spelling"])
    number_by_code = numbering["number"].take(places).fill_null(-1).to_numpy()
    numbers = number_by_code[text.values.indices.to_numpy()]
    keys = (pc.list_parent_indices(text).to_numpy() << 32 | numbers)[numbers >= 0]
    keys.sort()
    return keys >> 32, keys.astype(np.int32), np.diff(keys, prepend=-1) == 0


def count_answers_by_lemma(shard: int, folder: Location, lemmas: pa.Table) -> tuple[Array, Array]:
    """The lemmas in a draft, and the number of its answers that contain each."""
    _, numbers, repeated = _sorted_tokens(read_table(_draft_file(folder, shard)), lemmas)
    counts = np.bincount(numbers[~repeated])
    present = np.flatnonzero(counts)
    return present, counts[present]


def finish_shard(shard: int, folder: Location, words: pa.Table) -> int:
    """Writes the shard with only the vocabulary's words, and returns its number of tokens."""
    draft = read_table(_draft_file(folder, shard))
    answers, numbers, repeated = _sorted_tokens(draft, words)
    position = np.arange(len(numbers), dtype=np.int32)
    repeats = position - np.maximum.accumulate(np.where(repeated, 0, position))
    starts = offsets_of(np.bincount(answers, minlength=len(draft)))
    table = draft.drop_columns("text")
    for name, values in (("words", numbers), ("repeats", repeats)):
        table = table.append_column(name, pa.LargeListArray.from_arrays(starts, values))
    write_table(shard_file(folder, shard), table)
    return len(numbers)


def delete_drafts(folder: Location, shards: int) -> None:
    for shard in range(shards):
        _draft_file(folder, shard).delete()
