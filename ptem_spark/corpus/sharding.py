"""From rows that know their shard to a vocabulary and shard files, in Spark."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa
from pyspark import SparkContext
from pyspark.sql import DataFrame

from ptem_spark.corpus import shard_files
from ptem_spark.corpus.text import TextRules
from ptem_spark.corpus.vocabulary import Vocabulary, filter_by_frequency, group_by_lemma
from ptem_spark.files import Location
from ptem_spark.settings import Settings

Result = TypeVar("Result")


def lot_of(id_column: str) -> str:
    return f"shiftrightunsigned(xxhash64({id_column}), 11) / {2**53}D"


def _for_each_shard(
    context: SparkContext,
    work: Callable[[int, Location, pa.Table], Result],
    shards: int,
    folder: Location,
    vocabulary: Vocabulary,
) -> Iterator[Result]:
    spellings = context.broadcast(vocabulary.spellings)
    try:
        tasks = context.parallelize(range(shards), min(shards, context.defaultParallelism))
        yield from tasks.map(lambda shard: work(shard, folder, spellings.value)).collect()
    finally:
        spellings.destroy()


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
    spellings = counts.groupBy("spelling").sum("count").collect()
    lemmas = group_by_lemma(dict(spellings), TextRules.of(settings))

    context = rows.sparkSession.sparkContext
    documents_by_lemma = np.zeros(len(lemmas.words), np.int64)
    for present, found in _for_each_shard(
        context, shard_files.count_documents_by_lemma, shards, folder, lemmas
    ):
        documents_by_lemma[present] += found
    vocabulary = filter_by_frequency(lemmas, documents_by_lemma, documents, settings)
    tokens = list(_for_each_shard(context, shard_files.finish_shard, shards, folder, vocabulary))
    shard_files.delete_drafts(folder, shards)
    return vocabulary, tokens
