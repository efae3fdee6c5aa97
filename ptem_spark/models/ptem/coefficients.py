"""The vote models' estimates, with 95% intervals."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from ptem_spark.common.arrays import Array
from ptem_spark.models.ptem.adjusted import Adjusted
from ptem_spark.models.ptem.em import Iteration
from ptem_spark.models.ptem.newton import MAX_DISPERSION
from ptem_spark.models.ptem.vote_model import PAPER_TERMS, adjusted_terms

LEADING_TERMS = ("intercept", "expertise", "popularity", "dispersion", "skill", "activity")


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


def _rows(
    model: str, terms: tuple[str, ...], theta: Array, covariance: Array, freedom: Array
) -> list[Coefficient]:
    """A term that was held fixed, and so has no error, gets no row."""
    errors, quantiles = np.sqrt(np.diag(covariance)), special.stdtrit(freedom, 0.975)
    rows = {}
    for term, estimate, error, quantile in zip(terms, theta, errors, quantiles, strict=True):
        low = estimate - quantile * error
        values: tuple[float, ...] = (estimate, error, low, estimate + quantile * error)
        if term == "dispersion":
            values = _dispersion(estimate, error, quantile)
        elif term in ("expertise", "skill"):
            values = (estimate, error, max(low, 0.0), values[3])
        if error > 0:
            rows[term] = Coefficient(model, term, *map(float, values))
    return [rows.pop(term) for term in LEADING_TERMS if term in rows] + list(rows.values())


def coefficients(last: Iteration, models: dict[str, Adjusted]) -> list[Coefficient]:
    rows = _rows(
        "paper", PAPER_TERMS, last.theta, last.covariance, np.full(len(last.theta), np.inf)
    )
    for model, (design, pooled) in models.items():
        terms = adjusted_terms(len(design.period_starts) + 1)
        rows += _rows(model, terms, pooled.theta, pooled.covariance, pooled.degrees_of_freedom)
    return rows
