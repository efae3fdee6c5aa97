"""The topics of posts by their words alone, in Spark."""

from collections.abc import Iterator
from functools import lru_cache, partial

import pyarrow as pa
from pyspark.sql import DataFrame

from ptem_spark.corpus.context import context_columns, threaded_answers
from ptem_spark.corpus.posts import Posts
from ptem_spark.corpus.vocabulary import Vocabulary
from ptem_spark.models.ptem.prediction import word_counts
from ptem_spark.results.run import Run
from ptem_spark.routing.topic_classifier import TopicClassifier
from ptem_spark.spark.workers import lighten_worker


@lru_cache(maxsize=1)
def _open_classifier(run: Run) -> tuple[Vocabulary, TopicClassifier]:
    words = Vocabulary.from_table(run.table("spellings"))
    return words, TopicClassifier.of_run(run, words)


def _classify_batches(batches: Iterator[pa.RecordBatch], run: Run) -> Iterator[pa.RecordBatch]:
    lighten_worker()
    for batch in batches:
        words, classifier = _open_classifier(run)
        chances = classifier.mixtures(word_counts(words, batch))
        topics = {
            "topic": chances.argmax(axis=1).astype("i4"),
            "topic_probability": chances.max(axis=1).astype("f8"),
        }
        yield pa.record_batch({"id": batch["id"]} | topics)


def _classified(texts: DataFrame, run: Run) -> DataFrame:
    schema = "id string, topic int, topic_probability double"
    return texts.mapInArrow(partial(_classify_batches, run=run), schema)


def question_topics(posts: Posts, run: Run) -> DataFrame:
    """`id`, `topic` and `topic_probability`. A title weighs as much as it did in the fit."""
    texts = {"text": "text"} | context_columns(run.settings)
    if texts.pop("opening_text", None):
        texts["text"] = "concat_ws(' ', slice(split(text, ' '), title_length + 1, length))"
    columns = (f"{sql} as {name}" for name, sql in texts.items())
    return _classified(posts.thread_rows().where("is_question").selectExpr("id", *columns), run)


def answer_topics(posts: Posts, run: Run) -> DataFrame:
    """The same columns, for a model that has no interests of an answer's author to add."""
    answers = threaded_answers(posts, run.settings).where("selected")
    return _classified(
        answers.selectExpr("answer_id as id", "text", *context_columns(run.settings)), run
    )
