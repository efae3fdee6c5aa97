"""The likelihood of a shard's votes given its topics, with expertise integrated out.

    log mean = features · coefficients + skill scale · s[user] + expertise scale · x[user, topic]

The paper's model is the case with no s. Adaptive Gauss-Hermite quadrature gives the expected
complete-data score and Hessian (the derivatives of Q) and the score's variance, which Louis'
identity turns into the observed information. No draw of expertise is needed.

Parameters are ordered: the coefficients, expertise scale, skill scale, log dispersion.
"""

import math
from typing import NamedTuple

import numpy as np

from ptem_spark.common.arrays import Array
from ptem_spark.kernels.compiling import helper, kernel, summing_helper
from ptem_spark.models.ptem.cells import (
    NEWTON_LIMIT,
    Cells,
    bounded_exp,
    find_mode,
    group_by_topic,
    newton_within,
)

MODE_TOLERANCE = 1e-3


class Regression(NamedTuple):
    votes: Array
    rates: Array
    """exp(features · coefficients) / ξ. It and the votes are (A,)."""
    columns: Array
    """The features are sparse: each answer has a few `values`, at these parameters. (A, features)"""
    values: Array
    expertise_scale: float
    skill_scale: float
    dispersion: float


class Rule(NamedTuple):
    """Nodes for a standard normal variable, and log weights that include its density's removal."""

    nodes: Array
    log_weights: Array


def gauss_hermite(count: int) -> Rule:
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return Rule(nodes, np.log(weights / weights.sum()) + nodes**2 / 2)


class Grid(NamedTuple):
    """One user's integral. A cell's nodes are all pairs of a skill node and an expertise node."""

    modes: Array
    curvatures: Array
    skills: Array
    """s at each of a cell's nodes."""
    skill_weights: Array
    expertise: Array
    """x, by topic and node."""
    factors: Array
    log_sums: Array
    """Σ log(1 + mean / ξ) over the cell's answers, by topic and node."""
    weights: Array
    """The posterior of a node given its skill node, by topic and node."""


class Scores(NamedTuple):
    """Complete-data scores by parameter, while one user is summed."""

    by_node: Array
    by_skill: Array
    node_weights: Array
    slopes: Array
    active: Array


class Moments(NamedTuple):
    """Running sums of the posterior moments of `skill_loading · s + expertise_loading · x`."""

    skill_loading: float
    expertise_loading: float
    means: Array
    squares: Array
    skills: Array
    """The first two moments of s."""


@helper
def _is_empty(cells: Cells, topic: int) -> bool:
    return bool(cells.starts[topic] == cells.starts[topic + 1])


@helper
def _find_joint_mode(cells: Cells, model: Regression, grid: Grid) -> tuple[float, float]:
    """The user's likeliest skill and its deviation. Leaves each cell's mode in the grid."""
    skill, low, high, precision = 0.0, -math.inf, math.inf, 1.0
    for topic in range(len(grid.modes)):
        grid.modes[topic] = 0.0
    for _ in range(NEWTON_LIMIT):
        gradient, precision = -skill, 1.0
        for topic in range(len(grid.modes)):
            if not _is_empty(cells, topic):
                grid.modes[topic], slope, curvature = find_mode(
                    cells,
                    topic,
                    model.skill_scale * skill,
                    model.expertise_scale,
                    model.dispersion,
                    grid.modes[topic],
                    MODE_TOLERANCE,
                )
                grid.curvatures[topic] = curvature
                gradient += model.skill_scale * slope
                shielding = 1 + model.expertise_scale**2 * curvature
                precision += model.skill_scale**2 * curvature / shielding
        if gradient * gradient < MODE_TOLERANCE**2 * precision:
            break
        skill, low, high = newton_within(skill, gradient, precision, low, high, model.skill_scale)
    return skill, 1 / math.sqrt(precision)


@helper
def _normalize(log_weights: Array) -> float:
    """Turns log weights into probabilities in place, and returns the log of their sum."""
    top, total = -math.inf, 0.0
    for node in range(len(log_weights)):
        top = max(top, log_weights[node])
    for node in range(len(log_weights)):
        log_weights[node] = math.exp(log_weights[node] - top)
        total += log_weights[node]
    for node in range(len(log_weights)):
        log_weights[node] /= total
    return top + math.log(total)


