"""The paper's and the adjusted model of votes, as features for one shared likelihood."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.models.ptem.cells import MAX_LOG_MEAN, empty_cells
from ptem_spark.models.ptem.quadrature import Moments, Regression, gauss_hermite, integrate_votes
from ptem_spark.models.ptem.shard import Shard

# Positions in every model's parameters. Those before POPULARITY differ by model.
INTERCEPT, POPULARITY, EXPERTISE, SKILL, LOG_DISPERSION = 0, -4, -3, -2, -1
ACTIVITY = -5
PAPER_TERMS = ("intercept", "popularity", "expertise", "skill", "dispersion")

WITHOUT_SKILL = gauss_hermite(1), gauss_hermite(7)
WITH_SKILL = gauss_hermite(5), gauss_hermite(5)


class Features(NamedTuple):
    """For each answer, the coefficients that apply and what they multiply, (A, features)."""

    columns: Array
    values: Array
    has_skill: bool

    def log_means(self, theta: Array) -> Array:
        """At zero skill and expertise."""
        return bounded(np.einsum("af,af->a", theta[self.columns], self.values))


def paper_features(shard: Shard) -> Features:
    columns = np.empty((len(shard), 2), np.int32)
    values = np.empty((len(shard), 2))
    columns[:, 0], values[:, 0] = 0, 1
    columns[:, 1], values[:, 1] = 1, shard.popularity
    return Features(columns, values, has_skill=False)


def adjusted_terms(periods: int) -> tuple[str, ...]:
    later_periods = (f"period_{period + 1}" for period in range(1, periods))
    return ("intercept", *later_periods, "activity", *PAPER_TERMS[POPULARITY:])


def adjusted_features(shard: Shard, period_starts: Array, popularity_column: str) -> Features:
    """The first period is the intercept; each later one adds its own coefficient."""
    periods = len(period_starts) + 1
    period = np.searchsorted(period_starts, shard.column("time"), side="right")
    columns = np.empty((len(shard), 4), np.int32)
    values = np.empty((len(shard), 4))
    columns[:, 0], values[:, 0] = 0, 1
    columns[:, 1], values[:, 1] = period, period > 0
    columns[:, 2], values[:, 2] = periods, np.log(shard.answers_by_user)[shard.user_of_answer]
    columns[:, 3], values[:, 3] = periods + 1, shard.column(popularity_column)
    return Features(columns, values, has_skill=True)


def bounded(log_means: Array) -> Array:
    return np.clip(log_means, -MAX_LOG_MEAN, MAX_LOG_MEAN)


def paper_log_means(shard: Shard, theta: Array) -> Array:
    """Equation 2.3 at zero expertise."""
    return bounded(theta[INTERCEPT] + theta[POPULARITY] * shard.popularity)


def count_terms(shard: Shard, topics: Array, dispersion: float) -> tuple[float, float, float]:
    """The gamma functions of equation 3.1, and their two derivatives in log ξ."""
    votes, places = shard.distinct_votes
    counts = np.bincount(places[topics >= 0], minlength=len(votes))
    shifted = votes + dispersion
    value = special.gammaln(shifted) - special.gammaln(dispersion) - special.gammaln(votes + 1)
    first = dispersion * (special.digamma(shifted) - special.digamma(dispersion))
    second = first + dispersion**2 * (special.zeta(2, shifted) - special.zeta(2, dispersion))
    return (counts * value).sum(), (counts * first).sum(), (counts * second).sum()


class MomentSums(NamedTuple):
    """Running sums of posterior moments."""

    means: Array
    squares: Array
    """(U, K)"""
    skills: Array
    """Of s and s², (U, 2)."""

    @classmethod
    def zeros(cls, users: int, topic_count: int) -> "MomentSums":
        means = np.zeros((users, topic_count), np.float32)
        return cls(means, means.copy(), np.zeros((users, 2)))


def mean_and_deviation(means: Array, squares: Array, draws: int) -> tuple[Array, Array]:
    means = means / draws
    return means, np.sqrt(np.maximum(squares / draws - means**2, 0))


def vote_terms(
    shard: Shard,
    topics: Array,
    topic_count: int,
    features: Features,
    theta: Array,
    moments: MomentSums | None = None,
) -> Arrays:
    """log p(votes | topics, θ) with its gradient and Hessian.

    Adds to `moments`: those of x for the paper's model, and of the user's effect on log votes
    for a model with skill.
    """
    dispersion = float(np.exp(theta[LOG_DISPERSION]))
    log_rates = features.log_means(theta) - theta[LOG_DISPERSION]
    scales = float(theta[SKILL]), float(theta[EXPERTISE])
    sums = moments or MomentSums.zeros(0, 0)
    gradient, lower = np.zeros(len(theta)), np.zeros((len(theta), len(theta)))
    log_likelihood = integrate_votes(
        shard.texts.user_starts,
        topics,
        Regression(
            shard.votes,
            np.exp(log_rates),
            features.columns,
            features.values,
            expertise_scale=scales[1],
            skill_scale=scales[0],
            dispersion=dispersion,
        ),
        *(WITH_SKILL if features.has_skill else WITHOUT_SKILL),
        empty_cells(shard.most_answers, topic_count),
        Moments(
            *(scales if features.has_skill else (0.0, 1.0)),
            *sums,
        ),
        gradient,
        lower,
    )
    value, first, second = count_terms(shard, topics, dispersion)
    gradient[LOG_DISPERSION] += first
    lower[LOG_DISPERSION, LOG_DISPERSION] += second
    log_likelihood += value + (shard.votes * log_rates)[topics >= 0].sum()
    return {
        "log_likelihood": np.array(log_likelihood),
        "gradient": gradient,
        "hessian": lower + np.tril(lower, -1).T,
    }
