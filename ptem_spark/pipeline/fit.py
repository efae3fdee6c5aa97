"""Read, prepare, fit, publish."""

import platform
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

from ptem_spark.corpus.answers import read_answers
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.prepare import prepare, to_datetime
from ptem_spark.corpus.vocabulary import frequency_bounds
from ptem_spark.engines.choice import choose_engine, engine_opener
from ptem_spark.engines.stages import Stages
from ptem_spark.errors import InputError
from ptem_spark.files import Location
from ptem_spark.models.ptem.model import fit_ptem, program
from ptem_spark.models.ptem.results import write_results
from ptem_spark.progress import Progress, log
from ptem_spark.session import spark_session
from ptem_spark.settings import Execution, Settings
from ptem_spark.sources.layout import find_tables
from ptem_spark.sources.posts import Forum, read_forum
from ptem_spark.store.store import Run, Status, Store, new_run_id

PACKAGES = ("ptem-spark", "numpy", "scipy", "numba", "nltk", "pyarrow")


@dataclass(frozen=True)
class Outcome:
    status: Status
    run: Run
    cause: str | None = None


@dataclass(frozen=True)
class Job:
    store: Store
    run_id: str
    scratch: Location
    execution: Execution
    progress: Progress


def _corpus_entry(corpus: Corpus, settings: Settings) -> dict[str, Any]:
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


def fit_forum(job: Job, forum: Forum, settings: Settings) -> Outcome:
    spark, progress = forum.posts.sparkSession, job.progress
    with ExitStack() as cache:
        with progress.stage("read"):
            answers = cache.enter_context(read_answers(forum, settings))
        with progress.stage("prepare"):
            corpus, dropped = prepare(answers, job.scratch / "corpus", settings)
    log.info("%d answers by %d users, %d words", corpus.answers, corpus.users, corpus.words)

    engine = choose_engine(spark.sparkContext, job.execution.engine)
    opener = engine_opener(spark.sparkContext, engine, program(corpus), job.scratch)
    with closing(Stages(opener, job.scratch / "stages")) as stages:
        fit = fit_ptem(stages, corpus, settings, progress)
        with progress.stage("write"):
            entries = write_results(stages, fit, job.store.run_folder(job.run_id), job.scratch)

    versions = {name: metadata.version(name) for name in PACKAGES}
    manifest = {
        "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "settings": settings.model_dump(mode="json"),
        "engine": engine,
        "versions": versions | {"pyspark": spark.version, "python": platform.python_version()},
        "input": {"rows": answers.audit.rows, "fingerprint": answers.fingerprint},
        "seconds": {stage: round(seconds, 3) for stage, seconds in progress.seconds.items()},
        "corpus": _corpus_entry(corpus, settings),
        "dropped": dropped,
    }
    run = job.store.publish(job.run_id, manifest | entries, fit.converged)
    if fit.converged:
        return Outcome("published", run)
    cause = f"The fit did not converge in {fit.chosen.sweeps} sweeps (--max-sweeps is {settings.max_sweeps})."
    return Outcome("not converged", run, cause)


@contextmanager
def attempt(output: str, execution: Execution) -> Iterator[Job]:
    """Whatever happens in the block, the store gains no partial run and no working files."""
    store, run_id = Store(Location.of(output)), new_run_id()
    scratch_root = Location.of(execution.scratch) if execution.scratch else store.root / "scratch"
    job = Job(store, run_id, scratch_root / run_id, execution, Progress())
    try:
        (job.scratch / "started").write(b"")
    except OSError as error:
        raise InputError(f"Cannot write to {scratch_root}: {error.strerror or error}") from error
    try:
        yield job
    except BaseException as error:
        # Freeing space comes first, so that the status can be written to a disk that was full.
        with suppress(OSError):
            job.scratch.delete()
            if not (store.run_folder(run_id) / "manifest.json").exists():
                store.run_folder(run_id).delete()
            store.record_status("failed", None, str(error) or type(error).__name__)
        raise
    finally:
        job.scratch.delete()
        scratch_root.delete_if_empty()


def fit_source(job: Job, source: Location, settings: Settings) -> Outcome:
    with ExitStack() as session:
        with job.progress.stage("start"):
            layout = find_tables(source, job.scratch)
            spark = session.enter_context(spark_session(job.execution, layout.size))
        outcome = fit_forum(job, read_forum(spark, layout), settings)
        job.store.record_status(outcome.status, outcome.run.id, outcome.cause)
        return outcome


def fit(source: str, output: str, settings: Settings, execution: Execution) -> Outcome:
    with attempt(output, execution) as job:
        return fit_source(job, Location.of(source), settings)
