"""A cell is one user's answers on one topic. Its expertise has the log-concave density 3.8."""

import math
from typing import NamedTuple

import numpy as np

from ptem_spark.common.arrays import Array
from ptem_spark.kernels.compiling import helper
from ptem_spark.kernels.randomness import uniform

MAX_LOG_MEAN = 100.0
MAX_LOG_STEP = 2.0
NEWTON_LIMIT = 200


class Cells(NamedTuple):
    """One user's answers, grouped by topic."""

    starts: Array
    """(K + 2,). Topic k has the places from starts[k] up to starts[k + 1]."""
    answers: Array
    votes: Array
    rates: Array
    """An answer's mean votes at zero expertise, divided by the dispersion ξ."""


@helper
def bounded_exp(log_mean: float) -> float:
    return math.exp(min(max(log_mean, -MAX_LOG_MEAN), MAX_LOG_MEAN))


def empty_cells(most_answers: int, topics: int) -> Cells:
    return Cells(
        np.zeros(topics + 2, np.int64),
        np.empty(most_answers, np.int64),
        np.empty(most_answers),
        np.empty(most_answers),
    )


@helper
def group_by_topic(
    cells: Cells, first: int, last: int, topics: Array, votes: Array, rates: Array
) -> None:
    """Fills `cells` from the answers `first` up to `last`, leaving out those with no topic."""
    starts = cells.starts
    for place in range(len(starts)):
        starts[place] = 0
    for answer in range(first, last):
        if topics[answer] >= 0:
            starts[topics[answer] + 2] += 1
    for place in range(2, len(starts)):
        starts[place] += starts[place - 1]
    for answer in range(first, last):
        if topics[answer] >= 0:
            place = starts[topics[answer] + 1]
            starts[topics[answer] + 1] += 1
            cells.answers[place] = answer
            cells.votes[place] = votes[answer]
            cells.rates[place] = rates[answer]


@helper
def log_likelihood(votes: float, odds: float, log_factor: float, dispersion: float) -> float:
    """The part of equation 3.1 that moves when the mean is multiplied by exp(`log_factor`).

    `odds` is the mean after that, divided by the dispersion.
    """
    return votes * log_factor - (votes + dispersion) * math.log(1 + odds)


@helper
def slope_and_curvature(
    cells: Cells, topic: int, log_factor: float, dispersion: float
) -> tuple[float, float]:
    """The first and the negated second derivative of a cell's log likelihood in its log mean."""
    factor, slope, curvature = bounded_exp(log_factor), 0.0, 0.0
    for place in range(cells.starts[topic], cells.starts[topic + 1]):
        rest = 1 / (1 + cells.rates[place] * factor)
        pull = (cells.votes[place] + dispersion) * (1 - rest)
        slope += cells.votes[place] - pull
        curvature += pull * rest
    return slope, curvature


@helper
def newton_within(
    point: float, slope: float, curvature: float, low: float, high: float, scale: float
) -> tuple[float, float, float]:
    """The next point toward the mode of a concave function, and the mode's new bracket."""
    low, high = (point, high) if slope > 0 else (low, point)
    step = slope / curvature
    if abs(step * scale) > MAX_LOG_STEP:
        step = math.copysign(MAX_LOG_STEP / scale, step)
    target = point + step
    return (target if low < target < high or step == 0 else (low + high) / 2), low, high


@helper
def find_mode(
    cells: Cells, topic: int, scale: float, dispersion: float, tolerance: float
) -> tuple[float, float]:
    """The mode of x, within `tolerance` deviations, and the likelihood's curvature there."""
    point, low, high, curvature = 0.0, -math.inf, math.inf, 0.0
    for _ in range(NEWTON_LIMIT):
        slope, curvature = slope_and_curvature(cells, topic, scale * point, dispersion)
        gradient, precision = scale * slope - point, 1 + scale * scale * curvature
        if gradient * gradient < tolerance * tolerance * precision:
            return point + gradient / precision, curvature
        point, low, high = newton_within(point, gradient, precision, low, high, scale)
    return point, curvature


@helper
def _log_density(
    cells: Cells, topic: int, expertise: float, scale: float, dispersion: float
) -> tuple[float, float]:
    """The log of density 3.8, up to a constant, and its slope."""
    factor, value, slope = bounded_exp(scale * expertise), 0.0, 0.0
    for place in range(cells.starts[topic], cells.starts[topic + 1]):
        votes, odds = cells.votes[place], cells.rates[place] * factor
        value += log_likelihood(votes, odds, scale * expertise, dispersion)
        slope += votes - (votes + dispersion) * odds / (1 + odds)
    return value - expertise * expertise / 2, scale * slope - expertise


@helper
def draw_expertise(
    cells: Cells, topic: int, scale: float, dispersion: float, stream: Array
) -> float:
    """An exact draw from density 3.8, by rejection under a tangent on each side of the mode."""
    mode, curvature = find_mode(cells, topic, scale, dispersion, 0.5)
    reach = 1 / math.sqrt(1 + scale * scale * curvature)
    while True:
        left, rise = _log_density(cells, topic, mode - reach, scale, dispersion)
        right, fall = _log_density(cells, topic, mode + reach, scale, dispersion)
        if not (rise <= 0 or fall >= 0):
            break
        reach *= 2
    # The tangents meet at (peak, top). The areas under them are as 1 / rise to 1 / -fall.
    peak = mode + (right - left - reach * (rise + fall)) / (rise - fall)
    top = left + rise * (peak - mode + reach)
    while True:
        drop = math.log(uniform(stream))
        proposal = peak + drop / (rise if uniform(stream) * (rise - fall) < -fall else fall)
        value, _ = _log_density(cells, topic, proposal, scale, dispersion)
        if not math.log(uniform(stream)) > value - top - drop:
            return proposal
