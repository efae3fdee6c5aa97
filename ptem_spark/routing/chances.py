"""Turns a candidate's share of a question's scores into the chance that they answer it."""

import numpy as np
from scipy import special

from ptem_spark.common.arrays import Array
from ptem_spark.results.manifest import Calibration

PRIOR_SD, NEWTON_STEPS = 0.5, 25
SMALLEST_SHARE = 1e-12


def _log_odds(shares: Array) -> Array:
    return np.asarray(special.logit(np.clip(shares, SMALLEST_SHARE, 1 - 1e-3)))


def chances_of(shares: Array, calibration: Calibration) -> Array:
    odds = calibration.level + calibration.slope * _log_odds(shares)
    return np.asarray(calibration.reach * special.expit(odds))


def calibrate(shares: Array, answered: Array, reached: int, asked: int) -> Calibration:
    """From suggestions for questions that some candidate answered, which `reached` of `asked` were."""
    default, terms = Calibration(), np.column_stack([np.ones(len(shares)), _log_odds(shares)])
    prior = np.array([default.level, default.slope])
    found = prior.copy()
    for _ in range(NEWTON_STEPS):
        chances = special.expit(np.einsum("nt,t->n", terms, found))
        gradient = np.einsum("nt,n->t", terms, answered - chances) + (prior - found) / PRIOR_SD**2
        information = np.einsum("nt,n,nu->tu", terms, chances * (1 - chances), terms)
        step = np.linalg.solve(information + np.eye(2) / PRIOR_SD**2, gradient)
        found += step / max(1, np.abs(step).max())
    # A slope above zero keeps the order of the scores.
    level, slope = round(found[0], 4), round(max(found[1], 0.05), 4)
    reach = round((reached + 2 * default.reach) / (asked + 2), 4)
    return Calibration(level=level, slope=slope, reach=reach)
