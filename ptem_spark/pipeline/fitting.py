"""From an input's tables to a published run: read, prepare, fit, publish."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from typing import Any

from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.gathering import newest_discussions
from ptem_spark.corpus.posts import Posts, read_posts
from ptem_spark.corpus.text import TextRules
from ptem_spark.engines.choice import EngineChoice
from ptem_spark.errors import DamagedRun
from ptem_spark.files import Location
from ptem_spark.models.compiling import source_digest
from ptem_spark.models.lineage import Ancestor
from ptem_spark.pipeline import manifest, refit
from ptem_spark.pipeline.benches import open_bench
from ptem_spark.pipeline.families import family_of
from ptem_spark.pipeline.frames import write_bad_rows, write_frame
from ptem_spark.pipeline.job import Job, Outcome
from ptem_spark.progress import log
from ptem_spark.report.run_page import write_report
from ptem_spark.routing.building import write_routing
from ptem_spark.routing.history import History
from ptem_spark.run_warnings import RunWarning, fit_warnings
from ptem_spark.settings import Settings
from ptem_spark.sources.posts import Forum
from ptem_spark.store.checkpoints import KEY_LENGTH, Checkpoint
from ptem_spark.store.claims import check_still_claimed
from ptem_spark.store.jobs import is_only_fit
from ptem_spark.store.run import Run


def _checkpoint(job: Job, described: dict[str, Any], corpus: Corpus) -> Checkpoint:
    deciding = {name: described[name] for name in ("settings", "versions", "corpus", "lineage")}
    deciding |= {"input": described["input"]["fingerprint"], "code": source_digest()}
    key = hashlib.sha256(json.dumps([deciding, corpus.vocabulary.words]).encode()).hexdigest()
    checkpoint = Checkpoint(
        job.store.root / "checkpoints", key[:KEY_LENGTH], job.scratch / "stages"
    )
    if is_only_fit(job.store, job.run_id):
        checkpoint.discard_others()
    return checkpoint


def _check_size(
    job: Job, is_refit: bool, settings: Settings, rows: int, answers: int
) -> list[RunWarning]:
    """A cold fit owes the latest run nothing, so it goes on whatever it finds."""
    try:
        latest = job.open_latest()
    except DamagedRun:
        return []
    may_shrink = job.allow_shrink or not is_refit
    return refit.check_size(latest, settings, rows, answers, may_shrink) if latest else []


def _publish(job: Job, described: dict[str, Any]) -> Outcome:
    described = described | {
        "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "seconds": {stage: round(seconds, 3) for stage, seconds in job.progress.seconds.items()},
    }
    check_still_claimed(job.claim)
    fit, run = described["fit"], job.store.publish(job.run_id, described, job.latest_id)
    if fit["converged"]:
        return Outcome("published", run)
    limit = described["settings"]["max_sweeps"]
    cause = f"The fit did not converge in {fit['sweeps']} sweeps (--max-sweeps is {limit})."
    if fit["sweeps"] < limit:
        cause = "The adjusted model did not converge."
    return Outcome("not converged", run, cause)


def _history(posts: Posts, settings: Settings, scratch: Location) -> History | None:
    newest = settings.routing_posts and newest_discussions(posts, settings.routing_posts, scratch)
    return History.of(newest, TextRules.of(settings)) if newest else None


def fit_forum(
    job: Job, forum: Forum, settings: Settings, previous: Run | None, digest: str | None = None
) -> Outcome:
    engines = EngineChoice(forum.posts.sparkSession.sparkContext, job.execution, job.scratch)
    family, rules, progress = family_of(settings), TextRules.of(settings), job.progress
    ancestor, folder = (
        Ancestor.load(previous) if previous else None,
        job.store.run_folder(job.run_id),
    )
    with ExitStack() as cache:
        with progress.stage("read"):
            posts = cache.enter_context(read_posts(forum, rules, settings.allow_bad_rows))
        if previous and refit.is_unchanged(previous, settings, "fingerprint", posts.fingerprint):
            return Outcome("unchanged", previous)
        with progress.stage("prepare"), ThreadPoolExecutor(1) as beside:
            indexing = beside.submit(_history, posts, settings, job.scratch / "history")
            screening = beside.submit(posts.all_warnings)
            corpus = family.prepare(posts, job.scratch / "corpus", settings)
            warnings = _check_size(job, bool(previous), settings, posts.audit.rows, corpus.answers)
            write_bad_rows(posts, folder / "bad_rows")
            if family.unmodelled and corpus.answers_left_out:
                write_frame(family.unmodelled(posts, settings), folder / "unmodelled_answers")
            history = indexing.result()
            warnings += screening.result() + manifest.setting_warnings(settings)
    log.info("%d answers by %d users, %d words", corpus.answers, corpus.users, corpus.words)
    described: dict[str, Any] = {
        "settings": settings.model_dump(mode="json"),
        "versions": manifest.versions(),
        "input": manifest.input_entry(forum, posts, digest),
        "corpus": manifest.corpus_entry(corpus, settings),
        "dropped": corpus.dropped,
        "lineage": refit.lineage_entry(previous, corpus.answers, settings),
    }
    checkpoint = _checkpoint(job, described, corpus)
    described["resumed"] = checkpoint.restore()
    stages = job.scratch / "stages"
    with open_bench(corpus, settings, engines, stages, progress, checkpoint, ancestor) as bench:
        described |= family.fit(bench, corpus, settings, folder, job.scratch)
    described["warnings"] = fit_warnings(described) + warnings
    with progress.stage("routing"):
        described["routing"] = history and write_routing(Run(folder, described), history, settings)
    with progress.stage("report"):
        write_report(Run(folder, described))
    outcome = _publish(job, described | {"engine": engines.name})
    with suppress(OSError):
        checkpoint.discard()
    return outcome
