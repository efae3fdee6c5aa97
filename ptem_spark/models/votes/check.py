"""Whether the vote model predicts answers that it has not seen.

Each answer's votes are predicted from all the others. The answers are grouped by that prediction,
and a group's mean votes should fall inside the band that the model gives it.
"""

from statistics import NormalDist
from typing import Any

import numpy as np

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.engines.base import Engine
from ptem_spark.models.ptem.shard import Shard, State
from ptem_spark.models.summary import CheckedGroup, VoteCheck
from ptem_spark.models.votes.estimation import Estimates
from ptem_spark.models.votes.steps import Given

LOG_EDGES = np.linspace(-8, 16, 2401)
MOST_GROUPS, ANSWERS_A_GROUP = 10, 100
LEVEL, CLOSE = 0.99, 0.2
"""A true model has all groups in the band this often. Within this share, a miss is still close."""


def tally_predictions(shard: Shard, state: State, **estimates: Any) -> Arrays:
    means, variances = Given(shard, state, **estimates).predicted()
    logs = np.minimum(means + variances / 2, 3 * LOG_EDGES[-1])
    expected, bins = np.exp(logs), np.searchsorted(LOG_EDGES, logs)
    noise = expected + expected**2 * np.expm1(np.minimum(variances, LOG_EDGES[-1]))
    summed = np.ones(len(bins)), shard.history["votes"], expected, noise
    return {"sums": np.array([np.bincount(bins, v, len(LOG_EDGES) + 1) for v in summed])}


def _grouped(sums: Array) -> Array:
    """Into groups of about equal size."""
    count = int(np.clip(sums[0].sum() // ANSWERS_A_GROUP, 1, MOST_GROUPS))
    groups = ((np.cumsum(sums[0]) - sums[0] / 2) * count // (sums[0].sum() + 1)).astype(np.int64)
    grouped = np.array([np.bincount(groups, row) for row in sums])
    return grouped[:, grouped[0] > 0]


def check_votes(engine: Engine, found: Estimates) -> VoteCheck:
    answers, votes, expected, noise = _grouped(
        engine.run(tally_predictions, **found.shared)["sums"]
    )
    # A sum of skewed counts is nearer to normal in its logarithm.
    reach = np.exp(
        NormalDist().inv_cdf(1 - (1 - LEVEL) / 2 / len(answers)) * np.sqrt(noise) / expected
    )
    means = (values / answers for values in (expected, votes, expected / reach, expected * reach))
    groups = [
        CheckedGroup(answers=count, predicted=predicted, observed=observed, low=low, high=high)
        for count, predicted, observed, low, high in zip(answers.astype(int), *means, strict=True)
    ]
    misses = [
        abs(g.observed / g.predicted - 1) for g in groups if not g.low <= g.observed <= g.high
    ]
    outside = (
        f"{len(misses)} of {len(groups)} groups of answers, by up to {max(misses, default=0):.0%}"
    )
    if not misses:
        text = "The vote model fits: every group of answers got about the votes that it predicts."
        return VoteCheck(conclusion="fits", text=text, groups=groups)
    if max(misses) <= CLOSE:
        text = f"The vote model is close. It misses the votes of {outside}."
        return VoteCheck(conclusion="close", text=text, groups=groups)
    text = (
        f"The vote model fits poorly. It misses the votes of {outside}, so read its sizes as rough."
    )
    return VoteCheck(conclusion="poor", text=text, groups=groups)
