"""Routes a table of questions, in Spark."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache, partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ptem_spark.common.ids import in_id_order
from ptem_spark.common.progress import Progress
from ptem_spark.corpus.corpus import describe_dropped
from ptem_spark.corpus.posts import Posts
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.files.parquet import parts_of, read_part, read_table
from ptem_spark.files.run_ids import new_run_id
from ptem_spark.pipeline.applying import applying
from ptem_spark.pipeline.frames import write_frame
from ptem_spark.results.run import Run
from ptem_spark.routing.router import ROUTER_TABLES, Router, routing_index
from ptem_spark.settings import Execution, Parsing, Routing
from ptem_spark.spark.workers import lighten_worker

QUESTIONS_WORTH_A_TASK = 2000
MOST_SHARED_OUT = 100_000

_open_router = lru_cache(maxsize=1)(Router.open)


def _route_batches(
    batches: Iterator[pa.RecordBatch], run: Run, routing: Routing, excluded: frozenset[str]
) -> Iterator[pa.RecordBatch]:
    lighten_worker()
    tables: Iterator[pa.Table] = (pa.Table.from_batches([batch]) for batch in batches)
    if routing.max_per_user and (everything := list(tables)):
        whole = pa.concat_tables(everything)
        tables = iter([in_id_order(whole, whole["question_id"])])
    for rows in tables:
        yield from _open_router(run).route(rows, routing, excluded).to_batches()


def routed(posts: Posts, run: Run, routing: Routing) -> DataFrame:
    index = routing_index(run)
    count, context = posts.audit.dropped["question"], posts.frame.sparkSession.sparkContext
    if routing.max_per_user and count > MOST_SHARED_OUT:
        raise InputError(
            f"--max-per-user shares out at most {MOST_SHARED_OUT:,} questions, and there are "
            f"{count:,}. Choose the new ones with --since or --where."
        )
    id_type = "string" if "id" in posts.audit.question_text_ids else "long"
    user_type = "string" if index.text_user_ids else "long"
    questions = posts.thread_rows().where("is_question")
    # A cap for each user ties all questions together, so one task has to see them all.
    tasks = (
        1
        if routing.max_per_user
        else min(count // QUESTIONS_WORTH_A_TASK + 1, context.defaultParallelism)
    )
    columns = (F.col("question_id").cast(id_type), "user_id", "title", "tags", "text")
    return (
        questions.select(*columns)
        .repartition(tasks)
        .mapInArrow(
            partial(_route_batches, run=run, routing=routing, excluded=routing.excluded_users()),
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
        yield folder.uri
        if (folder / "_bad_rows").exists():
            bad_rows = spreadsheets.as_csv([read_table(folder / "_bad_rows")])
            targets.write_file(f"{output[:-4]}.bad_rows.csv", bad_rows)
        target.write(spreadsheets.as_csv(map(read_part, parts_of(folder))), durable=True)
    finally:
        folder.delete()


def route(
    run: Run, source: str, output: str, routing: Routing, parsing: Parsing, execution: Execution
) -> str:
    routing_index(run)
    routing.excluded_users()
    run.check(ROUTER_TABLES)
    with (
        _as_csv(output) if output.lower().endswith(".csv") else nullcontext(output) as folder,
        applying(run, "route", source, folder, parsing, execution) as (posts, draft),
        Progress().stage("route"),
    ):
        rows = write_frame(routed(posts, run, routing), draft)
    dropped = posts.audit.dropped | {"answer": posts.audit.answers}
    summary = f"Wrote {rows:,} suggestions for {dropped.pop('question'):,} questions to {output}."
    return f"{summary} {describe_dropped(dropped)}" if any(dropped.values()) else summary
