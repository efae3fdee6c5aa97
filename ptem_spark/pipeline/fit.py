"""Read, prepare, fit, publish."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from functools import partial
from typing import Any

from pyspark import SparkContext

from ptem_spark.corpus.answers import read_answers
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.lemmas import load_lemmatizer
from ptem_spark.corpus.prepare import prepare
from ptem_spark.engines.choice import EngineChoice
from ptem_spark.engines.probe import probe
from ptem_spark.engines.stages import Stages
from ptem_spark.files import Location
from ptem_spark.models.compiling import source_digest
from ptem_spark.models.lineage import Ancestor
from ptem_spark.models.ptem.fitting import Fitter
from ptem_spark.models.ptem.model import fit_ptem, program
from ptem_spark.models.ptem.results import write_results
from ptem_spark.pipeline import manifest, refit
from ptem_spark.pipeline.job import Job, Outcome, attempt
from ptem_spark.pipeline.memory import check_memory
from ptem_spark.progress import log
from ptem_spark.session import available_memory, spark_session
from ptem_spark.settings import Execution, Settings
from ptem_spark.sources.layout import find_tables
from ptem_spark.sources.posts import Forum, read_forum
from ptem_spark.spark_settings import is_local
from ptem_spark.store.checkpoints import Checkpoint
from ptem_spark.store.jobs import is_only_job

DRIVER_HEAP_SHARE = 0.2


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
    context, progress = forum.posts.sparkSession.sparkContext, job.progress
    engines = EngineChoice(context, job.execution, job.scratch)
    previous = ancestor.run if ancestor else None
    with ExitStack() as cache:
        with progress.stage("read"):
            answers = cache.enter_context(read_answers(forum, settings))
        if previous and refit.is_unchanged(previous, settings, "fingerprint", answers.fingerprint):
            return Outcome("unchanged", previous)
        with progress.stage("prepare"):
            corpus, dropped = prepare(answers, job.scratch / "corpus", settings)
    log.info("%d answers by %d users, %d words", corpus.answers, corpus.users, corpus.words)
    described: dict[str, Any] = {
        "settings": settings.model_dump(mode="json"),
        "versions": manifest.versions(),
        "input": {"rows": answers.audit.rows, "fingerprint": answers.fingerprint, "digest": digest},
        "corpus": manifest.corpus_entry(corpus, settings),
        "dropped": dropped,
        "lineage": refit.lineage_entry(previous, corpus.answers, settings),
    }
    refuse_if_too_large = partial(
        check_memory,
        corpus,
        workers=context.defaultParallelism,
        holds_shards=engines.name == "local",
        available=int(available_memory() * (1 - DRIVER_HEAP_SHARE)),
    )
    refuse_if_too_large(max(settings.topic_counts, default=1))

    checkpoint = _checkpoint(job, described, corpus)
    described["resumed"] = checkpoint.restore()
    stages = Stages(partial(engines.open, program(corpus)), job.scratch / "stages", checkpoint)
    with closing(stages):
        fitter = Fitter(stages, progress, ancestor, refuse_if_too_large)
        fit = fit_ptem(fitter, corpus, settings)
        with progress.stage("write"):
            described |= write_results(fitter, fit, job.store.run_folder(job.run_id), job.scratch)
    outcome = _publish(job, described | {"engine": engines.name})
    checkpoint.discard()
    return outcome


def _probe(job: Job, context: SparkContext, posts: Location) -> None:
    readable = {"the store": job.claim, "scratch": job.scratch / "started", "the input": posts}
    writable = {"the store": job.claim.parent, "scratch": job.scratch}
    probe(context, readable, writable, job.execution.timeout)


def fit_source(
    job: Job, source: Location, settings: Settings, ancestor: Ancestor | None = None
) -> Outcome:
    digest = refit.digest_of_files(source)
    if ancestor and refit.is_unchanged(ancestor.run, settings, "digest", digest):
        return Outcome("unchanged", ancestor.run)
    with ExitStack() as running:
        with job.progress.stage("start"):
            layout = find_tables(source, job.scratch)
            # The driver has nothing to do while the JVM starts and reads.
            running.enter_context(ThreadPoolExecutor(1)).submit(load_lemmatizer)
            spark = running.enter_context(spark_session(job.execution, layout.size))
            if not is_local(spark.sparkContext.master):
                _probe(job, spark.sparkContext, layout.posts)
        return fit_forum(job, read_forum(spark, layout), settings, ancestor, digest)


def fit(
    source: str,
    output: str,
    settings: Settings,
    execution: Execution,
    *,
    warm: bool = False,
    keep: int | None = None,
) -> Outcome:
    """With `warm`, a refit: it starts from the store's latest run, if there is one."""
    with attempt(output, execution) as job:
        ancestor = None
        if warm and job.latest_at_start:
            settings = refit.inherit_settings(job.latest_at_start, settings)
            ancestor = Ancestor.load(job.latest_at_start)
        outcome = job.finish(fit_source(job, Location.of(source), settings, ancestor))
    if keep and outcome.status != "not converged":
        job.store.keep_newest(keep)
    return outcome
