"""Builds a run's manifest."""

import hashlib
import platform
from dataclasses import dataclass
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
from ptem_spark.models.kinds import unused_settings
from ptem_spark.pipeline.refit import lineage_entry
from ptem_spark.results.manifest import (
    FORMAT_VERSION,
    CorpusEntry,
    InputEntry,
    Lineage,
    Manifest,
    fit_warnings,
)
from ptem_spark.results.run import Run
from ptem_spark.settings import Settings
from ptem_spark.sources.posts import Forum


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


@dataclass(frozen=True)
class Inputs:
    """The entries that are known before the fit."""

    settings: Settings
    versions: dict[str, str]
    input: InputEntry
    corpus: CorpusEntry
    dropped: dict[str, int]
    lineage: Lineage

    @classmethod
    def of(
        cls,
        forum: Forum,
        posts: Posts,
        digest: str | None,
        corpus: Corpus,
        settings: Settings,
        latest: Run | None,
    ) -> "Inputs":
        versions = driver_versions() | {"nltk": metadata.version("nltk")}
        versions |= {"pyspark": pyspark.__version__, "python": platform.python_version()}
        entries = (
            _input_entry(forum, posts, digest),
            _corpus_entry(corpus, settings),
            corpus.dropped,
        )
        return cls(settings, versions, *entries, lineage_entry(latest, corpus.answers, settings))

    def key(self, corpus: Corpus) -> str:
        """Stands for all that decides the fit's result."""
        entries = [self.settings, self.versions, self.corpus, self.lineage, self.input.fingerprint]
        return hashlib.sha256(
            to_json([*entries, source_digest(), corpus.vocabulary.words])
        ).hexdigest()

    def manifest(
        self, run_id: str, result: Result, warnings: list[RunWarning], resumed: bool, engine: str
    ) -> Manifest:
        """Of a draft. Publishing it fills in the rest."""
        flags = (f"--{name.replace('_', '-')}" for name in unused_settings(self.settings))
        unused = (
            warning("unused_setting", f"{flag} has no effect on this --model.") for flag in flags
        )
        entries: dict[str, Any] = vars(self) | (
            {"verdict": result.verdict} if result.verdict else {}
        )
        return Manifest(
            **entries,
            format_version=FORMAT_VERSION,
            run_id=run_id,
            published=False,
            resumed=resumed,
            fit=result.summary,
            diagnostics=result.diagnostics,
            warnings=[
                *fit_warnings(result.summary.converged, self.lineage.advice),
                *warnings,
                *unused,
            ],
            routing=None,
            engine=engine,
            created_at="",
            seconds={},
            tables={},
        )
