"""Who is listed as an expert on a topic, in what order, and on what evidence."""

import math
from statistics import NormalDist

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array
from ptem_spark.common.units import MICROS_PER_DAY
from ptem_spark.models.ptem.shard import Shard
from ptem_spark.models.ranking import ranked_in_topic

LOWER_TENTH = NormalDist().inv_cdf(0.1)
FEWEST_ANSWERS = 3
HALF_LIFE = 730 * MICROS_PER_DAY
"""Of a standing, from the user's last answer."""
SPECIAL_LEAD, SPECIAL_SHARE = math.log(1.2), 1 / 3
EXPERT_ORDER = [("standing", "descending"), ("answers", "descending"), ("user_id", "ascending")]
TIME = pa.timestamp("us", "UTC")


def _is_specialist(shard: Shard, cells: pa.Table, user: Array, topic_shares: Array) -> Array:
    """They do clearly better on the topic than on their others, or they keep to it."""
    answers, effects = (np.asarray(cells[name]) for name in ("answers", "adjusted_expertise"))
    totals = shard.answers_by_user[user]
    others = np.bincount(user, answers * effects)[user] - answers * effects
    lead = np.where(totals > answers, effects - others / np.maximum(totals - answers, 1), 0)
    is_better = lead > np.maximum(-LOWER_TENTH * np.asarray(cells["adjusted_sd"]), SPECIAL_LEAD)
    usual = topic_shares[np.asarray(cells["topic"])]
    focused = np.clip(2 * usual, SPECIAL_SHARE, (1 + usual) / 2)
    return np.asarray(is_better | ((answers / totals >= focused) & (usual < 1)))


def experts(
    shard: Shard,
    topics: Array,
    cells: pa.Table,
    is_good: Array,
    topic_shares: Array,
    last_time: int,
) -> pa.Table:
    """The shard's leading ones. `cells` has its rows of `expertise` that have answers."""
    history, times = shard.history, shard.column("time")
    is_best = history["is_best"][history.is_reported]
    keys = shard.cell_places(topics, len(topic_shares))
    by_merit = np.lexsort((-shard.votes, -is_best, keys))
    places, firsts = np.unique(keys[by_merit], return_index=True)
    user, finest = places // len(topic_shares), by_merit[firsts]
    answers, best = np.asarray(cells["answers"]), np.add.reduceat(is_best[by_merit], firsts)
    last_active = np.asarray(history.table["time"])[np.cumsum(history.answers_by_user) - 1][user]
    # A topic's few best answers are partly luck, so the user's overall rate counts as much.
    rate = (np.bincount(history.user, history["is_best"]) + 1) / (history.answers_by_user + 3)
    presence = 0.5 ** (np.maximum(last_time - last_active, 0) / HALF_LIFE)
    is_specialist = _is_specialist(shard, cells, user, topic_shares)
    evidence = {
        "best_answers": best.astype(np.int64),
        "last_active": pa.array(last_active, TIME),
        "last_on_topic": pa.array(np.maximum.reduceat(times[by_merit], firsts), TIME),
        "kind": pa.array(["generalist", "specialist"]).take(is_specialist.astype(np.int8)),
        "best_question_id": shard.table["question_id"].take(finest),
        "best_title": shard.table["title"].take(finest).cast(pa.string()),
        "standing": (best + answers * rate[user]) / 2 * presence,
    }
    is_listed = is_good & (answers >= FEWEST_ANSWERS)
    listed = pa.table(dict(zip(cells.column_names, cells.columns, strict=True)) | evidence).filter(
        is_listed
    )
    return ranked_in_topic(listed, EXPERT_ORDER).drop_columns("rank")
