"""One iteration of the paper's Algorithm 2, and the test that ends it."""

import math
import time
from dataclasses import dataclass, field

import numpy as np

from ptem_spark.common.arrays import Array
from ptem_spark.models.base import NO_VALUES, Round, measured_draws
from ptem_spark.models.convergence import MAX_MOVED, detrended, moved_share
from ptem_spark.models.ptem import newton, steps
from ptem_spark.models.ptem.chain import ANSWERS_FOR_PRECISION, Chain
from ptem_spark.models.ptem.quadrature import EXPERTISE, INTERCEPT, PAPER_TERMS

MAX_STEP = 0.1
"""In standard errors."""
STEADY_STEP = 1.0
WANTED_ERROR, FEWEST_MEASUREMENTS = 0.03, 20


@dataclass(frozen=True, kw_only=True)
class Iteration(Round):
    theta: Array
    """In the order of PAPER_TERMS, with log ξ."""
    sampled_theta: Array = field(default_factory=NO_VALUES.copy)
    """The E-step's."""
    covariance: Array = field(default_factory=NO_VALUES.copy)
    remaining_step: float = math.inf
    """In standard errors: the M-step's largest move, or after half a step, the other half."""
    theta_draws: Array = field(default_factory=NO_VALUES.copy)
    """The M-step that each measured draw would give alone. Their mean is the M-step."""
    draws: int = 0
    """Of the E-step. A start has none."""
    trial_sweeps: int = 0
    """Of the trial that the chain continues."""

    @property
    def is_steady(self) -> bool:
        return self.moved <= MAX_MOVED and self.remaining_step < STEADY_STEP

    def measurements_needed(self) -> int:
        """On how many draws to compute Q, for a Monte Carlo error well below the test's limit."""
        errors = np.sqrt(np.diag(self.covariance))
        noise = (self.theta_draws.std(axis=0)[errors > 0] / errors[errors > 0]).max(initial=0)
        return max(FEWEST_MEASUREMENTS, math.ceil((noise / WANTED_ERROR) ** 2))


def step_limit(answers: int) -> float:
    return min(MAX_STEP * math.sqrt(max(answers / ANSWERS_FOR_PRECISION, 1)), STEADY_STEP)


def first_theta(chain: Chain) -> Array:
    """The estimate of θ if the current topics were the true ones."""
    totals = chain.engine.run(steps.vote_totals)
    theta = np.zeros(len(PAPER_TERMS))
    theta[INTERCEPT] = math.log((totals["votes"] + 0.5) / (totals["answers"] + 1))
    if not chain.problem.corpus.has_votes:
        return theta
    theta[EXPERTISE] = 0.5
    return newton.maximize(chain.vote_terms, theta).theta


def iterate(chain: Chain, last: Iteration, burn_in: int, draws: int) -> Iteration:
    """Samples at the last θ (the E-step), then updates it. The shards keep their running sums."""
    theta, full_length = last.theta, chain.problem.settings.draws
    # After a steady E-step of full length, the last θ is as good an estimate as the new one, and
    # their mean has less Monte Carlo error than either.
    averaging = last.is_steady and last.draws >= full_length
    measured = measured_draws(
        draws, min(last.measurements_needed() if last.draws else full_length, draws)
    )
    in_order = sorted(measured)
    full = max(int(len(measured) * chain.full_share), 1)
    visiting_all = {in_order[place] for place in measured_draws(len(measured), full)}
    terms, log_joints, seconds = [], [], 0.0
    word_probabilities = np.zeros(chain.word_topic.shape)
    chain.engine.run(steps.begin_draws)
    for draw in range(-burn_in, draws):
        visiting: steps.Visiting = "all"
        if chain.problem.settings.skip_settled:
            visiting = (
                "marking" if draw == -burn_in else "all" if draw in visiting_all else "unsettled"
            )
        started = time.perf_counter()
        chain.sweep(theta, steps.sweep if draw < 0 else steps.counted_sweep, visiting)
        seconds += (time.perf_counter() - started) * (draw in visiting_all)
        if draw in measured:
            chain.add_word_probabilities(word_probabilities)
            terms.append(chain.vote_terms(theta, is_counted=True))
            log_joints.append(chain.log_joint(terms[-1]))

    gradients = np.array([term["gradient"] for term in terms])
    # Louis' identity. Quadrature has taken out what expertise hides; this takes out the topics'.
    noise = detrended(gradients)
    missing = np.einsum("dp,dq->pq", noise, noise) / max(len(terms) - 2, 1)
    information = -np.mean([term["hessian"] for term in terms], axis=0) - missing
    update = newton.Update(theta, np.zeros_like(information), 0.0)
    if chain.problem.corpus.has_votes:
        update = newton.update(theta, gradients.mean(axis=0), information)
    limit = step_limit(chain.problem.corpus.answers)
    if update.escape is not None and update.remaining < limit:
        update = update._replace(theta=update.escape, remaining=newton.SADDLE_ESCAPE)
    elif averaging and limit <= update.remaining < STEADY_STEP:
        update = update._replace(theta=(theta + update.theta) / 2, remaining=update.remaining / 2)
    moved = moved_share(chain.engine.run(steps.end_draws, topic_count=chain.problem.topic_count))
    return Iteration(
        sweeps=last.sweeps + burn_in + draws,
        next_number=last.next_number + 1,
        trial_sweeps=last.trial_sweeps,
        theta=update.theta,
        sampled_theta=theta,
        covariance=update.covariance,
        remaining_step=update.remaining,
        moved=moved,
        log_joints=np.array(log_joints),
        theta_draws=update.theta + (gradients - gradients.mean(axis=0)) @ update.covariance,
        word_probabilities=word_probabilities / len(measured),
        draws=draws,
        sweep_seconds=seconds / len(visiting_all),
        converged=draws >= full_length and update.remaining < limit and moved <= MAX_MOVED,
        **chain.carried,
    )
