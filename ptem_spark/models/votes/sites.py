"""Expectation propagation: each answer's Poisson likelihood, as a normal one in its log mean.

That normal is the answer's *site*. Its *cavity* is what all other answers say of its log mean.
"""

import math

import numpy as np

from ptem_spark.common.arrays import Array
from ptem_spark.kernels.compiling import helper, kernel
from ptem_spark.models.ptem.cells import NEWTON_LIMIT
from ptem_spark.models.ptem.quadrature import Rule, gauss_hermite

RULE = gauss_hermite(9)
SMALLEST_VARIANCE, LEAST_PRECISION, LARGEST_LOG_MEAN = 1e-6, 1e-6, 30.0


@helper
def _mode(votes: float, mean: float, variance: float) -> float:
    """From above it, where Newton's steps cannot overshoot."""
    point = min(max(mean, math.log(votes + 0.5)), mean + votes * variance)
    for _ in range(NEWTON_LIMIT):
        rate = math.exp(point)
        precision = rate + 1 / variance
        step = (votes - rate - (point - mean) / variance) / precision
        point += step
        if step * step * precision < 1e-3:
            break
    return point


@kernel
def match_sites(
    votes: Array, means: Array, variances: Array, rule: Rule, values: Array, noises: Array
) -> float:
    """Sets each site's mean and variance, so that with its cavity it has the exact two moments.

    Returns the sum of what each exact likelihood has over its site's, in logs, less log(votes!).
    """
    total = 0.0
    for answer in range(len(votes)):
        count, variance = votes[answer], max(variances[answer], SMALLEST_VARIANCE)
        mean = min(max(means[answer], -LARGEST_LOG_MEAN), LARGEST_LOG_MEAN)
        mode = _mode(count, mean, variance)
        rate = math.exp(mode)
        spread, slope = 1 / math.sqrt(rate + 1 / variance), count - (mode - mean) / variance
        mass = first = second = 0.0
        for node in range(len(rule.nodes)):
            step = spread * rule.nodes[node]
            change = slope * step - rate * math.expm1(step) - step * step / (2 * variance)
            weight = math.exp(rule.log_weights[node] + change)
            mass, first, second = mass + weight, first + weight * step, second + weight * step**2
        shift = first / mass
        noise = 1 / max(1 / (second / mass - shift * shift) - 1 / variance, LEAST_PRECISION)
        gap = (mode + shift - mean) * (1 + noise / variance)
        values[answer], noises[answer] = mean + gap, noise
        total += count * mode - rate - (mode - mean) ** 2 / (2 * variance)
        total += math.log(mass * spread * math.sqrt(1 + noise / variance))
        total += gap * gap / (2 * (variance + noise))
    return total


def first_sites(votes: Array) -> tuple[Array, Array]:
    return np.log(votes + 0.5), 1 / (votes + 0.5)
