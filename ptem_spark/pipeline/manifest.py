"""Builds a run's manifest."""

import hashlib
import platform
from importlib import metadata
from typing import Any

import pyspark
from pydantic_core import to_json

from ptem_spark.common.run_warnings import RunWarning, warning
from ptem_spark.common.units import to_datetime
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.posts import Posts
from ptem_spark.corpus.vocabulary import frequency_bounds
from ptem_spark.engines.probe import driver_versions
from ptem_spark.kernels.compiling import source_digest
from ptem_spark.models.base import Result
from ptem_spark.models.kinds import KINDS, unused_settings
from ptem_spark.pipeline.refit import lineage_entry
from ptem_spark.results.manifest import (
    FORMAT_VERSION,
    CorpusEntry,
    InputEntry,
    Manifest,
    TopicQuality,
    fit_warnings,
)
from ptem_spark.results.quality import old_settings_warnings, separation_warnings
from ptem_spark.results.run import Run
from ptem_spark.settings import Settings
from ptem_spark.sources.posts import Forum

FEW_VOTES = warning(
    "few_votes",
    "Too few answers have votes to model them, so there is no verdict on popularity, and experts "
    "are ranked by accepted answers and activity. If the site has votes, check its score column.",
)


def _input_entry(forum: Forum, posts: Posts, digest: str | None) -> InputEntry:
    counts = {
        role: {"rows": a.sound_rows + a.bad_rows, "bad_rows": a.bad_rows}
        for role, (_, a) in posts.others.items()
    }
    return InputEntry(
        rows=posts.audit.rows,
        fingerprint=posts.fingerprint,
        digest=digest,
        placeholder_owners=posts.placeholder_owners,
        tables={role: entry | counts.get(role, {}) for role, entry in forum.tables.items()},
    )


def _corpus_entry(corpus: Corpus, settings: Settings) -> CorpusEntry:
    fewest, most = frequency_bounds(corpus.documents, settings)
    return CorpusEntry(
        answers=corpus.answers,
        **({"threads": corpus.threads} if corpus.threads else {}),
        users=corpus.users,
        words=corpus.words,
        tokens=sum(corpus.shard_tokens),
        shards=corpus.shards,
        shard_tokens=corpus.shard_tokens,
        origin=None if corpus.origin is None else to_datetime(corpus.origin).isoformat(),
        min_word_answers=fewest,
        max_word_answers=most,
    )


def entries_before_fit(
    forum: Forum,
    posts: Posts,
    digest: str | None,
    corpus: Corpus,
    settings: Settings,
    latest: Run | None,
) -> dict[str, Any]:
    versions = driver_versions() | {"nltk": metadata.version("nltk")}
    return {
        "settings": settings,
        "versions": versions
        | {"pyspark": pyspark.__version__, "python": platform.python_version()},
        "input": _input_entry(forum, posts, digest),
        "corpus": _corpus_entry(corpus, settings),
        "dropped": corpus.dropped,
        "lineage": lineage_entry(latest, corpus.answers, settings),
    }


def checkpoint_key(entries: dict[str, Any], corpus: Corpus) -> str:
    """Stands for all that decides the fit's result."""
    deciding = entries | {"input": entries["input"].fingerprint, "dropped": None}
    return hashlib.sha256(to_json([deciding, source_digest(), corpus.vocabulary.words])).hexdigest()


def draft_manifest(
    result: Result,
    quality: TopicQuality,
    warnings: list[RunWarning],
    latest: Run | None,
    **entries: Any,
) -> Manifest:
    settings, fit, previous = entries["settings"], result.summary, latest.record if latest else None
    flags = (f"--{name.replace('_', '-')}" for name in unused_settings(settings))
    unit = KINDS[settings.model].shared_out
    warnings = [
        *separation_warnings(quality, settings, fit.topics, unit, previous),
        *fit_warnings(fit.converged, entries["lineage"].advice),
        *[FEW_VOTES] * ("verdict" in result.entries and not result.entries["verdict"]),
        *old_settings_warnings(settings, previous),
        *warnings,
        *(warning("unused_setting", f"{flag} has no effect on this --model.") for flag in flags),
    ]
    entries |= result.entries
    entries |= {"published": False, "routing": None, "created_at": "", "seconds": {}, "tables": {}}
    return Manifest(
        format_version=FORMAT_VERSION,
        fit=fit,
        topic_quality=quality,
        diagnostics=result.diagnostics,
        warnings=warnings,
        **entries,
    )
