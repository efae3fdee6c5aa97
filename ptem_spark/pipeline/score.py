"""The topic and expected votes of answers, and the topics of questions, in Spark."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache, partial

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from ptem_spark.common.progress import log_warnings
from ptem_spark.common.run_warnings import RunWarning, counted
from ptem_spark.common.units import to_micros
from ptem_spark.corpus.audit import ID_SOURCES, LIVE
from ptem_spark.corpus.context import with_questions
from ptem_spark.corpus.corpus import with_dropped
from ptem_spark.corpus.partitioning import bucket_of
from ptem_spark.corpus.popularity import with_popularity
from ptem_spark.corpus.posts import Posts
from ptem_spark.corpus.shard_files import TEXT_PARTS
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.models.ptem.prediction import ANSWER_FACTS, Predictor, cell_columns
from ptem_spark.pipeline.applying import applying
from ptem_spark.pipeline.classify import question_topics
from ptem_spark.pipeline.frames import run_frame, write_frame
from ptem_spark.results.run import Run
from ptem_spark.results.table_names import UNMODELLED
from ptem_spark.settings import Execution, Parsing
from ptem_spark.sources.layout import find_tables
from ptem_spark.spark.workers import lighten_worker
from ptem_spark.store.outputs import replacing

PREDICTED = {"topic": "int", "topic_probability": "double", "expected_votes": "double"}
CONSUMED = (*TEXT_PARTS, *ANSWER_FACTS, "general_factor", "cells")
QUESTIONS_FOLDER = "_questions"
"""Readers of Parquet skip a name with an underscore, so the output still reads as the answers."""

SCORING_TABLES = (
    "answers",
    UNMODELLED,
    "users",
    "expertise",
    "coefficients",
    "topics",
    "topic_words",
    "spellings",
)


@lru_cache(maxsize=1)
def _open_predictor(run: Run) -> Predictor:
    return Predictor.of(run.table, run.record.vote_model)


def _predict_batches(batches: Iterator[pa.RecordBatch], run: Run) -> Iterator[pa.RecordBatch]:
    lighten_worker()
    for batch in batches:
        columns = {name: batch[name] for name in batch.column_names if name not in CONSUMED}
        yield pa.record_batch(columns | _open_predictor(run).predict(batch))


def _fitted_answers(spark: SparkSession, run: Run) -> DataFrame:
    return run_frame(spark, run, "answers").selectExpr(
        *(f"string({name}) as {name}" for name in ("answer_id", "question_id", "user_id")),
        "unix_micros(created_at) as time",
        "votes",
        "coalesce(int(accepted), 0) as accepted",
    )


def _in_threads(posts: Posts, run: Run, fitted: DataFrame) -> DataFrame:
    """The input's answers. Those that the run has in the same threads count toward their order."""
    given = posts.answers(LIVE)
    earlier = fitted.join(given, "question_id", "semi").join(given, "answer_id", "anti")
    both = given.unionByName(earlier.drop("user_id", "accepted"), allowMissingColumns=True)
    return with_questions(both, posts, run.settings).where("user_id is not null")


def _with_popularity(posts: Posts, run: Run, unseen_only: bool) -> DataFrame:
    """A user's earlier answers are those that the fit read, modelled or not, and the input's."""
    fitted = _fitted_answers(spark := posts.frame.sparkSession, run)
    given, own = _in_threads(posts, run, fitted), posts.answers()
    seen = fitted.selectExpr("answer_id", "true as is_seen")
    if run.has_table(UNMODELLED):
        unmodelled = run_frame(spark, run, UNMODELLED).join(own, "answer_id", "anti")
        fitted = fitted.drop("question_id").unionByName(unmodelled)
    points = {name: F.expr(f"if(is_seen, 0, {name})") for name in ("votes", "accepted")}
    given = given.join(seen, "answer_id", "left").withColumns(points)
    given = (given.where("is_seen is null") if unseen_only else given).drop("is_seen")
    rows = given.unionByName(fitted.join(own, "user_id", "semi"), allowMissingColumns=True)
    origin = to_micros(datetime.fromisoformat(str(run.record.corpus.origin)))
    assigned = rows.withColumn("shard", F.expr(bucket_of("user_id")))
    return with_popularity(assigned, None, origin, run.settings).where("selected")


def check_can_score(run: Run) -> None:
    if not run.kind.models_votes:
        raise InputError(
            f"Run {run.id} is of --model {run.settings.model}. Only ptem models votes, and can score answers."
        )


def scoring_warnings(run: Run) -> list[RunWarning]:
    return [found for found in run.record.warnings if found["code"] == "partial_popularity"]


def scored(posts: Posts, run: Run, *, unseen_only: bool) -> DataFrame:
    check_can_score(run)
    answers = _with_popularity(posts, run, unseen_only)
    cells = (
        run_frame(answers.sparkSession, run, "expertise")
        .withColumn("user_id", F.col("user_id").cast("string"))
        .join(posts.answers(), "user_id", "semi")
        .groupBy("user_id")
        .agg(
            F.sort_array(F.collect_list(F.struct(*cell_columns(run.record.vote_model)))).alias(
                "cells"
            )
        )
    )
    users = run_frame(answers.sparkSession, run, "users")
    factor = "log_vote_factor" if run.record.vote_model else "0D"
    cells = cells.join(
        users.selectExpr("string(user_id) as user_id", f"{factor} as general_factor"), "user_id"
    )
    rows = answers.join(cells, "user_id", "left").selectExpr(
        *(
            f"cast({name} as {'string' if source in posts.audit.text_ids else 'long'}) as {name}"
            for name, source in ID_SOURCES.items()
        ),
        "greatest(popularity, 0D) as popularity",
        "cells is not null as known_user",
        *(name for name in TEXT_PARTS if name in answers.columns),
        *ANSWER_FACTS,
        "general_factor",
        "cells",
    )
    added = (F.lit(None).cast(kind).alias(name) for name, kind in PREDICTED.items())
    schema = rows.drop(*CONSUMED).select("*", *added).schema
    return rows.mapInArrow(partial(_predict_batches, run=run), schema)


def _write_questions(posts: Posts, run: Run, folder: Location) -> int:
    id_type = posts.audit.question_id_type
    topics = question_topics(posts, run).withColumnRenamed("id", "question_id")
    return write_frame(topics.withColumn("question_id", F.col("question_id").cast(id_type)), folder)


def score(run: Run, source: str, output: str, parsing: Parsing, execution: Execution) -> str:
    check_can_score(run)
    run.check(SCORING_TABLES)
    log_warnings(scoring_warnings(run))
    with (
        replacing(output, execution.scratch) as draft,
        applying(
            run, "score", find_tables(source, draft.scratch, parsing), draft, parsing, execution
        ) as posts,
    ):
        rows = write_frame(scored(posts, run, unseen_only=True), draft.folder)
        dropped = posts.audit.dropped | {"seen_by_the_fit": posts.audit.answers - rows}
        summary = f"Wrote the scores of {rows:,} answers to {output}."
        if dropped.pop("question"):
            count = _write_questions(posts, run, draft.folder / QUESTIONS_FOLDER)
            place = f"{output.rstrip('/')}/{QUESTIONS_FOLDER}"
            summary += f" Wrote the topics of {counted(count, 'question')} to {place}."
    return with_dropped(summary, dropped)
