"""A corpus prepared in Spark, for tests and benchmarks that go on without the command line."""

import pyarrow as pa

from ptem_spark.arrays import read_table
from ptem_spark.corpus.answers import read_answers
from ptem_spark.corpus.prepare import prepare
from ptem_spark.corpus.shard_files import shard_file
from ptem_spark.files import Location
from ptem_spark.sources.layout import find_tables
from ptem_spark.sources.posts import read_forum


def prepared(spark, source, scratch, settings):
    scratch = Location.of(scratch)
    forum = read_forum(spark, find_tables(Location.of(source), scratch))
    with read_answers(forum, settings) as answers:
        return prepare(answers, scratch / "corpus", settings)


def answers_of(corpus):
    return pa.concat_tables(read_table(shard_file(corpus.folder, n)) for n in range(corpus.shards))
