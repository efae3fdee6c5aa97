"""The paper's model of votes."""

import numpy as np
from scipy import special

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.models.ptem.cells import MAX_LOG_MEAN, empty_cells
from ptem_spark.models.ptem.quadrature import (
    EXPERTISE,
    INTERCEPT,
    LOG_DISPERSION,
    POPULARITY,
    Regression,
    gauss_hermite,
    integrate_votes,
)
from ptem_spark.models.ptem.shard import Shard

RULE = gauss_hermite(7)
NO_MOMENTS = np.zeros((0, 0, 2))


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


def vote_terms(
    shard: Shard, topics: Array, topic_count: int, theta: Array, moments: Array = NO_MOMENTS
) -> Arrays:
    """log p(votes | topics, θ), with its gradient and Hessian unless it is to add to `moments`."""
    dispersion = float(np.exp(theta[LOG_DISPERSION]))
    log_rates = paper_log_means(shard, theta) - theta[LOG_DISPERSION]
    gradient, lower = np.zeros(len(theta)), np.zeros((len(theta), len(theta)))
    log_likelihood = integrate_votes(
        shard.texts.user_starts,
        topics,
        Regression(shard.votes, shard.popularity, np.exp(log_rates), theta[EXPERTISE], dispersion),
        RULE,
        empty_cells(shard.most_answers, topic_count),
        moments,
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
        "hessian": np.tril(lower) + np.tril(lower, -1).T,
    }
