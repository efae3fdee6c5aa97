"""The likelihood of a shard's votes given its topics, with expertise integrated out.

    log mean = β0 + β2 · popularity + β1 · x[user, topic]

Adaptive Gauss-Hermite quadrature gives the expected complete-data score and Hessian (the
derivatives of Q) and the score's variance, which Louis' identity turns into the observed
information. No draw of expertise is needed. Parameters are in the order of PAPER_TERMS.
"""

import math
from typing import NamedTuple

import numpy as np

from ptem_spark.common.arrays import Array
from ptem_spark.kernels.compiling import helper, kernel, summing_helper
from ptem_spark.models.ptem.cells import Cells, bounded_exp, find_mode, group_by_topic

PAPER_TERMS = ("intercept", "popularity", "expertise", "dispersion")
INTERCEPT, POPULARITY, EXPERTISE, LOG_DISPERSION = range(4)
MODE_TOLERANCE = 1e-3


class Regression(NamedTuple):
    votes: Array
    popularity: Array
    rates: Array
    """The mean at zero expertise, divided by ξ. All three are (A,)."""
    scale: float
    """β1"""
    dispersion: float


class Rule(NamedTuple):
    """Nodes for a standard normal variable, and log weights that include its density's removal."""

    nodes: Array
    log_weights: Array


def gauss_hermite(count: int) -> Rule:
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return Rule(nodes, np.log(weights / weights.sum()) + nodes**2 / 2)


class Nodes(NamedTuple):
    """Of one cell's integral."""

    expertise: Array
    factors: Array
    log_sums: Array
    """Σ log(1 + mean / ξ) over the cell's answers."""
    weights: Array
    """The posterior."""
    scores: Array
    """Complete-data scores, by parameter and node."""


@helper
def _weigh_nodes(cells: Cells, topic: int, model: Regression, rule: Rule, nodes: Nodes) -> float:
    """Places and weighs them. Returns the cell's log likelihood, less its constant terms."""
    mode, curvature = find_mode(cells, topic, model.scale, model.dispersion, MODE_TOLERANCE)
    spread, top, total = 1 / math.sqrt(1 + model.scale**2 * curvature), -math.inf, 0.0
    for node in range(len(rule.nodes)):
        expertise = mode + spread * rule.nodes[node]
        factor, log_sum = bounded_exp(model.scale * expertise), 0.0
        value = rule.log_weights[node] - expertise * expertise / 2
        for place in range(cells.starts[topic], cells.starts[topic + 1]):
            term = math.log(1 + cells.rates[place] * factor)
            log_sum += term
            value += cells.votes[place] * (model.scale * expertise - term)
        nodes.expertise[node], nodes.factors[node], nodes.log_sums[node] = (
            expertise,
            factor,
            log_sum,
        )
        nodes.weights[node] = value - model.dispersion * log_sum
        top = max(top, nodes.weights[node])
    for node in range(len(rule.nodes)):
        nodes.weights[node] = math.exp(nodes.weights[node] - top)
        total += nodes.weights[node]
    for node in range(len(rule.nodes)):
        nodes.weights[node] /= total
    return top + math.log(total * spread)


@summing_helper
def _add_answer(cells: Cells, place: int, model: Regression, nodes: Nodes, hessian: Array) -> None:
    """Adds its share of Q's Hessian, and of the two coefficients' scores at each node."""
    votes, dispersion = cells.votes[place], model.dispersion
    popularity = model.popularity[cells.answers[place]]
    # Expectations of h, the second derivative in log mean, and c, the mixed one with log ξ.
    h = hx = hxx = c = cx = 0.0
    for node in range(len(nodes.weights)):
        x, rest = nodes.expertise[node], 1 / (1 + cells.rates[place] * nodes.factors[node])
        pull = (votes + dispersion) * (1 - rest)
        nodes.scores[INTERCEPT, node] += votes - pull
        nodes.scores[POPULARITY, node] += (votes - pull) * popularity
        second = -pull * rest * nodes.weights[node]
        mixed = -dispersion * (1 - rest) * nodes.weights[node] - second
        h, hx, hxx, c, cx = (
            h + second,
            hx + second * x,
            hxx + second * x * x,
            c + mixed,
            cx + mixed * x,
        )
    for row, by_mean in (
        (INTERCEPT, h),
        (POPULARITY, h * popularity),
        (EXPERTISE, hx),
        (LOG_DISPERSION, c),
    ):
        hessian[row, INTERCEPT] += by_mean
        hessian[row, POPULARITY] += by_mean * popularity
    hessian[EXPERTISE, EXPERTISE] += hxx
    hessian[LOG_DISPERSION, EXPERTISE] += cx
    hessian[LOG_DISPERSION, LOG_DISPERSION] -= h + 2 * c


@summing_helper
def _add_cell(
    cells: Cells, topic: int, model: Regression, nodes: Nodes, gradient: Array, hessian: Array
) -> None:
    """Adds its expected score, its share of Q's Hessian, and its score's variance."""
    scores, weights = nodes.scores, nodes.weights
    for node in range(len(weights)):
        scores[INTERCEPT, node] = scores[POPULARITY, node] = 0.0
    for place in range(cells.starts[topic], cells.starts[topic + 1]):
        _add_answer(cells, place, model, nodes, hessian)
    for node in range(len(weights)):
        by_logs = model.dispersion * nodes.log_sums[node]
        scores[EXPERTISE, node] = scores[INTERCEPT, node] * nodes.expertise[node]
        scores[LOG_DISPERSION, node] = -by_logs - scores[INTERCEPT, node]
        hessian[LOG_DISPERSION, LOG_DISPERSION] -= weights[node] * by_logs
    for row in range(len(gradient)):
        mean = 0.0
        for node in range(len(weights)):
            mean += weights[node] * scores[row, node]
        gradient[row] += mean
        for node in range(len(weights)):
            scores[row, node] -= mean
        for column in range(row + 1):
            for node in range(len(weights)):
                hessian[row, column] += weights[node] * scores[row, node] * scores[column, node]


@kernel
def integrate_votes(
    user_starts: Array,
    topics: Array,
    model: Regression,
    rule: Rule,
    cells: Cells,
    moments: Array,
    gradient: Array,
    hessian: Array,
) -> float:
    """Returns the log likelihood, and adds its gradient and the lower triangle of its Hessian.

    All three leave out the terms that do not involve expertise. If `moments` is (U, K, 2), it gets
    the posterior means of x and of x² - 1 in their place. Both are zero for a cell with no answers.
    """
    count, log_likelihood = len(rule.nodes), 0.0
    nodes = Nodes(
        np.empty(count), np.empty(count), np.empty(count), np.empty(count), np.empty((4, count))
    )
    for user in range(len(user_starts) - 1):
        first, last = user_starts[user], user_starts[user + 1]
        group_by_topic(cells, first, last, topics, model.votes, model.rates)
        for topic in range(len(cells.starts) - 2):
            if cells.starts[topic] == cells.starts[topic + 1]:
                continue
            log_likelihood += _weigh_nodes(cells, topic, model, rule, nodes)
            if not len(moments):
                _add_cell(cells, topic, model, nodes, gradient, hessian)
                continue
            for node in range(count):
                moments[user, topic, 0] += nodes.weights[node] * nodes.expertise[node]
                moments[user, topic, 1] += nodes.weights[node] * (nodes.expertise[node] ** 2 - 1)
    return log_likelihood
