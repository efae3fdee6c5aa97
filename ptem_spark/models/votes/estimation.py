"""The maximum likelihood of one vote model, by Newton's method on sums over shards."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ptem_spark.common.arrays import Array
from ptem_spark.engines.base import Engine, Shared
from ptem_spark.models.ptem.newton import scaled_eigen
from ptem_spark.models.votes.design import Design
from ptem_spark.models.votes.nested import VARIANCES
from ptem_spark.models.votes.steps import weigh_votes

MAX_CHANGE, MOST_STEPS = 0.1, 100
"""A fit ends when no estimate moves by this many standard errors."""
FIRST_VARIANCES = {"expertise": 0.02, "skill": 0.1, "noise": 0.3}
LEVEL_DEVIATION = 0.3
"""Of the normal prior on a topic's level."""
PROFILE_STEPS, PROFILE_TOLERANCE = 6, 0.05
QUANTILE = NormalDist().inv_cdf(0.975)


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """Zero unless it is clear."""
        return int(self.low > 0) - int(self.high < 0)


class Start(NamedTuple):
    by_name: dict[str, float]
    levels: Array


@dataclass(frozen=True)
class Estimates:
    design: Design
    theta: Array
    """In the order of `names`."""
    levels: Array
    """Of each topic, in log votes."""
    covariance: Array
    log_likelihood: float
    change: float
    reaches: tuple[float, float] = QUANTILE, QUANTILE
    """Of a 95% interval for an effect, down and up, in standard errors."""

    @property
    def names(self) -> list[str]:
        return [*self.design.names, *VARIANCES]

    @property
    def by_name(self) -> dict[str, float]:
        return dict(zip(self.names, self.theta.tolist(), strict=True))

    @property
    def shared(self) -> dict[str, Shared]:
        return {"design": self.design.model_dump_json(), "theta": self.theta, "levels": self.levels}

    def starting(self, values: dict[str, float]) -> Start:
        """For another model, with these first values too."""
        return Start(self.by_name | values, self.levels)

    def term(self, name: str) -> Interval:
        reaches = self.reaches if name == "popularity" else (QUANTILE, QUANTILE)
        return replace(self, reaches=reaches).interval({name: 1.0})

    def error(self, name: str) -> float:
        return math.sqrt(np.diag(self.covariance)[self.names.index(name)])

    def interval(self, weights: dict[str, float]) -> Interval:
        """Of a sum of terms, with weights that make it rise with popularity's."""
        vector = np.array([weights.get(name, 0.0) for name in self.names])
        middle, error = float(vector @ self.theta), math.sqrt(vector @ self.covariance @ vector)
        return Interval(middle, middle - self.reaches[0] * error, middle + self.reaches[1] * error)


def _inverse(information: Array, is_free: Array) -> Array:
    values, directions = scaled_eigen(information[np.ix_(is_free, is_free)])
    inverse = np.zeros_like(information)
    inverse[np.ix_(is_free, is_free)] = np.einsum(
        "pe,qe->pq", directions / np.abs(values), directions
    )
    return inverse


def _step(theta: Array, gradient: Array, information: Array, is_free: Array) -> Array:
    """A variance that would pass zero stops there, and the others allow for that."""
    is_variance, is_free = np.arange(len(theta)) >= len(theta) - 3, is_free.copy()
    step = np.zeros(len(theta))
    while True:
        step[is_free] = 0
        step += _inverse(information, is_free) @ (gradient - information @ step)
        if not (passes := is_free & is_variance & (theta + step < 0)).any():
            return np.asarray(step / max(1, *step[-3:] / (theta[-3:] + 0.25)))
        worst = np.flatnonzero(passes)[np.argmax(theta[passes] / step[passes])]
        step[worst], is_free[worst] = -theta[worst], False


def _level_step(levels: Array, scores: Array, precisions: Array) -> tuple[Array, Array]:
    """With their standard errors. Taking each topic alone keeps the cost from growing with K²."""
    precisions = precisions + LEVEL_DEVIATION**-2
    moved = levels + (scores - levels / LEVEL_DEVIATION**2) / precisions
    return moved - moved.mean() - levels, precisions**-0.5


def estimate(
    engine: Engine,
    design: Design,
    start: Estimates | Start,
    fixed: dict[str, float] | None = None,
) -> Estimates:
    """`start` has the first values of the terms that it shares. Those in `fixed` keep theirs."""
    names, levels = [*design.names, *VARIANCES], start.levels
    # With one topic, expertise is the same thing as skill.
    fixed = (fixed or {}) | ({"expertise": 0.0} if design.topic_count == 1 else {})
    first = FIRST_VARIANCES | start.by_name | fixed
    theta = np.array([first.get(name, 0.0) for name in names])
    is_free = np.array([name not in fixed for name in names])
    prior = np.append(design.prior_deviations**-2.0, np.zeros(3))
    damping, last = 1.0, np.zeros(len(theta))
    for number in range(MOST_STEPS):
        sums = engine.run(weigh_votes, design=design.model_dump_json(), theta=theta, levels=levels)
        gradient = sums["gradient"] - prior * theta
        # The 1 keeps variances that cannot be told apart where they are.
        information = sums["information"] + np.diag(np.where(prior, prior, 1))
        covariance = _inverse(information, is_free)
        step = _step(theta, gradient, information, is_free)
        shifts, level_errors = _level_step(levels, *sums["by_topic"])
        penalty = prior @ theta**2 + ((levels / LEVEL_DEVIATION) ** 2).sum()
        gain = gradient @ step + ((shifts / level_errors) ** 2).sum()
        moves = np.append(step / np.sqrt(np.diag(covariance) + 1e-300), shifts / level_errors)
        # With few answers, full steps can swing back and forth.
        swings = number and moves @ last < -(last @ last) / 2
        damping, last = damping / 2 if swings else min(1.25 * damping, 1), moves
        theta, levels = theta + damping * step, levels + damping * shifts
        if (change := float(np.abs(moves).max())) < MAX_CHANGE and number:
            break
    log_likelihood = float(sums["log_likelihood"] + (gain - penalty) / 2)
    return Estimates(design, theta, levels, covariance, log_likelihood, change)


def _limit(engine: Engine, found: Estimates, name: str, side: int) -> float:
    """How far a term can go to one side before the likelihood ratio test rejects it."""
    best, error = found.by_name[name], found.error(name)

    def root_at(distance: float) -> float:
        held = estimate(engine, found.design, found, {name: best + side * distance})
        return math.sqrt(max(2 * (found.log_likelihood - held.log_likelihood), 0))

    distance = QUANTILE * error
    # A second peak near zero can lie beyond a dip.
    if -side * best > distance and root_at(abs(best)) < QUANTILE:
        distance = abs(best)
    for _ in range(PROFILE_STEPS):
        root = root_at(distance)
        distance *= QUANTILE / max(root, QUANTILE / 2)
        if abs(root - QUANTILE) < PROFILE_TOLERANCE:
            break
    return distance / error


def profiled(engine: Engine, found: Estimates, name: str = "popularity") -> Estimates:
    """With intervals from this term's profile likelihood.

    Skill and popularity can stand in for each other, so on a small site it is far from a parabola.
    """
    return replace(found, reaches=(_limit(engine, found, name, -1), _limit(engine, found, name, 1)))
