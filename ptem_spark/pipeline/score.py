"""The topic and expected votes of answers, and the topics of questions, in Spark."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache, partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ptem_spark.common.progress import log_warnings
from ptem_spark.common.run_warnings import RunWarning, counted
from ptem_spark.common.units import to_micros
from ptem_spark.corpus.corpus import describe_dropped
from ptem_spark.corpus.partitioning import bucket_of
from ptem_spark.corpus.popularity import with_popularity
from ptem_spark.corpus.posts import Posts
from ptem_spark.corpus.shard_files import TEXT_PARTS
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.models.ptem.prediction import Predictor
from ptem_spark.pipeline.applying import applying
from ptem_spark.pipeline.classify import question_topics, with_context
from ptem_spark.pipeline.frames import run_frame, write_frame
from ptem_spark.results.run import Run
from ptem_spark.results.table_names import UNMODELLED
from ptem_spark.settings import Execution, Parsing
from ptem_spark.spark.workers import lighten_worker

PREDICTED = {"topic": "int", "topic_probability": "double", "expected_votes": "double"}
CONSUMED = (*TEXT_PARTS, "cells")
QUESTIONS_FOLDER = "_questions"
"""Readers of Parquet skip a name with an underscore, so the output still reads as the answers."""

SCORING_TABLES = (
    "answers",
    UNMODELLED,
    "expertise",
    "coefficients",
    "topics",
    "topic_words",
    "spellings",
)


@lru_cache(maxsize=1)
def _open_predictor(run: Run) -> Predictor:
    return Predictor.of(run.table)


def _predict_batches(batches: Iterator[pa.RecordBatch], run: Run) -> Iterator[pa.RecordBatch]:
    lighten_worker()
    for batch in batches:
        columns = {name: batch[name] for name in batch.column_names if name not in CONSUMED}
        yield pa.record_batch(columns | _open_predictor(run).predict(batch))


def _with_popularity(posts: Posts, run: Run, unseen_only: bool) -> DataFrame:
    """A user's earlier answers are those that the fit read, modelled or not, and the input's."""
    given = posts.answers(bool(run.settings.accepted_points)).drop("length")
    fitted = run_frame(given.sparkSession, run, "answers")
    fitted = fitted.selectExpr(
        *(f"cast({name} as string) as {name}" for name in ("answer_id", "user_id")),
        "unix_micros(created_at) as time",
        "votes",
        "coalesce(int(accepted), 0) as accepted",
    )
    seen = fitted.selectExpr("answer_id", "true as is_seen")
    if run.has_table(UNMODELLED):
        unmodelled = run_frame(given.sparkSession, run, UNMODELLED)
        fitted = fitted.unionByName(unmodelled.join(given, "answer_id", "anti"))
    points = {name: F.expr(f"if(is_seen, 0, {name})") for name in ("votes", "accepted")}
    given = given.join(seen, "answer_id", "left").withColumns(points)
    given = (given.where("is_seen is null") if unseen_only else given).drop("is_seen")
    rows = given.unionByName(fitted.join(given, "user_id", "semi"), allowMissingColumns=True)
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
    answers = with_context(_with_popularity(posts, run, unseen_only), posts, run)
    cells = (
        run_frame(answers.sparkSession, run, "expertise")
        .withColumn("user_id", F.col("user_id").cast("string"))
        .join(posts.answers(), "user_id", "semi")
        .groupBy("user_id")
        .agg(
            F.expr(
                "sort_array(collect_list(struct(topic, interest, expertise, expertise_sd))) as cells"
            )
        )
    )
    sources = {"answer_id": "id", "question_id": "parent_id", "user_id": "owner_user_id"}
    rows = answers.join(cells, "user_id", "left").selectExpr(
        *(
            f"cast({name} as {'string' if source in posts.audit.text_ids else 'long'}) as {name}"
            for name, source in sources.items()
        ),
        "greatest(popularity, 0D) as popularity",
        "cells is not null as known_user",
        *(name for name in TEXT_PARTS if name in answers.columns),
        "cells",
    )
    added = (F.lit(None).cast(kind).alias(name) for name, kind in PREDICTED.items())
    schema = rows.drop(*CONSUMED).select("*", *added).schema
    return rows.mapInArrow(partial(_predict_batches, run=run), schema)


def _write_questions(posts: Posts, run: Run, folder: Location) -> int:
    id_type = "string" if "id" in posts.audit.question_text_ids else "long"
    topics = question_topics(posts, run).withColumnRenamed("id", "question_id")
    return write_frame(topics.withColumn("question_id", F.col("question_id").cast(id_type)), folder)


def score(run: Run, source: str, output: str, parsing: Parsing, execution: Execution) -> str:
    check_can_score(run)
    run.check(SCORING_TABLES)
    log_warnings(scoring_warnings(run))
    with applying(run, "score", source, output, parsing, execution) as (posts, draft):
        rows = write_frame(scored(posts, run, unseen_only=True), draft)
        dropped = posts.audit.dropped | {"seen_by_the_fit": posts.audit.answers - rows}
        summary = f"Wrote the scores of {rows:,} answers to {output}."
        if dropped.pop("question"):
            count = _write_questions(posts, run, draft / QUESTIONS_FOLDER)
            place = f"{output.rstrip('/')}/{QUESTIONS_FOLDER}"
            summary += f" Wrote the topics of {counted(count, 'question')} to {place}."
    return f"{summary} {describe_dropped(dropped)}" if any(dropped.values()) else summary
