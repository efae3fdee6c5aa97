"""The M-step: Newton's method on the observed information, which has EM's fixed point."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ptem_spark.arrays import Array, Arrays
from ptem_spark.models.ptem.vote_model import EXPERTISE, LOG_DISPERSION, SKILL

MAX_DISPERSION = 1e4
"""Votes with no overdispersion end here, where the model is Poisson for all purposes."""
MIN_DISPERSION = 1e-3
LONGEST_STEPS = {EXPERTISE: 0.5, SKILL: 0.5, LOG_DISPERSION: 1.5}
SADDLE_ESCAPE = 0.5
TOLERANCE = 0.02
MAX_EVALUATIONS = 100
QUADRATURE_SLACK = 0.01


class Update(NamedTuple):
    theta: Array
    """θ after the step."""
    covariance: Array
    remaining: float
    """The step's largest component, in standard errors."""


def _eigen(information: Array) -> tuple[Array, Array]:
    """Eigenvalues and directions, scaled so that no parameter's unit matters."""
    scale = 1 / np.sqrt(np.maximum(np.abs(np.diag(information)), 1e-8))
    values, vectors = np.linalg.eigh(information * np.outer(scale, scale))
    # A coefficient that the data cannot tell keeps its value and gets a vast standard error.
    return np.where(np.abs(values) < 1e-8, 1e-8, values), vectors * scale[:, None]


def _within_bounds(theta: Array) -> Array:
    # The likelihood is even in both scales, so they are kept positive.
    theta[[EXPERTISE, SKILL]] = np.abs(theta[[EXPERTISE, SKILL]])
    theta[LOG_DISPERSION] = np.clip(
        theta[LOG_DISPERSION], *np.log([MIN_DISPERSION, MAX_DISPERSION])
    )
    return theta


def update(theta: Array, gradient: Array, information: Array, has_skill: bool) -> Update:
    estimated = np.ones(len(theta), bool)
    estimated[SKILL] = has_skill
    values, directions = _eigen(information[np.ix_(estimated, estimated)])
    covariance = np.zeros_like(information)
    covariance[np.ix_(estimated, estimated)] = directions / np.abs(values) @ directions.T

    at_poisson = theta[LOG_DISPERSION] >= math.log(MAX_DISPERSION) and gradient[LOG_DISPERSION] > 0
    free = estimated.copy()
    free[LOG_DISPERSION] = not at_poisson
    values, directions = _eigen(information[np.ix_(free, free)])
    deviations = 1 / np.sqrt(np.abs(values))
    moves = gradient[free] @ directions * deviations
    # The gradient vanishes at a scale of zero even where that is a saddle, so push off from one.
    at_saddle = (values < 0) & (np.abs(moves) < SADDLE_ESCAPE)
    moves[at_saddle] = np.copysign(SADDLE_ESCAPE, moves[at_saddle])
    step = np.zeros(len(theta))
    step[free] = directions @ (moves * deviations)

    remaining = float(np.max(np.abs(step[free]) / np.sqrt(np.diag(covariance)[free])))
    excess = max(1.0, *(abs(step[at]) / longest for at, longest in LONGEST_STEPS.items()))
    return Update(_within_bounds(theta + step / excess), covariance, remaining)


def maximize(evaluate: Callable[..., Arrays], theta: Array, has_skill: bool) -> Update:
    """The maximum of a log likelihood whose terms `evaluate(theta=...)` gives, as `vote_terms` does."""
    best, accepted = -math.inf, theta
    result = Update(theta, np.zeros((len(theta), len(theta))), math.inf)
    for _ in range(MAX_EVALUATIONS):
        terms = evaluate(theta=theta)
        proposal = update(theta, terms["gradient"], -terms["hessian"], has_skill)
        # Near the top, quadrature error can outweigh a step's gain, but not its shorter successor.
        closing_in = proposal.remaining < min(result.remaining / 2, 1.0)
        if terms["log_likelihood"] > best - QUADRATURE_SLACK or closing_in:
            best, accepted, result = float(terms["log_likelihood"]), theta, proposal
            if result.remaining < TOLERANCE:
                break
            theta = result.theta
        else:
            theta = (theta + accepted) / 2
    return result
