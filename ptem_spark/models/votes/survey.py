"""What the vote models need to know of the whole corpus.

Quantiles are read from fine histograms, whose integer counts add up alike in any order.
"""

import math
from dataclasses import dataclass

import numpy as np

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.common.units import MICROS_PER_DAY
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.engines.base import Engine
from ptem_spark.models.ptem.shard import Shard, State
from ptem_spark.models.sample import joined, of_shard
from ptem_spark.models.votes.design import Design
from ptem_spark.models.votes.terms import TERMS, Basis

MAX_PERIODS, ANSWERS_PER_PERIOD = 10, 50
FEWEST_KNOWN = 10
"""A term that fewer answers have a value for is left out."""
TIME_BINS = 2**14
EDGES = np.append(0, np.geomspace(1e-9, 1e9, 2**14))
POPULARITIES = ("points", "popularity", "points_as_of", "popularity_as_of")
MEDIAN_AND_HIGH = np.array([0.5, 0.9])


@dataclass(frozen=True)
class Survey:
    design: Design
    """With no terms but the periods."""
    log_mean: float
    typical_days: float
    """From the origin to the median answer."""
    users: dict[str, Array]
    """For each of POPULARITIES: the median user's mean, and the 90th percentile of those."""
    varying: frozenset[str]
    """Those of POPULARITIES that some answer has any of."""
    answers: int
    late_answers: int


def _histogram(values: Array) -> Array:
    return np.bincount(np.searchsorted(EDGES, values, side="right") - 1, minlength=len(EDGES))


def tally_answers(shard: Shard, state: State, *, first_time: int, tick: int) -> Arrays:
    history = shard.history
    ticks = np.clip((np.asarray(history.table["time"]) - first_time) // tick, 0, TIME_BINS - 1)
    sums = {
        "reported": np.bincount(ticks[history.is_reported], minlength=TIME_BINS),
        "answers": np.bincount(ticks, minlength=TIME_BINS),
        "voted": np.bincount(ticks[history["votes"] > 0], minlength=TIME_BINS),
        "votes": np.array(np.log1p(history["votes"]).sum()),
    }
    users = history.user[history.is_reported]
    for name in POPULARITIES:
        values, is_points = history[name][history.is_reported], name.startswith("points")
        means = np.bincount(users, np.log1p(values) if is_points else values) / np.bincount(users)
        sums[name] = _histogram(np.expm1(means) if is_points else means)
    known = [values[~np.isnan(values)] for values in (term(history) for term in TERMS.values())]
    sums["terms"] = np.array([(len(v), v.sum(), (v * v).sum()) for v in known], np.float64)
    ends = np.array([(v.min(initial=np.inf), v.max(initial=-np.inf)) for v in known])
    return sums | of_shard(shard, ends=ends.view(np.int64))


def earliest_time(shard: Shard, state: State) -> Arrays:
    return of_shard(shard, time=np.asarray(shard.history.table["time"]).min(keepdims=True))


def _places(counts: Array, shares: Array) -> Array:
    return np.asarray(np.searchsorted(np.cumsum(counts), shares * counts.sum()))


def _period_ticks(answers: Array, voted: Array) -> list[int]:
    """Where each period after the first starts. A period with no votes has no finite level."""
    periods = max(min(MAX_PERIODS, answers.sum() // ANSWERS_PER_PERIOD), 1)
    starts = [0]
    for tick in _places(answers, np.arange(1, periods) / periods) + 1:
        if voted[starts[-1] : tick].any() and voted[tick:].any():
            starts.append(int(tick))
    return starts[1:]


def survey(engine: Engine, corpus: Corpus, topic_count: int) -> Survey:
    first_time = int(joined(engine.run(earliest_time), "time", corpus).min())
    tick = (corpus.last_time - first_time) // TIME_BINS + 1
    sums = engine.run(tally_answers, first_time=first_time, tick=tick)
    means = {
        name: float(total / count)
        for name, (count, total, squares) in zip(TERMS, sums["terms"], strict=True)
        if count >= FEWEST_KNOWN and squares / count - (total / count) ** 2 > 1e-9
    }
    ends = joined(sums, "ends", corpus).view(np.float64).reshape(corpus.shards, -1, 2)
    spans = zip(TERMS, ends[..., 0].min(axis=0), ends[..., 1].max(axis=0), strict=True)
    ranges = {name: (low, high) for name, low, high in spans if name in means}
    starts = [first_time + tick * at for at in _period_ticks(sums["answers"], sums["voted"])]
    middle = int(_places(sums["reported"], np.array(0.5))) + 1
    design = Design(
        basis=Basis(period_starts=starts, means=means, ranges=ranges),
        terms=(),
        topic_count=topic_count,
        has_unreported=bool(sums["answers"].sum() > corpus.answers),
        late_from=first_time + tick * middle,
    )
    return Survey(
        design,
        math.log(math.expm1(sums["votes"] / sums["answers"].sum())),
        (design.late_from - (corpus.origin or 0)) / MICROS_PER_DAY,
        {name: EDGES[_places(sums[name], MEDIAN_AND_HIGH)] for name in POPULARITIES},
        frozenset(name for name in POPULARITIES if sums[name][1:].any()),
        corpus.answers,
        int(sums["reported"][middle:].sum()),
    )


STEPS = (earliest_time, tally_answers)
