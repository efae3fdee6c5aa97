"""The tables with a row per answer or per user, which each shard makes for itself."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.models.base import Part
from ptem_spark.models.ptem.assessment import expected_votes
from ptem_spark.models.ptem.experts import LOWER_TENTH, TIME, experts
from ptem_spark.models.ptem.shard import Shard, State


def _answers(
    shard: Shard, state: State, expected: Array, has_vote_dates: bool, has_accepted: bool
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
            "expected_votes": expected,
            "points": facts["points"],
            "order": facts["order"],
        }
    )


def know_nothing(shard: Shard, state: State) -> Arrays:
    """The vote models' estimates where there are no votes."""
    state.adjusted_expertise = state.adjusted_sd = state.log_vote_factors = 0 * state.interest
    state.general_expertise = state.general_factors = state.skill = np.zeros(shard.users)
    return {}


def _expertise(shard: Shard, state: State, user_ids: pa.Array, topic_count: int) -> pa.Table:
    names = ("interest", "expertise", "expertise_sd", "adjusted_expertise", "adjusted_sd")
    users, topics = np.divmod(state.cell_places, topic_count)
    rows = np.searchsorted(state.cell_places, shard.cell_places(state.best_topics, topic_count))
    return pa.table(
        {
            "user_id": user_ids.take(users),
            "topic": topics.astype(np.int32),
            "answers": np.bincount(rows, minlength=len(users)),
            **{name: getattr(state, name) for name in names},
            "lower_bound": state.adjusted_expertise + LOWER_TENTH * state.adjusted_sd,
            "log_vote_factor": state.log_vote_factors,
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
        "overall_expertise": state.overall_expertise,
        "skill": state.skill,
        "general_expertise": state.general_expertise,
        "log_vote_factor": state.general_factors,
        "display_name": shard.table["display_name"].take(shard.texts.user_starts[:-1]),
    }
    expected = expected_votes(shard, state, theta, len(topic_shares))
    yield Part("answers", _answers(shard, state, expected, has_vote_dates, has_accepted))
    yield Part("users", pa.table(users))
    yield Part("expertise", cells := _expertise(shard, state, user_ids, len(topic_shares)))
    is_answered, is_good = cells["answers"].to_numpy() > 0, np.ones(len(cells), bool)
    if has_votes:
        is_good = np.minimum(cells["lower_bound"], state.record_bounds) > 0
        is_good &= state.adjusted_expertise > average_answer
    answered, topics = cells.filter(is_answered), state.best_topics
    yield Part(
        "experts", experts(shard, topics, answered, is_good[is_answered], topic_shares, last_time)
    )
