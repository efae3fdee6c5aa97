"""The tables with a row per answer or per user, which each shard writes for itself."""

from statistics import NormalDist

import numpy as np
import pyarrow as pa

from ptem_spark.arrays import Array, Arrays
from ptem_spark.files import Location
from ptem_spark.models.ptem.assessment import expected_votes
from ptem_spark.models.ptem.shard import Shard
from ptem_spark.models.ptem.steps import counts_by_user
from ptem_spark.models.ranking import ranked_in_topic
from ptem_spark.store.tables import write_part

LOWER_TENTH = NormalDist().inv_cdf(0.1)


def top_experts(expertise: pa.Table) -> pa.Table:
    """Each topic's best answerers. A lower bound ranks them, so a few lucky answers do not."""
    answered = expertise.filter(expertise["answers"].to_numpy() > 0)
    return ranked_in_topic(answered, [("lower_bound", "descending"), ("user_id", "ascending")])


def _answers(
    shard: Shard, state: Arrays, theta: Array, has_vote_dates: bool, has_accepted: bool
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
            "topic": state["best_topics"].astype(np.int32),
            "topic_probability": state["topic_probability"],
            "expected_votes": expected_votes(shard, state, theta),
        }
    )


def _expertise(shard: Shard, state: Arrays, user_ids: pa.Array) -> pa.Table:
    topic_count = state["interest"].shape[1]
    names = ("interest", "expertise", "expertise_sd", "adjusted_expertise", "adjusted_sd")
    estimates = {name: state[name].ravel().astype(np.float64) for name in names}
    return pa.table(
        {
            "user_id": user_ids.take(np.repeat(np.arange(shard.users), topic_count)),
            "topic": np.tile(np.arange(topic_count, dtype=np.int32), shard.users),
            "answers": counts_by_user(shard, state["best_topics"], topic_count).ravel(),
            **estimates,
            "lower_bound": estimates["adjusted_expertise"] + LOWER_TENTH * estimates["adjusted_sd"],
        }
    )


def write_tables(
    shard: Shard,
    state: Arrays,
    *,
    run: str,
    scratch: str,
    theta: Array,
    has_vote_dates: bool,
    has_accepted: bool,
) -> Arrays:
    """Writes into the folder `run`, and leaves the shard's own top experts in `scratch`."""
    user_ids = shard.table["user_id"].take(shard.texts.user_starts[:-1])
    users = {
        "user_id": user_ids,
        "answers": shard.answers_by_user,
        "overall_expertise": (state["interest"] * state["expertise"]).sum(axis=1),
        "skill": state["skill"],
        "display_name": shard.table["display_name"].take(shard.texts.user_starts[:-1]),
    }
    expertise = _expertise(shard, state, user_ids)
    write_part(
        Location(run) / "answers",
        shard.index,
        _answers(shard, state, theta, has_vote_dates, has_accepted),
    )
    write_part(Location(run) / "users", shard.index, pa.table(users))
    write_part(Location(run) / "expertise", shard.index, expertise)
    write_part(Location(scratch), shard.index, top_experts(expertise).drop_columns("rank"))
    return {}


STEPS = (write_tables,)
