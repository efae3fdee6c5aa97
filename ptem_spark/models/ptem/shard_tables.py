"""The tables with a row per answer or per user, which each shard makes for itself."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.models.base import Part
from ptem_spark.models.ptem.assessment import expected_votes
from ptem_spark.models.ptem.experts import LOWER_TENTH, TIME, experts
from ptem_spark.models.ptem.shard import Shard, State
from ptem_spark.models.ptem.steps import counts_by_user


def _answers(
    shard: Shard, state: State, theta: Array, has_vote_dates: bool, has_accepted: bool
) -> pa.Table:
    facts = shard.history.table.filter(shard.history.is_reported)

    def if_known(is_known: bool, values: pa.Array) -> pa.Array:
        return values if is_known else pa.nulls(len(values), values.type)

    return pa.table(
        {
            **{name: shard.table[name] for name in ("answer_id", "question_id", "user_id")},
            "created_at": shard.table["time"].cast(TIME),
            "votes": shard.table["votes"],
            "accepted": if_known(has_accepted, facts["accepted"].cast(pa.bool_())),
            "popularity": shard.table["popularity"],
            "popularity_as_of": if_known(has_vote_dates, facts["popularity_as_of"]),
            "topic": state.best_topics.astype(np.int32),
            "topic_probability": state.topic_probability,
            "expected_votes": expected_votes(shard, state, theta),
            "points": facts["points"],
            "order": facts["order"],
        }
    )


def know_nothing(shard: Shard, state: State) -> Arrays:
    """The vote models' estimates where there are no votes."""
    state.adjusted_expertise = state.adjusted_sd = np.zeros(state.interest.shape, np.float32)
    state.log_vote_factors, state.skill = state.adjusted_sd, np.zeros(shard.users)
    return {}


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
            "log_vote_factor": state.log_vote_factors.ravel().astype(np.float64),
        }
    )


def shard_parts(
    shard: Shard,
    state: State,
    *,
    theta: Array,
    topic_shares: Array,
    last_time: int,
    average_answer: float,
    has_votes: bool,
    has_vote_dates: bool,
    has_accepted: bool,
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
    yield Part("expertise", cells := _expertise(shard, state, user_ids))
    bar = average_answer if has_votes else None
    yield Part("experts", experts(shard, state.best_topics, cells, topic_shares, last_time, bar))
