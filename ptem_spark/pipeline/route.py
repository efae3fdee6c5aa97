"""Routes a table of questions."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache, partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ptem_spark.common.ids import as_published, in_id_order
from ptem_spark.common.progress import Progress
from ptem_spark.corpus.audit import LIVE
from ptem_spark.corpus.corpus import with_dropped
from ptem_spark.corpus.placeholders import SUSPECT
from ptem_spark.corpus.posts import Posts, with_text
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.files.parquet import parts_of, read_part, read_table, write_part
from ptem_spark.files.run_ids import new_run_id
from ptem_spark.pipeline.applying import applying, parsing_as_fitted
from ptem_spark.pipeline.frames import write_frame
from ptem_spark.results.run import Run
from ptem_spark.routing.router import (
    ROUTER_TABLES,
    People,
    Router,
    has_text_user_ids,
    index_version,
    indexed,
)
from ptem_spark.settings import Execution, Parsing, Routing
from ptem_spark.sources.layout import find_tables
from ptem_spark.sources.plain_questions import plain_questions
from ptem_spark.sources.tables import Layout
from ptem_spark.spark.cluster import count_cores
from ptem_spark.spark.settings import is_local, is_submitted
from ptem_spark.spark.workers import lighten_worker
from ptem_spark.store.outputs import replacing

QUESTIONS_WORTH_A_TASK = 2000
MOST_SHARED_OUT = 100_000


@lru_cache(maxsize=1)
def _router_at(run: Run, version: object) -> Router:
    return Router.open(run)


def _open_router(run: Run) -> Router:
    return _router_at(run, index_version(run))


def _suggestions(
    batches: Iterable[pa.RecordBatch], run: Run, routing: Routing, people: People
) -> Iterator[pa.Table]:
    tables: Iterator[pa.Table] = (pa.Table.from_batches([batch]) for batch in batches)
    if routing.max_per_user and (everything := list(tables)):
        whole = pa.concat_tables(everything)
        tables = iter([in_id_order(whole, whole["question_id"])])
    return (_open_router(run).route(rows, routing, people) for rows in tables)


def _route_batches(
    batches: Iterator[pa.RecordBatch], run: Run, routing: Routing, people: People
) -> Iterator[pa.RecordBatch]:
    lighten_worker()
    for rows in _suggestions(batches, run, routing, people):
        yield from rows.to_batches()


def _without_spark(
    layout: Layout, run: Run, given: Parsing, execution: Execution
) -> pa.RecordBatch | None:
    """The questions as a router takes them, if they are few and plain."""
    # A cluster that has started this job waits for it to make a SparkContext.
    if (
        run.settings.column
        or is_submitted()
        or execution.remote
        or not is_local(execution.spark_settings.get("spark.master"))
    ):
        return None
    if not (rows := plain_questions(layout, parsing := parsing_as_fitted(run, given))):
        return None
    askers = rows["owner_user_id"].drop_null().to_pylist()
    if any(own.lower() in (*SUSPECT, "-1") or own in parsing.placeholder_owner for own in askers):
        return None
    columns = {"question_id": as_published(rows["id"]), "user_id": rows["owner_user_id"]}
    (batch,) = pa.table(
        columns | {name: rows[name] for name in ("title", "tags", "body")}
    ).to_batches()
    router = _open_router(run)
    return with_text(batch, router.rules, router.boilerplate)


def routed(posts: Posts, run: Run, routing: Routing) -> DataFrame:
    count = posts.audit.dropped["question"]
    if routing.max_per_user and count > MOST_SHARED_OUT:
        raise InputError(
            f"--max-per-user shares out at most {MOST_SHARED_OUT:,} questions, and there are "
            f"{count:,}. Choose the new ones with --since or --where."
        )
    id_type = posts.audit.question_id_type
    user_type = "string" if has_text_user_ids(run) else "long"
    answerers = (
        posts.answers(LIVE)
        .groupBy("question_id")
        .agg(F.expr("collect_set(coalesce(user_id, '')) as answerers"))
    )
    questions = posts.thread_rows().where("is_question").join(answerers, "question_id", "left")
    # A cap for each user ties all questions together, so one task has to see them all.
    tasks = (
        1
        if routing.max_per_user
        else min(count // QUESTIONS_WORTH_A_TASK + 1, count_cores(posts.frame.sparkSession))
    )
    columns = (F.col("question_id").cast(id_type), "user_id", "title", "tags", "text", "answerers")
    return (
        questions.select(*columns)
        .repartition(tasks)
        .mapInArrow(
            partial(_route_batches, run=run, routing=routing, people=People.of(routing)),
            f"question_id {id_type}, rank int, user_id {user_type}, score double, reason string, "
            "display_name string",
        )
    )


@contextmanager
def _as_csv(output: str) -> Iterator[str]:
    """Gives a folder beside the file, which executors can write to, and turns it into the file."""
    from ptem_spark.exporting import spreadsheets, targets

    if (target := Location.of(output)).is_folder():
        raise InputError(
            f"{output} is a folder. Move it away, or end the name with / to keep Parquet."
        )
    targets.check_file(output, b"question_id,rank,user_id,")
    folder = target.parent / f"_{target.name}-{new_run_id()}"
    try:
        yield folder.qualified
        if (folder / "_bad_rows").exists():
            bad_rows = spreadsheets.as_csv([read_table(folder / "_bad_rows")])
            targets.write_file(f"{output[:-4]}.bad_rows.csv", bad_rows)
        target.write(spreadsheets.as_csv(map(read_part, parts_of(folder))), durable=True)
    finally:
        folder.delete()


def route(
    run: Run, source: str, output: str, routing: Routing, parsing: Parsing, execution: Execution
) -> str:
    indexed(run)
    people = People.of(routing)
    run.check(ROUTER_TABLES)
    with (
        _as_csv(output) if output.lower().endswith(".csv") else nullcontext(output) as folder,
        replacing(folder, execution.scratch) as draft,
        Progress().stage("route"),
    ):
        layout = find_tables(source, draft.scratch, parsing)
        if questions := _without_spark(layout, run, parsing, execution):
            (found,) = _suggestions([questions], run, routing, people)
            write_part(draft.folder, 0, found, 0)
            dropped = {"question": len(questions)}
        else:
            with applying(run, "route", layout, draft, parsing, execution) as posts:
                write_frame(routed(posts, run, routing), draft.folder)
            dropped = posts.audit.dropped | {"answer": posts.audit.answers}
        ranks = read_table(draft.folder, ["rank"])["rank"].to_numpy()
    served, asked = int((ranks == 1).sum()), dropped.pop("question")
    summary = f"Wrote {len(ranks):,} suggestions for {served:,} questions to {output}."
    if served < asked:
        answered = "have an answer, " * routing.unanswered
        summary += (
            f" The other {asked - served:,} {answered}have no match on this site, or have nobody "
            "left to suggest."
        )
    return with_dropped(summary, dropped)
