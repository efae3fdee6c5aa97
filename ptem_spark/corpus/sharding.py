"""From rows that know their shard to a vocabulary and shard files, in Spark."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from ptem_spark.common.arrays import Arrays, pack, serialize, unpack
from ptem_spark.corpus import shard_files
from ptem_spark.corpus.text import TextRules
from ptem_spark.corpus.vocabulary import Vocabulary, filter_by_frequency, group_by_lemma
from ptem_spark.files.location import Location
from ptem_spark.settings import Settings


def hash_fraction_of(id_column: str) -> str:
    return f"shiftrightunsigned(xxhash64({id_column}), 11) / {2**53}D"


def _for_each_shard(
    spark: SparkSession,
    work: Callable[[int, Location, pa.Table], Arrays],
    shards: int,
    folder: Location,
    vocabulary: Vocabulary,
) -> Iterator[Arrays]:
    """In order. Unlike an RDD's `map`, this finds its Python workers already running."""
    spellings = spark.sparkContext.broadcast(vocabulary.spellings)

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for shard in (shard for batch in batches for shard in batch["id"].to_pylist()):
            result = serialize(pack(work(shard, folder, spellings.value)))
            yield pa.record_batch({"result": [result.to_pybytes()]})

    try:
        tasks = spark.range(
            shards, numPartitions=min(shards, spark.sparkContext.defaultParallelism)
        )
        for row in tasks.mapInArrow(run, "result binary").collect():
            yield unpack(pa.ipc.open_file(row.result).read_all())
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

    for_each_shard = partial(_for_each_shard, rows.sparkSession, shards=shards, folder=folder)
    documents_by_lemma = np.zeros(len(lemmas.words), np.int64)
    for found in for_each_shard(shard_files.count_documents_by_lemma, vocabulary=lemmas):
        documents_by_lemma[found["lemmas"]] += found["documents"]
    vocabulary = filter_by_frequency(lemmas, documents_by_lemma, documents, settings)
    finished = for_each_shard(shard_files.finish_shard, vocabulary=vocabulary)
    tokens = [int(shard["tokens"]) for shard in finished]
    shard_files.delete_drafts(folder, shards)
    return vocabulary, tokens
