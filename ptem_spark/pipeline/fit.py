"""A fit or refit, from its input's name or from DataFrames.

The models and the report take seconds to import, which they do while the JVM starts.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib import import_module

from pyspark.sql import DataFrame

from ptem_spark.corpus.lemmas import load_lemmatizer
from ptem_spark.errors import CatalogFailed, describe
from ptem_spark.pipeline import catalog, refit
from ptem_spark.pipeline.job import Job, Outcome, attempt
from ptem_spark.pipeline.opening import NO_PUBLISHING, check_executors, open_input
from ptem_spark.settings import Execution, Publishing, Settings
from ptem_spark.sources.layout import find_table
from ptem_spark.sources.posts import read_forum
from ptem_spark.store.pruning import keep_newest
from ptem_spark.store.run import Run
from ptem_spark.store.table_names import public_tables


def _load_models(settings: Settings) -> None:
    import_module("ptem_spark.pipeline.fitting")
    load_lemmatizer(settings.language)


def fit_source(
    job: Job,
    source: str,
    settings: Settings,
    previous: Run | None = None,
    publishing: Publishing = NO_PUBLISHING,
) -> Outcome:
    digest = None if settings.other_tables else refit.digest_of_files(source)
    is_needless = previous and refit.is_unchanged(previous, settings, "digest", digest)
    if previous and is_needless and not publishing.publish_to:
        return Outcome("unchanged", previous)
    with ExitStack() as running:
        with job.progress.stage("start"):
            running.enter_context(ThreadPoolExecutor(1)).submit(_load_models, settings)
            spark, layout = running.enter_context(
                open_input(
                    source,
                    settings,
                    job.execution,
                    job.scratch,
                    job.shared,
                    publishing,
                )
            )
            if publishing.publish_to:
                catalog.open_database(spark, publishing, public_tables(settings, bool(previous)))
            forum = read_forum(spark, layout, settings)
        from ptem_spark.pipeline.fitting import fit_forum

        outcome = fit_forum(job, forum, settings, previous, digest)
        if publishing.publish_to and outcome.status != "not converged":
            try:
                catalog.publish(spark, outcome.run, publishing)
            except (Exception, KeyboardInterrupt) as error:
                raise CatalogFailed(outcome.run.id, describe(error)) from error
        return outcome


def _lineage(job: Job, settings: Settings, warm: bool) -> tuple[Settings, Run | None]:
    """With `warm`, a refit: it starts from the store's latest run, if there is one."""
    if warm and (latest := job.open_latest()):
        return refit.inherit_settings(latest, settings), latest
    return settings, None


def fit(
    source: str,
    output: str,
    settings: Settings,
    execution: Execution,
    publishing: Publishing = NO_PUBLISHING,
    *,
    warm: bool = False,
    allow_shrink: bool = False,
    keep: int | None = None,
) -> Outcome:
    with attempt(output, execution, allow_shrink) as job:
        outcome = job.finish(fit_source(job, source, *_lineage(job, settings, warm), publishing))
    if keep and outcome.status != "not converged":
        keep_newest(job.store, keep)
    return outcome


def fit_frames(
    frames: dict[str, DataFrame],
    output: str,
    settings: Settings,
    execution: Execution,
    *,
    warm: bool,
    allow_shrink: bool,
) -> Outcome:
    """On the frames' own session. They are keyed by role, as a layout's tables are."""
    from ptem_spark.pipeline.fitting import fit_forum

    spark = frames["posts"].sparkSession
    with attempt(output, execution, allow_shrink) as job:
        settings, previous = _lineage(job, settings, warm)
        check_executors(spark, job.shared, execution)
        named = {
            role: find_table(name, role, job.scratch, None)
            for role, name in settings.other_tables.items()
        }
        forum = read_forum(spark, {**named, **frames}, settings)
        return job.finish(fit_forum(job, forum, settings, previous))
