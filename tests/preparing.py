"""A corpus prepared in Spark, for tests and benchmarks that go on without the command line."""

from contextlib import contextmanager

import pyarrow as pa

from ptem_spark.corpus.posts import read_posts
from ptem_spark.corpus.text import TextRules
from ptem_spark.corpus.vocabulary import group_by_lemma, with_lemmas
from ptem_spark.files.location import Location
from ptem_spark.pipeline.fitters import prepare
from ptem_spark.settings import Settings
from ptem_spark.sources.layout import find_tables
from ptem_spark.sources.posts import read_forum

DEFAULTS = Settings()


def forum_in(spark, source, scratch, settings=DEFAULTS):
    return read_forum(spark, find_tables(str(source), Location.of(scratch), settings), settings)


@contextmanager
def posts_in(spark, source, scratch, settings=DEFAULTS):
    forum = forum_in(spark, source, scratch, settings)
    with read_posts(forum, TextRules.of(settings), settings.allow_bad_rows) as posts:
        yield posts


def prepared(spark, source, scratch, settings):
    with posts_in(spark, source, scratch, settings) as posts:
        return prepare(posts, Location.of(scratch) / "corpus", settings)


def documents_of(corpus):
    return pa.concat_tables(corpus.read_shard(n) for n in range(corpus.shards))


def lemmatized(counts, rules):
    spellings = pa.table({"spelling": list(counts), "count": list(counts.values())})
    return group_by_lemma(with_lemmas(spellings, rules))
