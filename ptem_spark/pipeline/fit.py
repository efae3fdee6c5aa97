"""Read, prepare, fit, publish."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Any

from pyspark.sql import DataFrame

from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.gathering import newest_discussions
from ptem_spark.corpus.lemmas import load_lemmatizer
from ptem_spark.corpus.posts import read_posts
from ptem_spark.corpus.text import TextRules
from ptem_spark.engines.choice import EngineChoice
from ptem_spark.models.compiling import source_digest
from ptem_spark.models.lineage import Ancestor
from ptem_spark.pipeline import catalog, manifest, refit
from ptem_spark.pipeline.benches import open_bench
from ptem_spark.pipeline.families import family_of
from ptem_spark.pipeline.job import Job, Outcome, attempt
from ptem_spark.pipeline.opening import NO_PUBLISHING, check_executors, open_input
from ptem_spark.pipeline.outputs import write_bad_rows
from ptem_spark.progress import log
from ptem_spark.report.run_page import write_report
from ptem_spark.routing.building import write_routing
from ptem_spark.routing.history import History
from ptem_spark.settings import Execution, Publishing, Settings
from ptem_spark.sources.layout import find_table
from ptem_spark.sources.posts import Forum, read_forum
from ptem_spark.store.checkpoints import Checkpoint
from ptem_spark.store.jobs import is_only_job
from ptem_spark.store.store import Run


def _checkpoint(job: Job, described: dict[str, Any], corpus: Corpus) -> Checkpoint:
    deciding = {name: described[name] for name in ("settings", "versions", "corpus", "lineage")}
    deciding |= {"input": described["input"]["fingerprint"], "code": source_digest()}
    key = hashlib.sha256(json.dumps([deciding, corpus.vocabulary.words]).encode()).hexdigest()[:24]
    root = job.store.root / "checkpoints"
    if is_only_job(job.store, job.run_id):
        for stale in (folder for folder in root.children() if folder.name != key):
            stale.delete()
    return Checkpoint(root, key, job.scratch / "stages")


def _publish(job: Job, described: dict[str, Any]) -> Outcome:
    described = described | {
        "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "seconds": {stage: round(seconds, 3) for stage, seconds in job.progress.seconds.items()},
    }
    fit, latest = described["fit"], job.latest_at_start
    run = job.store.publish(job.run_id, described, fit["converged"], latest.id if latest else None)
    if fit["converged"]:
        return Outcome("published", run)
    limit = described["settings"]["max_sweeps"]
    cause = f"The fit did not converge in {fit['sweeps']} sweeps (--max-sweeps is {limit})."
    if fit["sweeps"] < limit:
        cause = "The adjusted model did not converge."
    return Outcome("not converged", run, cause)


def fit_forum(
    job: Job, forum: Forum, settings: Settings, ancestor: Ancestor | None, digest: str | None = None
) -> Outcome:
    engines = EngineChoice(forum.posts.sparkSession.sparkContext, job.execution, job.scratch)
    family, rules, progress = family_of(settings), TextRules.of(settings), job.progress
    previous, folder = ancestor.run if ancestor else None, job.store.run_folder(job.run_id)
    with ExitStack() as cache:
        with progress.stage("read"):
            posts = cache.enter_context(read_posts(forum, rules, settings.allow_bad_rows))
        if previous and refit.is_unchanged(previous, settings, "fingerprint", posts.fingerprint):
            return Outcome("unchanged", previous)
        with progress.stage("prepare"):
            corpus = family.prepare(posts, job.scratch / "corpus", settings)
            write_bad_rows(posts, folder / "bad_rows")
        with progress.stage("index"):
            newest = settings.routing_posts and newest_discussions(
                posts, settings.routing_posts, job.scratch / "history"
            )
            history = History.of(newest, rules) if newest else None
            del newest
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
    with progress.stage("routing"):
        described["routing"] = history and write_routing(Run(folder, described), history, settings)
    with progress.stage("report"):
        write_report(Run(folder, described))
    outcome = _publish(job, described | {"engine": engines.name})
    checkpoint.discard()
    return outcome


def fit_source(
    job: Job,
    source: str,
    settings: Settings,
    ancestor: Ancestor | None = None,
    publishing: Publishing = NO_PUBLISHING,
) -> Outcome:
    digest = None if settings.other_tables else refit.digest_of_files(source)
    is_needless = ancestor and refit.is_unchanged(ancestor.run, settings, "digest", digest)
    if ancestor and is_needless and not publishing.publish_to:
        return Outcome("unchanged", ancestor.run)
    with ExitStack() as running:
        with job.progress.stage("start"):
            # The driver has nothing to do while the JVM starts and reads.
            running.enter_context(ThreadPoolExecutor(1)).submit(load_lemmatizer, settings.language)
            spark, layout = running.enter_context(
                open_input(source, settings, job.execution, job.scratch, job.shared, publishing)
            )
            catalog.open_database(spark, publishing)
        outcome = fit_forum(job, read_forum(spark, layout, settings), settings, ancestor, digest)
        if publishing.publish_to and outcome.status != "not converged":
            catalog.publish(spark, outcome.run, publishing)
        return outcome


def _lineage(job: Job, settings: Settings, warm: bool) -> tuple[Settings, Ancestor | None]:
    """With `warm`, a refit: it starts from the store's latest run, if there is one."""
    if warm and job.latest_at_start:
        return refit.inherit_settings(job.latest_at_start, settings), Ancestor.load(
            job.latest_at_start
        )
    return settings, None


def fit(
    source: str,
    output: str,
    settings: Settings,
    execution: Execution,
    publishing: Publishing = NO_PUBLISHING,
    *,
    warm: bool = False,
    keep: int | None = None,
) -> Outcome:
    with attempt(output, execution) as job:
        outcome = job.finish(fit_source(job, source, *_lineage(job, settings, warm), publishing))
    if keep and outcome.status != "not converged":
        job.store.keep_newest(keep)
    return outcome


def fit_frames(
    frames: dict[str, DataFrame],
    output: str,
    settings: Settings,
    execution: Execution,
    *,
    warm: bool,
) -> Outcome:
    """On the frames' own session. They are keyed by role, as a layout's tables are."""
    spark = frames["posts"].sparkSession
    with attempt(output, execution) as job:
        settings, ancestor = _lineage(job, settings, warm)
        check_executors(spark, job.shared, execution)
        named = {
            role: find_table(name, role, job.scratch, None)
            for role, name in settings.other_tables.items()
        }
        forum = read_forum(spark, {**named, **frames}, settings)
        return job.finish(fit_forum(job, forum, settings, ancestor))
