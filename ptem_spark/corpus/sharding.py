"""From rows that know their shard to a vocabulary and shard files, in Spark."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ptem_spark.corpus import shard_files
from ptem_spark.corpus.gathering import gather
from ptem_spark.corpus.text import TextRules
from ptem_spark.corpus.vocabulary import (
    Vocabulary,
    filter_by_frequency,
    frequency_bounds,
    group_by_lemma,
    with_lemmas,
)
from ptem_spark.files.location import Location
from ptem_spark.settings import Settings
from ptem_spark.spark.tasks import map_in_tasks

DOCUMENTS_FOR_DRIVER = 500_000
"""Up to here, the driver lemmatizes all spellings in the time that tasks take to load WordNet."""


def hash_fraction_of(id_column: str) -> str:
    return f"shiftrightunsigned(xxhash64({id_column}), 11) / {2**53}D"


def _lemmatize(batches: Iterator[pa.RecordBatch], rules: TextRules) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield from with_lemmas(pa.Table.from_batches([batch]), rules).to_batches()


def _lemmas(counts: DataFrame, documents: int, folder: Location, settings: Settings) -> Vocabulary:
    """Of a large corpus, only those that are used often enough to have a chance."""
    rules = TextRules.of(settings)
    spellings = counts.groupBy("spelling").agg(F.sum("count").alias("count"))
    if documents <= DOCUMENTS_FOR_DRIVER:
        return group_by_lemma(with_lemmas(gather(spellings, folder), rules))
    frequent = (
        spellings.mapInArrow(
            partial(_lemmatize, rules=rules), f"{shard_files.SPELLING_COUNTS}, lemma string"
        )
        .selectExpr("*", "sum(count) over (partition by lemma) as uses")
        .where(f"uses >= {frequency_bounds(documents, settings)[0]}")
    )
    return group_by_lemma(gather(frequent, folder))


def write_shards(
    rows: DataFrame,
    arrange: shard_files.Arrange,
    shards: int,
    documents: int,
    folder: Location,
    settings: Settings,
) -> tuple[Vocabulary, list[int]]:
    """`rows` is partitioned by `shard`. Returns the vocabulary and each shard's tokens."""
    write = partial(shard_files.write_drafts, folder=folder, arrange=arrange)
    counts = rows.sortWithinPartitions("shard").mapInArrow(write, shard_files.SPELLING_COUNTS)
    lemmas = _lemmas(counts, documents, folder / "spellings", settings)

    count = partial(shard_files.count_documents_by_lemma, folder=folder, lemmas=lemmas.spellings)
    documents_by_lemma = np.zeros(len(lemmas.words), np.int64)
    for present, found_in in map_in_tasks(rows.sparkSession, count, range(shards)):
        documents_by_lemma[present] += found_in
    vocabulary = filter_by_frequency(lemmas, documents_by_lemma, documents, settings)
    finish = partial(shard_files.finish_shard, folder=folder, words=vocabulary.spellings)
    tokens = list(map_in_tasks(rows.sparkSession, finish, range(shards)))
    shard_files.delete_drafts(folder, shards)
    return vocabulary, tokens
