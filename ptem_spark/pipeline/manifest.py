"""The parts of a manifest that describe the input, the corpus and the software."""

import platform
from importlib import metadata
from typing import Any

import pyspark

from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.prepare import to_datetime
from ptem_spark.corpus.vocabulary import frequency_bounds
from ptem_spark.settings import Settings

PACKAGES = ("ptem-spark", "numpy", "scipy", "numba", "nltk", "pyarrow")


def versions() -> dict[str, str]:
    found = {name: metadata.version(name) for name in PACKAGES}
    return found | {"pyspark": pyspark.__version__, "python": platform.python_version()}


def corpus_entry(corpus: Corpus, settings: Settings) -> dict[str, Any]:
    fewest, most = frequency_bounds(corpus.answers, settings)
    return {
        "answers": corpus.answers,
        "users": corpus.users,
        "words": corpus.words,
        "tokens": sum(corpus.shard_tokens),
        "shards": corpus.shards,
        "shard_tokens": corpus.shard_tokens,
        "origin": to_datetime(corpus.origin).isoformat(),
        "min_word_answers": fewest,
        "max_word_answers": most,
    }
