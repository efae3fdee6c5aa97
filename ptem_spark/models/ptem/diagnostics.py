"""What a statistician checks before trusting a fit."""

import math
from typing import Any

import numpy as np
from arviz_stats.base import array_stats

from ptem_spark.arrays import Array
from ptem_spark.models.ptem import em
from ptem_spark.models.ptem.assessment import VOTE_BINS
from ptem_spark.models.ptem.model import Fit
from ptem_spark.models.ptem.vote_model import LOG_DISPERSION, PAPER_TERMS
from ptem_spark.models.trend import MAX_TREND

FEWEST_DRAWS = 4
FEWEST_IN_BIN = 10
ESTIMATED_TERMS = [(place, term) for place, term in enumerate(PAPER_TERMS) if term != "skill"]


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _is_constant(draws: Array) -> bool:
    return bool(np.ptp(draws) <= 1e-12 * np.abs(draws).max())


def _precision(draws: Array) -> dict[str, float | None]:
    if len(draws) < FEWEST_DRAWS:
        return {"effective_sample_size": None, "monte_carlo_error": None}
    if _is_constant(draws):
        return {"effective_sample_size": float(len(draws)), "monte_carlo_error": 0.0}
    standard = (draws[None] - draws.mean()) / draws.std()
    return {
        "effective_sample_size": _finite(array_stats.ess(standard, method="mean")),
        "monte_carlo_error": _finite(array_stats.mcse(standard, method="mean") * draws.std()),
    }


def _parameters(last: em.Iteration) -> dict[str, Any]:
    draws = last.theta_draws.copy()
    draws[:, LOG_DISPERSION] *= math.exp(last.theta[LOG_DISPERSION])
    return {term: _precision(draws[:, place]) for place, term in ESTIMATED_TERMS}


def _mean_and_variance(vote_bins: Array, dispersion: float) -> list[dict[str, Any]]:
    """The paper's Figure 5."""
    rows = []
    for start, (answers, *sums) in enumerate(vote_bins):
        if answers >= FEWEST_IN_BIN:
            mean, mean_square, votes, votes_square = (total / answers for total in sums)
            rows.append(
                {
                    "expected_from": start,
                    "expected_to": start + 1 if start < VOTE_BINS else None,
                    "answers": int(answers),
                    "expected_mean": mean,
                    "observed_mean": votes,
                    "expected_variance": mean + mean_square / dispersion + mean_square - mean**2,
                    "observed_variance": (votes_square - votes**2) * answers / (answers - 1),
                }
            )
    return rows


def _chains(fit: Fit) -> dict[str, Any] | None:
    if len(fit.chains) == 1:
        return None
    errors = np.sqrt(np.diag(fit.chosen.last.covariance))
    spread = np.ptp([chain.last.theta for chain in fit.chains], axis=0)
    return {
        "count": len(fit.chains),
        "published": [chain.stage for chain in fit.chains].index(fit.chosen.stage),
        "converged": [chain.last.converged for chain in fit.chains],
        "eaic": [chain.assessment.eaic for chain in fit.chains],
        "topic_nmi": float(np.mean(fit.agreements)),
        "topic_nmi_by_pair": fit.agreements,
        "range_in_std_errors": {term: spread[at] / errors[at] for at, term in ESTIMATED_TERMS},
    }


def diagnostics(fit: Fit) -> dict[str, Any]:
    last = fit.chosen.last
    return {
        "convergence": {
            "remaining_step": last.remaining_step,
            "remaining_step_limit": em.MAX_STEP,
            "trend": _finite(last.trend),
            "trend_limit": MAX_TREND,
            "adjusted_converged": all(pooled.converged for _, pooled in fit.adjusted.values()),
            "draws": last.draws,
            "measured_draws": len(last.log_joints),
        },
        "log_joint": {
            "mean": float(last.log_joints.mean()),
            **_precision(last.log_joints),
            "trace": last.log_joints.tolist(),
        },
        "parameters": _parameters(last),
        "mean_variance": _mean_and_variance(
            fit.chosen.assessment.vote_bins, math.exp(last.theta[LOG_DISPERSION])
        ),
        "chains": _chains(fit),
    }
