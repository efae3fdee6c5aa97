"""Each topic's recent questions against the people who answer them."""

import numpy as np
import pyarrow as pa

from ptem_spark.routing.evidence import Evidence
from ptem_spark.routing.features import Topics

RECENT_SHARE, FEWEST_RECENT = 0.1, 200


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
