"""The vote models' estimates, with 95% intervals."""

import math
from dataclasses import dataclass

import numpy as np

from ptem_spark.models.ptem.em import Iteration
from ptem_spark.models.ptem.newton import MAX_DISPERSION
from ptem_spark.models.ptem.quadrature import PAPER_TERMS
from ptem_spark.models.votes.estimation import QUANTILE

ORDER = ("intercept", "expertise", "popularity", "dispersion")


@dataclass(frozen=True)
class Coefficient:
    model: str
    term: str
    estimate: float
    std_error: float
    ci_low: float
    ci_high: float


def _dispersion(log_estimate: float, log_error: float, quantile: float) -> tuple[float, ...]:
    estimate = math.exp(log_estimate)
    if log_error < 1:
        reach = math.exp(quantile * log_error)
        return estimate, estimate * log_error, estimate / reach, estimate * reach
    # The votes are close to Poisson, so only a lower bound exists. In 1/ξ the log likelihood is
    # a parabola if its top is inside the range, and a line if it is at zero.
    reach = max(1 + quantile * log_error, (quantile * log_error) ** 2 / 2)
    return estimate, estimate * log_error, estimate / reach, max(MAX_DISPERSION, estimate)


def paper_coefficients(last: Iteration) -> list[Coefficient]:
    """A term that was held fixed, and so has no error, gets no row."""
    rows, errors = {}, np.sqrt(np.diag(last.covariance))
    for term, estimate, error in zip(PAPER_TERMS, last.theta, errors, strict=True):
        low, high = estimate - QUANTILE * error, estimate + QUANTILE * error
        values: tuple[float, ...] = (
            estimate,
            error,
            max(low, 0.0) if term == "expertise" else low,
            high,
        )
        if term == "dispersion":
            values = _dispersion(estimate, error, QUANTILE)
        if error > 0:
            rows[term] = Coefficient("paper", term, *map(float, values))
    return [rows[term] for term in ORDER if term in rows]
