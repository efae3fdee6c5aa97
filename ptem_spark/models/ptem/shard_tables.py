"""The tables with a row per answer or per user, which each shard makes for itself."""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array
from ptem_spark.models.base import Part
from ptem_spark.models.ptem.assessment import expected_votes
from ptem_spark.models.ptem.shard import Shard, State
from ptem_spark.models.ptem.steps import counts_by_user
from ptem_spark.models.ranking import ranked_in_topic

LOWER_TENTH = NormalDist().inv_cdf(0.1)
EXPERT_ORDER = [("lower_bound", "descending"), ("user_id", "ascending")]
"""A lower bound ranks them, so that a few lucky answers do not."""


def _answers(
    shard: Shard, state: State, theta: Array, has_vote_dates: bool, has_accepted: bool
) -> pa.Table:
    as_of = (
        shard.table["popularity_as_of"] if has_vote_dates else pa.nulls(len(shard), pa.float64())
    )
    return pa.table(
        {
            **{name: shard.table[name] for name in ("answer_id", "question_id", "user_id")},
            "created_at": shard.table["time"].cast(pa.timestamp("us", "UTC")),
            "votes": shard.table["votes"],
            "accepted": shard.table["accepted"].cast(pa.bool_())
            if has_accepted
            else pa.nulls(len(shard), pa.bool_()),
            "popularity": shard.table["popularity"],
            "popularity_as_of": as_of,
            "topic": state.best_topics.astype(np.int32),
            "topic_probability": state.topic_probability,
            "expected_votes": expected_votes(shard, state, theta),
        }
    )


def _expertise(shard: Shard, state: State, user_ids: pa.Array) -> pa.Table:
    topic_count = state.interest.shape[1]
    names = ("interest", "expertise", "expertise_sd", "adjusted_expertise", "adjusted_sd")
    estimates = {name: getattr(state, name).ravel().astype(np.float64) for name in names}
    return pa.table(
        {
            "user_id": user_ids.take(np.repeat(np.arange(shard.users), topic_count)),
            "topic": np.tile(np.arange(topic_count, dtype=np.int32), shard.users),
            "answers": counts_by_user(shard, state.best_topics, topic_count).ravel(),
            **estimates,
            "lower_bound": estimates["adjusted_expertise"] + LOWER_TENTH * estimates["adjusted_sd"],
        }
    )


def shard_parts(
    shard: Shard, state: State, *, theta: Array, has_vote_dates: bool, has_accepted: bool
) -> Iterator[Part]:
    user_ids = shard.table["user_id"].take(shard.texts.user_starts[:-1])
    users = {
        "user_id": user_ids,
        "answers": shard.answers_by_user,
        "overall_expertise": (state.interest * state.expertise).sum(axis=1),
        "skill": state.skill,
        "display_name": shard.table["display_name"].take(shard.texts.user_starts[:-1]),
    }
    yield Part("answers", _answers(shard, state, theta, has_vote_dates, has_accepted))
    yield Part("users", pa.table(users))
    yield Part("expertise", expertise := _expertise(shard, state, user_ids))
    answered = expertise.filter(expertise["answers"].to_numpy() > 0)
    yield Part("experts", ranked_in_topic(answered, EXPERT_ORDER).drop_columns("rank"))