@helper
def _weigh_nodes(cells: Cells, model: Regression, outer: Rule, inner: Rule, grid: Grid) -> float:
    """Places and weighs the user's nodes. Returns the log likelihood, less its constant terms."""
    mode, deviation = _find_joint_mode(cells, model, grid)
    width = len(inner.nodes)
    for i in range(len(outer.nodes)):
        skill = mode + deviation * outer.nodes[i]
        grid.skill_weights[i] = outer.log_weights[i] - skill * skill / 2 + math.log(deviation)
        for j in range(width):
            grid.skills[i * width + j] = skill
    for topic in range(len(grid.modes)):
        if _is_empty(cells, topic):
            continue
        precision = 1 + model.expertise_scale**2 * grid.curvatures[topic]
        shift = -model.expertise_scale * model.skill_scale * grid.curvatures[topic] / precision
        spread = 1 / math.sqrt(precision)
        log_spread = math.log(spread)
        for i in range(len(outer.nodes)):
            skill = grid.skills[i * width]
            for j in range(width):
                node = i * width + j
                expertise = grid.modes[topic] + shift * (skill - mode) + spread * inner.nodes[j]
                log_factor = model.skill_scale * skill + model.expertise_scale * expertise
                factor, log_sum = bounded_exp(log_factor), 0.0
                value = inner.log_weights[j] - expertise * expertise / 2 + log_spread
                for place in range(cells.starts[topic], cells.starts[topic + 1]):
                    term = math.log(1 + cells.rates[place] * factor)
                    log_sum += term
                    value += cells.votes[place] * (log_factor - term)
                grid.expertise[topic, node] = expertise
                grid.factors[topic, node] = factor
                grid.log_sums[topic, node] = log_sum
                grid.weights[topic, node] = value - model.dispersion * log_sum
            grid.skill_weights[i] += _normalize(grid.weights[topic, i * width : (i + 1) * width])
    return _normalize(grid.skill_weights)


@summing_helper
def _add_answer(
    cells: Cells,
    place: int,
    topic: int,
    model: Regression,
    grid: Grid,
    scores: Scores,
    hessian: Array,
) -> None:
    """Adds the answer's share of Q's Hessian, and leaves its slope in log mean at each node."""
    votes, rate, dispersion = cells.votes[place], cells.rates[place], model.dispersion
    expertise, factors = grid.expertise[topic], grid.factors[topic]
    skills, weights, slopes = grid.skills, scores.node_weights, scores.slopes
    # Expectations of h, the second derivative in log mean, and c, the mixed one with log ξ.
    h = hx = hs = hxx = hxs = hss = c = cx = cs = 0.0
    for node in range(len(weights)):
        x, s = expertise[node], skills[node]
        rest = 1 / (1 + rate * factors[node])
        pull = (votes + dispersion) * (1 - rest)
        slopes[node] = votes - pull
        second = -pull * rest * weights[node]
        mixed = -dispersion * (1 - rest) * weights[node] - second
        h, hx, hs = h + second, hx + second * x, hs + second * s
        hxx, hxs, hss = hxx + second * x * x, hxs + second * x * s, hss + second * s * s
        c, cx, cs = c + mixed, cx + mixed * x, cs + mixed * s
    at_x, at_s, at_xi = len(hessian) - 3, len(hessian) - 2, len(hessian) - 1
    answer = cells.answers[place]
    for feature in range(model.columns.shape[1]):
        column, value = model.columns[answer, feature], model.values[answer, feature]
        for other in range(feature + 1):
            hessian[column, model.columns[answer, other]] += h * value * model.values[answer, other]
        hessian[at_x, column] += hx * value
        hessian[at_s, column] += hs * value
        hessian[at_xi, column] += c * value
    hessian[at_x, at_x] += hxx
    hessian[at_s, at_x] += hxs
    hessian[at_s, at_s] += hss
    hessian[at_xi, at_x] += cx
    hessian[at_xi, at_s] += cs
    hessian[at_xi, at_xi] -= h + 2 * c


@summing_helper
def _add_covariance(rows: Array, weights: Array, active: Array, covariance: Array) -> None:
    """Adds the weighted products of centred rows, for the active ones, to a lower triangle."""
    for row in range(len(active)):
        if active[row]:
            for column in range(row + 1):
                if active[column]:
                    total = 0.0
                    for node in range(len(weights)):
                        total += weights[node] * rows[row, node] * rows[column, node]
                    covariance[row, column] += total


@summing_helper
def _add_cell(
    cells: Cells, topic: int, model: Regression, grid: Grid, scores: Scores, hessian: Array
) -> None:
    """Adds the cell's share of Q's Hessian and of the score's variance given skill."""
    parameters, nodes = scores.by_node.shape
    at_x, at_s, at_xi = parameters - 3, parameters - 2, parameters - 1
    width = nodes // len(grid.skill_weights)
    by_node, active = scores.by_node, scores.active
    for i in range(len(grid.skill_weights)):
        for node in range(i * width, (i + 1) * width):
            scores.node_weights[node] = grid.weights[topic, node] * grid.skill_weights[i]
    for parameter in range(parameters):
        active[parameter] = parameter >= at_x
    for node in range(nodes):
        by_node[at_xi, node] = 0.0
    for place in range(cells.starts[topic], cells.starts[topic + 1]):
        _add_answer(cells, place, topic, model, grid, scores, hessian)
        answer = cells.answers[place]
        for feature in range(model.columns.shape[1]):
            column, value = model.columns[answer, feature], model.values[answer, feature]
            for node in range(nodes):
                earlier = by_node[column, node] if active[column] else 0.0
                by_node[column, node] = earlier + value * scores.slopes[node]
            active[column] = True
        for node in range(nodes):
            by_node[at_xi, node] += scores.slopes[node]
    expected_log_sum = 0.0
    for node in range(nodes):
        slope, log_sum = by_node[at_xi, node], grid.log_sums[topic, node]
        by_node[at_x, node] = slope * grid.expertise[topic, node]
        by_node[at_s, node] = slope * grid.skills[node]
        by_node[at_xi, node] = -model.dispersion * log_sum - slope
        expected_log_sum += scores.node_weights[node] * log_sum
    hessian[at_xi, at_xi] -= model.dispersion * expected_log_sum
    for parameter in range(parameters):
        if active[parameter]:
            for i in range(len(grid.skill_weights)):
                mean = 0.0
                for node in range(i * width, (i + 1) * width):
                    mean += grid.weights[topic, node] * by_node[parameter, node]
                for node in range(i * width, (i + 1) * width):
                    by_node[parameter, node] -= mean
                scores.by_skill[parameter, i] += mean
    _add_covariance(by_node, scores.node_weights, active, hessian)


