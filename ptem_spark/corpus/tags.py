"""The site's commonest tags, by which topics are described and judged."""

from pyspark.sql import functions as F

from ptem_spark.corpus.posts import Posts

MOST_TAGS = 10_000
"""Keeps a table of tags by topics smaller than one of words by topics."""


def commonest_tags(posts: Posts) -> list[str]:
    """In lower case. Those on most questions come first, and ties are in alphabetical order."""
    if not posts.audit.dropped["question"]:
        return []
    questions = posts.thread_rows().where("is_question")
    tags = questions.selectExpr("explode(array_distinct(split(lower(tags), ' '))) as tag")
    counted = tags.where("tag != ''").groupBy("tag").count().orderBy(F.desc("count"), "tag")
    return [row.tag for row in counted.limit(MOST_TAGS).collect()]
