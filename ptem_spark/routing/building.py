"""Adds to a run what routing needs."""

from typing import Any

from ptem_spark.routing.demand import topic_demand, topic_threads
from ptem_spark.routing.evidence import Evidence
from ptem_spark.routing.features import Topics
from ptem_spark.routing.history import History
from ptem_spark.routing.learning import learn
from ptem_spark.routing.topic_lens import TopicLens
from ptem_spark.settings import Settings
from ptem_spark.store.run import Run
from ptem_spark.store.tables import write_part
from ptem_spark.units import to_datetime


def write_routing(run: Run, history: History, settings: Settings) -> dict[str, Any]:
    """The run must have its topics' tables. Returns the manifest's entry."""
    topics = Topics.of(TopicLens.of_run(run, history.terms), history)
    lessons = learn(history, topics, settings.min_answers, settings.seed)
    seen = Evidence.of_all(history, settings.min_answers)
    tables = {
        "topic_demand": topic_demand(seen, topics),
        "topic_threads": topic_threads(seen, topics),
    }
    for name, table in (history.tables() | tables).items():
        write_part(run.folder / name, 0, table)
    return {
        "posts": len(history.posts.rows),
        "candidates": len(seen.candidates),
        "text_user_ids": history.has_text_user_ids,
        "as_of": to_datetime(seen.now).isoformat(timespec="seconds"),
        "weights": lessons.weights(),
        "check": lessons.check,
    }