@helper
def _add_user(
    cells: Cells, model: Regression, grid: Grid, scores: Scores, gradient: Array, hessian: Array
) -> None:
    by_skill = scores.by_skill
    for parameter in range(len(gradient)):
        for i in range(len(grid.skill_weights)):
            by_skill[parameter, i] = 0.0
    for topic in range(len(grid.modes)):
        if not _is_empty(cells, topic):
            _add_cell(cells, topic, model, grid, scores, hessian)
    for parameter in range(len(gradient)):
        mean = 0.0
        for i in range(len(grid.skill_weights)):
            mean += grid.skill_weights[i] * by_skill[parameter, i]
        for i in range(len(grid.skill_weights)):
            by_skill[parameter, i] -= mean
        gradient[parameter] += mean
        scores.active[parameter] = True
    _add_covariance(by_skill, grid.skill_weights, scores.active, hessian)


@helper
def _add_moments(cells: Cells, grid: Grid, moments: Moments, user: int) -> None:
    width = len(grid.skills) // len(grid.skill_weights)
    skill_mean = skill_square = 0.0
    for i in range(len(grid.skill_weights)):
        skill_mean += grid.skill_weights[i] * grid.skills[i * width]
        skill_square += grid.skill_weights[i] * grid.skills[i * width] ** 2
    moments.skills[user, 0] += skill_mean
    moments.skills[user, 1] += skill_square
    for topic in range(len(grid.modes)):
        if _is_empty(cells, topic):
            mean = moments.skill_loading * skill_mean
            square = moments.skill_loading**2 * skill_square + moments.expertise_loading**2
        else:
            mean = square = 0.0
            for i in range(len(grid.skill_weights)):
                for node in range(i * width, (i + 1) * width):
                    value = moments.skill_loading * grid.skills[node]
                    value += moments.expertise_loading * grid.expertise[topic, node]
                    weight = grid.skill_weights[i] * grid.weights[topic, node]
                    mean, square = mean + weight * value, square + weight * value * value
        moments.means[user, topic] += mean
        moments.squares[user, topic] += square


@kernel
def integrate_votes(
    user_starts: Array,
    topics: Array,
    model: Regression,
    outer: Rule,
    inner: Rule,
    cells: Cells,
    moments: Moments,
    gradient: Array,
    hessian: Array,
) -> float:
    """Returns the log likelihood, and adds its gradient and the lower triangle of its Hessian.

    All three leave out the terms that involve neither expertise nor skill. An answer's
    `columns` must rise. `moments` is added to when it has a row for each user.
    """
    topic_count, parameters = len(cells.starts) - 2, len(gradient)
    skill_nodes = len(outer.nodes)
    nodes = skill_nodes * len(inner.nodes)
    grid = Grid(
        modes=np.empty(topic_count, np.float64),
        curvatures=np.empty(topic_count, np.float64),
        skills=np.empty(nodes, np.float64),
        skill_weights=np.empty(skill_nodes, np.float64),
        expertise=np.empty((topic_count, nodes), np.float64),
        factors=np.empty((topic_count, nodes), np.float64),
        log_sums=np.empty((topic_count, nodes), np.float64),
        weights=np.empty((topic_count, nodes), np.float64),
    )
    scores = Scores(
        by_node=np.empty((parameters, nodes), np.float64),
        by_skill=np.empty((parameters, skill_nodes), np.float64),
        node_weights=np.empty(nodes, np.float64),
        slopes=np.empty(nodes, np.float64),
        active=np.empty(parameters, np.bool_),
    )
    log_likelihood = 0.0
    for user in range(len(user_starts) - 1):
        first, last = user_starts[user], user_starts[user + 1]
        group_by_topic(cells, first, last, topics, model.votes, model.rates)
        log_likelihood += _weigh_nodes(cells, model, outer, inner, grid)
        _add_user(cells, model, grid, scores, gradient, hessian)
        if len(moments.skills):
            _add_moments(cells, grid, moments, user)
    return log_likelihood
