"""The parts of a manifest that describe the input, the corpus and the software."""

import platform
from importlib import metadata
from typing import Any

import pyspark

from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.posts import Posts
from ptem_spark.corpus.vocabulary import frequency_bounds
from ptem_spark.engines.probe import driver_versions
from ptem_spark.run_warnings import RunWarning, warning
from ptem_spark.settings import Settings
from ptem_spark.sources.posts import Forum
from ptem_spark.units import to_datetime


def versions() -> dict[str, str]:
    found = driver_versions() | {"nltk": metadata.version("nltk")}
    return found | {"pyspark": pyspark.__version__, "python": platform.python_version()}


def input_entry(forum: Forum, posts: Posts, digest: str | None) -> dict[str, Any]:
    counts = {
        role: {"rows": a.sound_rows + a.bad_rows, "bad_rows": a.bad_rows}
        for role, (_, a) in posts.others.items()
    }
    return {
        "rows": posts.audit.rows,
        "fingerprint": posts.fingerprint,
        "digest": digest,
        "placeholder_owners": posts.placeholder_owners,
        "tables": {role: entry | counts.get(role, {}) for role, entry in forum.tables.items()},
    }


def setting_warnings(settings: Settings) -> list[RunWarning]:
    flags = (f"--{name.replace('_', '-')}" for name in settings.unused)
    return [
        warning("unused_setting", f"{f} has no effect on --model {settings.model}.") for f in flags
    ]


def corpus_entry(corpus: Corpus, settings: Settings) -> dict[str, Any]:
    fewest, most = frequency_bounds(corpus.documents, settings)
    return {
        "answers": corpus.answers,
        **({"threads": corpus.threads} if corpus.threads else {}),
        "users": corpus.users,
        "words": corpus.words,
        "tokens": sum(corpus.shard_tokens),
        "shards": corpus.shards,
        "shard_tokens": corpus.shard_tokens,
        "origin": None if corpus.origin is None else to_datetime(corpus.origin).isoformat(),
        "min_word_answers": fewest,
        "max_word_answers": most,
    }
