"""The M-step: Newton's method on the observed information, which has EM's fixed point."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.models.ptem.quadrature import EXPERTISE, LOG_DISPERSION

MAX_DISPERSION = 1e4
"""Votes with no overdispersion end here, where the model is Poisson for all purposes."""
MIN_DISPERSION = 1e-3
LONGEST_STEPS = {EXPERTISE: 0.5, LOG_DISPERSION: 1.5}
SADDLE_ESCAPE = 0.5
TOLERANCE = 0.02
MAX_EVALUATIONS = 100
QUADRATURE_SLACK = 0.01
ESCAPE_TRIES = 4


class Update(NamedTuple):
    theta: Array
    """θ after the step."""
    covariance: Array
    remaining: float
    """The step's largest component, in standard errors."""
    escape: Array | None = None
    """At a saddle, a θ to try instead. The gradient vanishes at a scale of zero even there."""


def scaled_eigen(information: Array) -> tuple[Array, Array]:
    """Eigenvalues and directions, scaled so that no parameter's unit matters."""
    scale = 1 / np.sqrt(np.maximum(np.abs(np.diag(information)), 1e-8))
    values, vectors = np.linalg.eigh(information * np.outer(scale, scale))
    # A coefficient that the data cannot tell keeps its value and gets a vast standard error.
    return np.where(np.abs(values) < 1e-8, 1e-8, values), vectors * scale[:, None]


def _moved(theta: Array, step: Array) -> Array:
    excess = max(1.0, *(abs(step[at]) / longest for at, longest in LONGEST_STEPS.items()))
    theta = theta + step / excess
    # The likelihood is even in β1, so it is kept positive.
    theta[EXPERTISE] = abs(theta[EXPERTISE])
    theta[LOG_DISPERSION] = np.clip(
        theta[LOG_DISPERSION], *np.log([MIN_DISPERSION, MAX_DISPERSION])
    )
    return theta


def update(theta: Array, gradient: Array, information: Array) -> Update:
    values, directions = scaled_eigen(information)
    covariance = directions / np.abs(values) @ directions.T

    at_poisson = theta[LOG_DISPERSION] >= math.log(MAX_DISPERSION) and gradient[LOG_DISPERSION] > 0
    free = np.ones(len(theta), bool)
    free[LOG_DISPERSION] = not at_poisson
    values, directions = scaled_eigen(information[np.ix_(free, free)])
    deviations = 1 / np.sqrt(np.abs(values))
    moves = gradient[free] @ directions * deviations

    def step_of(moves: Array) -> Array:
        step = np.zeros(len(theta))
        step[free] = directions @ (moves * deviations)
        return step

    remaining = np.max(np.abs(step_of(moves)[free]) / np.sqrt(np.diag(covariance)[free]))
    pushed = np.where(values < 0, np.copysign(SADDLE_ESCAPE, moves), moves)
    escape = _moved(theta, step_of(pushed)) if values.min() < 0 else None
    return Update(_moved(theta, step_of(moves)), covariance, float(remaining), escape)


def _way_up(
    evaluate: Callable[..., Arrays], theta: Array, escape: Array, level: float
) -> Array | None:
    """A better θ toward `escape`. There is none on a ridge."""
    for halvings in range(ESCAPE_TRIES):
        trial = theta + (escape - theta) / 2**halvings
        if evaluate(theta=trial)["log_likelihood"] > level + QUADRATURE_SLACK:
            return np.asarray(trial)
    return None


def maximize(evaluate: Callable[..., Arrays], theta: Array) -> Update:
    """The maximum of a log likelihood. `evaluate(theta=...)` gives what `vote_terms` does."""
    best, accepted = -math.inf, theta
    result = Update(theta, np.zeros((len(theta), len(theta))), math.inf)
    for _ in range(MAX_EVALUATIONS):
        terms = evaluate(theta=theta)
        proposal = update(theta, terms["gradient"], -terms["hessian"])
        # Near the top, quadrature error can outweigh a step's gain, but not its shorter successor.
        closing_in = proposal.remaining < min(result.remaining / 2, 1.0)
        if not (terms["log_likelihood"] > best - QUADRATURE_SLACK or closing_in):
            theta = (theta + accepted) / 2
            continue
        best, accepted, result = float(terms["log_likelihood"]), theta, proposal
        theta = result.theta
        if result.remaining < TOLERANCE:
            better = (
                None if result.escape is None else _way_up(evaluate, accepted, result.escape, best)
            )
            if better is None:
                break
            theta = better
    return result
