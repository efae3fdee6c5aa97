"""Holds some threads out, and compares the models on them."""

import json
from contextlib import AbstractContextManager
from typing import Any

from pyspark.sql import functions as F

from ptem_spark.corpus.answer_corpus import prepare_answers
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.discussions import Discussions
from ptem_spark.corpus.gathering import gather, newest_discussions
from ptem_spark.corpus.posts import Posts, read_posts
from ptem_spark.corpus.text import TextRules
from ptem_spark.corpus.thread_corpus import prepare_threads
from ptem_spark.engines.choice import EngineChoice
from ptem_spark.errors import InputError
from ptem_spark.evaluation.comparison import MOST_EXAMINED, Material, compare_models
from ptem_spark.files import Location
from ptem_spark.models.workbench import Workbench
from ptem_spark.pipeline.benches import open_bench
from ptem_spark.pipeline.opening import open_input
from ptem_spark.pipeline.outputs import replacing, write_bad_rows
from ptem_spark.progress import Progress
from ptem_spark.report.evaluation_page import write_evaluation_page
from ptem_spark.routing.history import History
from ptem_spark.settings import Evaluation, Execution, Settings
from ptem_spark.sources.posts import read_forum
from ptem_spark.store.tables import write_part
from ptem_spark.units import to_datetime

FEWEST_QUESTIONS = 20


def _split(
    posts: Posts, split: str, seed: int, scratch: Location
) -> tuple[Posts, Discussions, int | None]:
    """The training posts, a bounded sample of the held-out threads, and the time of the cut."""
    questions = (
        posts.thread_rows().where("is_question and time is not null").select("question_id", "time")
    )
    if (count := questions.count()) < FEWEST_QUESTIONS:
        raise InputError(
            f"evaluate needs {FEWEST_QUESTIONS} or more dated questions, and the input has {count}."
        )
    lot, cut = F.xxhash64("question_id", F.lit(seed)), None
    if split == "time":
        newest = questions.orderBy(F.desc("time")).limit(count - count * 9 // 10)
        (cut,) = newest.agg(F.min("time")).collect()[0]
    held = questions.where(
        F.pmod(lot, F.lit(10)) == 0 if cut is None else F.col("time") >= cut
    ).drop("time")
    sample = held.orderBy(lot, "question_id").limit(MOST_EXAMINED)
    rows = gather(posts.thread_rows().join(sample, "question_id", "semi"), scratch / "held-out")
    if not len(rows):
        raise InputError("No question fell in the random tenth. Give another --seed.")
    return posts.without(held, cut), Discussions.of(rows), cut


def evaluate(
    source: str, output: str, settings: Settings, evaluation: Evaluation, execution: Execution
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Returns the metrics and the summary that it writes."""
    rules, progress = TextRules.of(settings), Progress()
    with (
        replacing(output, execution) as place,
        open_input(source, settings, execution, place.scratch, place.shared) as (spark, layout),
    ):
        scratch = place.scratch
        forum = read_forum(spark, layout, settings)
        with progress.stage("prepare"), read_posts(forum, rules, settings.allow_bad_rows) as posts:
            training, held_out, cut = _split(posts, evaluation.split, settings.seed, scratch)
            newest = newest_discussions(training, settings.routing_posts or 1, scratch / "history")
            material = Material(
                prepare_answers(training, scratch / "answers", settings),
                prepare_threads(training, scratch / "threads", settings),
                History.of(newest, rules),
                held_out,
            )
            write_bad_rows(posts, place.draft / "bad_rows")
        engines = EngineChoice(spark.sparkContext, execution, scratch)

        def bench_for(corpus: Corpus, own: Settings) -> AbstractContextManager[Workbench]:
            return open_bench(corpus, own, engines, scratch / own.model, progress)

        with progress.stage("compare"):
            tables, summary = compare_models(material, settings, evaluation.sweeps, bench_for)
        summary |= evaluation.model_dump() | {
            "cut": None if cut is None else to_datetime(cut).isoformat(),
            "settings": settings.model_dump(mode="json"),
            "dropped": {
                reason: count
                for reason, count in posts.audit.dropped.items()
                if reason != "question"
            },
        }
        for name, table in tables.items():
            write_part(place.draft / name, 0, table)
        (place.draft / "evaluation.json").write(json.dumps(summary, indent=2).encode())
        write_evaluation_page(place.draft / "report.html", tables, summary)
    return tables["metrics"].to_pylist(), summary
