"""What a statistician checks before trusting a fit."""

import math

import numpy as np
from arviz_stats.base import array_stats

from ptem_spark.common.arrays import Array
from ptem_spark.models.base import Fit
from ptem_spark.models.ptem import em
from ptem_spark.models.ptem.assessment import VOTE_BINS, PtemAssessment
from ptem_spark.models.ptem.quadrature import LOG_DISPERSION, PAPER_TERMS
from ptem_spark.models.summary import Diagnostics, LogJoint, Precision, VoteBin
from ptem_spark.models.votes.analysis import Analysis
from ptem_spark.models.votes.estimation import MAX_CHANGE

FEWEST_DRAWS = 4
FEWEST_IN_BIN = 10
ESTIMATED_TERMS = list(enumerate(PAPER_TERMS))


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _is_constant(draws: Array) -> bool:
    return bool(np.ptp(draws) <= 1e-12 * np.abs(draws).max())


def _precision(draws: Array) -> Precision:
    if len(draws) < FEWEST_DRAWS:
        return Precision(effective_sample_size=None, monte_carlo_error=None)
    if _is_constant(draws):
        return Precision(effective_sample_size=float(len(draws)), monte_carlo_error=0.0)
    standard = (draws[None] - draws.mean()) / draws.std()
    return Precision(
        effective_sample_size=_finite(array_stats.ess(standard, method="mean")),
        monte_carlo_error=_finite(array_stats.mcse(standard, method="mean") * draws.std()),
    )


def _parameters(last: em.Iteration) -> dict[str, Precision]:
    draws = last.theta_draws.copy()
    draws[:, LOG_DISPERSION] *= math.exp(last.theta[LOG_DISPERSION])
    return {term: _precision(draws[:, place]) for place, term in ESTIMATED_TERMS}


def _mean_and_variance(vote_bins: Array, dispersion: float) -> list[VoteBin]:
    """The paper's Figure 5."""
    rows = []
    for start, (answers, *sums) in enumerate(vote_bins):
        if answers >= FEWEST_IN_BIN:
            mean, mean_square, votes, votes_square = (total / answers for total in sums)
            rows.append(
                VoteBin(
                    expected_from=start,
                    expected_to=start + 1 if start < VOTE_BINS else None,
                    answers=int(answers),
                    expected_mean=mean,
                    observed_mean=votes,
                    expected_variance=mean + mean_square / dispersion + mean_square - mean**2,
                    observed_variance=(votes_square - votes**2) * answers / (answers - 1),
                )
            )
    return rows


def diagnostics(fit: Fit[em.Iteration, PtemAssessment], votes: Analysis) -> Diagnostics:
    last, log_joints = fit.chosen.last, fit.chosen.last.log_joints
    errors = np.sqrt(np.diag(last.covariance))
    spread = np.ptp([chain.last.theta for chain in fit.chains], axis=0)
    dispersion = math.exp(last.theta[LOG_DISPERSION])
    terms = ESTIMATED_TERMS if errors.any() else []
    return Diagnostics(
        convergence=last.convergence(
            remaining_step=last.remaining_step if terms else None,
            remaining_step_limit=em.step_limit(fit.chosen.problem.corpus.answers),
            adjusted_converged=votes.converged,
            adjusted_change=votes.change,
            adjusted_change_limit=MAX_CHANGE,
            draws=last.draws,
        ),
        log_joint=LogJoint(
            mean=log_joints.mean(), trace=log_joints.tolist(), **dict(_precision(log_joints))
        ),
        parameters=_parameters(last) if terms else {},
        vote_check=votes.check,
        mean_variance=_mean_and_variance(fit.chosen.assessment.vote_bins, dispersion),
        chains=fit.chains_entry(
            eaic=[chain.assessment.criterion for chain in fit.chains],
            range_in_std_errors={term: spread[at] / errors[at] for at, term in terms},
        ),
    )
