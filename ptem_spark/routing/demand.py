"""Each topic's recent questions against the people who answer them, and its typical threads."""

import numpy as np
import pyarrow as pa

from ptem_spark.routing.evidence import Evidence
from ptem_spark.routing.features import Topics

RECENT_SHARE, FEWEST_RECENT = 0.1, 200
EXAMPLES, CLEAR_TOPIC = 3, 0.5


def topic_demand(seen: Evidence, topics: Topics) -> pa.Table:
    """An active expert has answered on the topic in that time, and gets more votes there than usual."""
    posts = seen.history.posts
    asked = np.flatnonzero(posts.is_question & (np.diff(seen.history.counts.indptr) > 0))
    recent = asked[np.argsort(-posts.time[asked], kind="stable")]
    recent = recent[: max(FEWEST_RECENT, round(RECENT_SHARE * len(asked)))]
    since, count = posts.time[recent].min(initial=seen.now), topics.mixtures.shape[1]
    main_topic = topics.mixtures.argmax(axis=1)
    answered = np.bincount(posts.thread[posts.is_response], minlength=len(posts)) > 0
    active = np.zeros((len(seen.candidates), count), bool)
    lately = posts.time[seen.rows] >= since
    active[seen.owners[lately], main_topic[posts.starts[posts.thread[seen.rows[lately]]]]] = True
    if len(seen.rows):
        active &= seen.expertise(topics.mixtures) > 0
    return pa.table(
        {
            "topic": np.arange(count, dtype=np.int32),
            "since": pa.array(np.full(count, since), pa.timestamp("us", "UTC")),
            "questions": np.bincount(main_topic[recent], minlength=count),
            "unanswered": np.bincount(
                main_topic[recent][~answered[posts.thread[recent]]], minlength=count
            ),
            "active_experts": active.sum(axis=0),
        }
    )


def topic_threads(seen: Evidence, topics: Topics) -> pa.Table:
    """Threads whose question and answers are clearly on the topic, the best voted first."""
    posts = seen.history.posts
    sizes = np.diff(posts.starts, append=len(posts.rows))
    mixtures = np.add.reduceat(topics.mixtures, posts.starts) / sizes[:, None]
    merit = mixtures**2 * np.log(2 + np.add.reduceat(posts.votes, posts.starts))[:, None]
    merit[(mixtures < CLEAR_TOPIC) | ~posts.is_question[posts.starts, None]] = 0
    best = np.argsort(-merit, axis=0, kind="stable")[:EXAMPLES].T
    topic, rank = np.nonzero(np.take_along_axis(merit.T, best, axis=1))
    rows = posts.rows.select(["question_id", "title"]).take(posts.starts[best[topic, rank]])
    return rows.add_column(0, "topic", pa.array(topic, pa.int32()))
