"""A fit or refit, from its input's name or from DataFrames: read, prepare, fit, publish.

The models and the report take seconds to import. They are imported while the JVM starts, and not
at all if the input turns out to be unchanged.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module

from pyspark.sql import DataFrame

from ptem_spark.common.progress import log
from ptem_spark.corpus.lemmas import load_lemmatizer
from ptem_spark.corpus.posts import read_posts
from ptem_spark.corpus.tags import commonest_tags
from ptem_spark.corpus.text import TextRules
from ptem_spark.errors import CatalogFailed, describe
from ptem_spark.files.parquet import write_part
from ptem_spark.models.kinds import KINDS
from ptem_spark.pipeline import catalog, refit
from ptem_spark.pipeline.frames import write_bad_rows, write_frame
from ptem_spark.pipeline.job import Job, Outcome, attempt
from ptem_spark.pipeline.opening import NO_PUBLISHING, check_executors, open_input
from ptem_spark.results.run import Run
from ptem_spark.results.table_names import BOILERPLATE, UNMODELLED, public_tables
from ptem_spark.settings import Execution, Publishing, Settings
from ptem_spark.sources.community import community_name
from ptem_spark.sources.layout import find_table, find_tables
from ptem_spark.sources.posts import Forum, read_forum
from ptem_spark.spark.file_systems import follow
from ptem_spark.spark.tasks import map_in_tasks
from ptem_spark.store.pruning import keep_newest


def _load_ahead(settings: Settings) -> None:
    KINDS[settings.model].load()
    for name in ("pipeline.fitters", "pipeline.manifest", "routing.building", "report.run_page"):
        import_module(f"ptem_spark.{name}")
    load_lemmatizer(settings.language)


def _fit_forum(
    job: Job,
    forum: Forum,
    settings: Settings,
    latest: Run | None,
    digest: str | None = None,
    community: str | None = None,
) -> Outcome:
    """`latest` is the run that a refit starts from."""
    from ptem_spark.corpus.answer_corpus import unmodelled_answers
    from ptem_spark.engines.choice import EngineChoice
    from ptem_spark.fit.writing import write_result
    from ptem_spark.pipeline import fitters, manifest
    from ptem_spark.report.digest import digest_of
    from ptem_spark.report.run_page import write_report
    from ptem_spark.routing.building import write_routing

    draft, scratch, progress = job.draft, job.draft.scratch, job.progress
    engines = EngineChoice(forum.posts.sparkSession, job.execution, scratch)
    previous = refit.previous_run(latest) if latest else None
    with ExitStack() as cache:
        with progress.stage("read"):
            posts = cache.enter_context(
                read_posts(forum, TextRules.of(settings), settings.allow_bad_rows)
            )
        if latest and refit.is_unchanged(latest, settings, posts.fingerprint):
            return Outcome("unchanged", latest)
        with progress.stage("prepare"), ThreadPoolExecutor(1) as beside:
            gather = partial(fitters.routing_history, posts, settings, scratch / "history")
            gathering = beside.submit(gather) if settings.routing_posts else None
            screening = beside.submit(posts.all_warnings)
            tagging = beside.submit(commonest_tags, posts)
            corpus = fitters.prepare(posts, scratch / "corpus", settings)
            warnings = refit.check_size(job, bool(latest), settings, posts.audit, corpus.answers)
            write_bad_rows(posts, draft.folder / "bad_rows")
            if posts.boilerplate.passages:
                write_part(draft.folder / BOILERPLATE, 0, posts.boilerplate.to_table())
            if KINDS[settings.model].models_votes and corpus.answers_left_out:
                write_frame(unmodelled_answers(posts, settings), draft.folder / UNMODELLED)
            index, warnings = gathering and gathering.result(), warnings + screening.result()
            tags = tagging.result()
    log.info("%d answers by %d users, %d words", corpus.answers, corpus.users, corpus.words)

    entries = manifest.entries_before_fit(forum, posts, digest, corpus, settings, latest)
    checkpoint = job.checkpoint(
        manifest.checkpoint_key(entries, corpus), stages := scratch / "stages"
    )
    entries |= {"run_id": job.run_id, "resumed": checkpoint.restore(), "community": community}
    with (
        ThreadPoolExecutor(1) as beside,
        fitters.open_fitter(
            corpus, settings, engines, stages, progress, checkpoint, previous
        ) as fitter,
    ):
        # Much of a chain's start takes only one core.
        indexing = beside.submit(index) if index else None
        fitted, result = fitter.fit()
        with progress.stage("write"):
            quality = write_result(fitter, fitted, result, draft, tags)
    record = manifest.draft_manifest(
        result, quality, warnings, latest, engine=engines.name, **entries
    )
    run = Run(draft.folder, record).updated()
    if latest and previous:
        run = refit.inherit_lineage(latest, previous.last_time, run, draft)
    with progress.stage("routing"):
        history = indexing.result() if indexing else None
        run = run.updated(
            routing=write_routing(run, history, draft) if history and history.posts else None
        )
    with progress.stage("report"):
        draft.write_tables(digest_of(run, partial(map_in_tasks, forum.posts.sparkSession)))
        write_report(run := run.updated())
    outcome = job.publish(run)
    with suppress(OSError):
        checkpoint.discard()
        # A name that was given while the report was being written has yet to reach it.
        if (renamed := outcome.run.renamed()).names != run.names:
            write_report(renamed)
    return outcome


def fit_source(
    job: Job,
    source: str,
    settings: Settings,
    latest: Run | None = None,
    publishing: Publishing = NO_PUBLISHING,
) -> Outcome:
    digest = None if settings.other_tables else refit.digest_of_files(source, job.forgotten)
    if latest and refit.is_unchanged(latest, settings, digest) and not publishing.publish_to:
        return Outcome("unchanged", latest)
    with ExitStack() as running:
        with job.progress.stage("start"):
            running.enter_context(ThreadPoolExecutor(1)).submit(_load_ahead, settings)
            layout = find_tables(source, job.archives, settings)
            spark = running.enter_context(
                open_input(layout, job.execution, job.draft.shared, publishing)
            )
            if publishing.publish_to:
                catalog.open_database(spark, publishing, public_tables(settings, bool(latest)))
            forum = read_forum(spark, layout, settings, forgotten=job.forgotten)
        outcome = _fit_forum(job, forum, settings, latest, digest, community_name(source))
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
    follow(spark := frames["posts"].sparkSession)
    with attempt(output, execution, allow_shrink) as job:
        settings, latest = _lineage(job, settings, warm)
        check_executors(spark, job.draft.shared, execution)
        others = settings.other_tables.items()
        named = {role: find_table(name, role, job.archives, None) for role, name in others}
        forum = read_forum(spark, {**named, **frames}, settings, forgotten=job.forgotten)
        return job.finish(_fit_forum(job, forum, settings, latest))
