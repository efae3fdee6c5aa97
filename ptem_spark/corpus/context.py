"""What a document takes from its question. An answer alone often never names its subject."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ptem_spark.corpus.audit import LIVE
from ptem_spark.corpus.posts import Posts
from ptem_spark.corpus.thread_facts import in_threads
from ptem_spark.corpus.vocabulary import TAG_MARK
from ptem_spark.settings import Settings
from ptem_spark.spark.cluster import with_columns

OPENING_WORDS = 30
"""A question has said what it is about by then."""
TAGS_AS_WORDS = rf"regexp_replace(lower(tags), r'(\S+)', '{TAG_MARK}$1')"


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
        title.append(TAGS_AS_WORDS)
    return columns | ({"title_text": f"concat_ws(' ', {', '.join(title)})"} if title else {})


def with_questions(answers: DataFrame, posts: Posts, settings: Settings) -> DataFrame:
    """Adds the facts of their threads, the questions' `title` and `tags`, and the context."""
    texts = {name: F.expr(sql) for name, sql in context_columns(settings).items()}
    return in_threads(answers, with_columns(posts.questions(), texts).drop("text", "title_length"))


def threaded_answers(posts: Posts, settings: Settings) -> DataFrame:
    """Those that count toward popularity."""
    return with_questions(posts.answers(LIVE), posts, settings).where("user_id is not null")
