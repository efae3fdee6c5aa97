"""Adds to a run what routing needs."""

from ptem_spark.common.units import to_datetime
from ptem_spark.results.manifest import RoutingEntry
from ptem_spark.results.run import Run
from ptem_spark.routing.demand import topic_demand
from ptem_spark.routing.evidence import Evidence
from ptem_spark.routing.features import Topics
from ptem_spark.routing.history import History
from ptem_spark.routing.learning import learn
from ptem_spark.routing.topic_classifier import TopicClassifier
from ptem_spark.store.drafts import Draft


def write_routing(run: Run, history: History, draft: Draft) -> RoutingEntry:
    """The run must have its topics' tables. Returns the manifest's entry."""
    settings = run.settings
    topics = Topics.of(TopicClassifier.of_run(run, history.terms), history)
    replay = learn(history, topics, settings)
    seen = Evidence.for_routing(history, settings)
    draft.write_tables(history.tables() | {"topic_demand": topic_demand(seen, topics)})
    return RoutingEntry(
        posts=len(history.posts.rows),
        candidates=len(seen.candidates),
        text_user_ids=history.has_text_user_ids,
        as_of=to_datetime(seen.now).isoformat(timespec="seconds"),
        weights=(weights := replay.weights()),
        calibration=replay.calibration(weights),
        check=replay.check,
    )
