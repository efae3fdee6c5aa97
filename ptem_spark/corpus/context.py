"""What a document takes from its question. An answer alone often never names its subject."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ptem_spark.corpus.posts import Posts
from ptem_spark.corpus.vocabulary import TAG_MARK
from ptem_spark.settings import Settings

OPENING_WORDS = 30
"""A question has said what it is about by then."""


def context_columns(settings: Settings) -> dict[str, str]:
    """The SQL of `title_text` and `opening_text`, as far as the settings count them as words."""
    words = "split(text, ' ')"
    title, columns = [], {}
    if settings.context:
        title.append(f"slice({words}, 1, title_length)")
        columns["opening_text"] = (
            f"concat_ws(' ', slice({words}, title_length + 1, {OPENING_WORDS}))"
        )
    if settings.fit_tags:
        title.append(rf"regexp_replace(lower(tags), r'(\S+)', '{TAG_MARK}$1')")
    return columns | ({"title_text": f"concat_ws(' ', {', '.join(title)})"} if title else {})


def question_context(posts: Posts, settings: Settings) -> DataFrame:
    """`question_id`, `title`, `tags` and the context's columns."""
    texts = (f"{sql} as {name}" for name, sql in context_columns(settings).items())
    return (
        posts.thread_rows().where("is_question").selectExpr("question_id", "title", "tags", *texts)
    )


def with_questions(answers: DataFrame, questions: DataFrame) -> DataFrame:
    # Answers with no parent would otherwise all meet in one task.
    key = F.expr("coalesce(question_id, concat('answer ', answer_id))")
    keyed = questions.withColumnRenamed("question_id", "thread")
    return answers.withColumn("thread", key).join(keyed, "thread", "left").drop("thread")
