"""One iteration of the paper's Algorithm 2, and the test that ends it."""

import math
import time
from dataclasses import dataclass

import numpy as np

from ptem_spark.arrays import Array
from ptem_spark.models.ptem import newton, steps
from ptem_spark.models.ptem.chain import Chain
from ptem_spark.models.ptem.vote_model import EXPERTISE, INTERCEPT, PAPER_TERMS
from ptem_spark.models.trend import MAX_TREND, detrended, trend_of

MAX_STEP = 0.1
STEADY_STEP = 1.0
WANTED_ERROR, FEWEST_MEASUREMENTS = 0.03, 20


@dataclass(frozen=True)
class Iteration:
    theta: Array
    covariance: Array
    remaining_step: float
    """In standard errors: the M-step's largest move, or after half a step, the other half."""
    trend: float
    """The log joint's change between the halves of the E-step, in deviations of its noise."""
    log_joints: Array
    theta_draws: Array
    """The M-step that each measured draw would give alone. Their mean is the M-step."""
    word_probabilities: Array
    draws: int
    sweep_seconds: float
    converged: bool

    @property
    def is_steady(self) -> bool:
        return self.trend < MAX_TREND and self.remaining_step < STEADY_STEP

    def measurements_needed(self) -> int:
        """On how many draws to compute Q, for a Monte Carlo error well below the test's limit."""
        errors = np.sqrt(np.diag(self.covariance))
        noise = (self.theta_draws.std(axis=0)[errors > 0] / errors[errors > 0]).max()
        return max(FEWEST_MEASUREMENTS, math.ceil((noise / WANTED_ERROR) ** 2))


def first_theta(chain: Chain) -> Array:
    """The estimate of θ if the current topics were the true ones."""
    totals = chain.engine.run(steps.vote_totals)
    theta = np.zeros(len(PAPER_TERMS))
    theta[INTERCEPT] = math.log((totals["votes"] + 0.5) / (totals["answers"] + 1))
    theta[EXPERTISE] = 0.5
    return newton.maximize(chain.vote_terms, theta, has_skill=False).theta


def iterate(
    chain: Chain, theta: Array, burn_in: int, draws: int, measurements: int, averaging: bool = False
) -> Iteration:
    """Samples at `theta` (the E-step), then updates it. The shards keep their running sums.

    With `averaging`, `theta` came from a steady E-step of full length. It is then as good an
    estimate as the new one, and their mean has less Monte Carlo error than either.
    """
    for _ in range(burn_in):
        chain.sweep(theta)
    chain.engine.run(steps.begin_draws, topic_count=chain.problem.topic_count, draws=draws)
    terms, log_joints, seconds = [], [], 0.0
    word_probabilities = np.zeros(chain.word_topic.shape)
    measured = {draws - 1 - draws * place // measurements for place in range(measurements)}
    for draw in range(draws):
        started = time.perf_counter()
        chain.sweep(theta)
        seconds += time.perf_counter() - started
        word_probabilities += chain.word_probabilities()
        if draw in measured:
            terms.append(chain.vote_terms(theta))
            log_joints.append(chain.log_joint(terms[-1]))

    gradients = np.array([term["gradient"] for term in terms])
    # Louis' identity. Quadrature has taken out what expertise hides; this takes out the topics'.
    noise = detrended(gradients)
    missing = np.einsum("dp,dq->pq", noise, noise) / max(len(terms) - 2, 1)
    information = -np.mean([term["hessian"] for term in terms], axis=0) - missing
    update = newton.update(theta, gradients.mean(axis=0), information, has_skill=False)
    if update.escape is not None and update.remaining < MAX_STEP:
        update = update._replace(theta=update.escape, remaining=newton.SADDLE_ESCAPE)
    elif averaging and MAX_STEP <= update.remaining < STEADY_STEP:
        update = update._replace(theta=(theta + update.theta) / 2, remaining=update.remaining / 2)
    trend = trend_of(np.array(log_joints))
    long_enough = draws >= chain.problem.settings.draws
    return Iteration(
        theta=update.theta,
        covariance=update.covariance,
        remaining_step=update.remaining,
        trend=trend,
        log_joints=np.array(log_joints),
        theta_draws=update.theta + (gradients - gradients.mean(axis=0)) @ update.covariance,
        word_probabilities=word_probabilities / draws,
        draws=draws,
        sweep_seconds=seconds / draws,
        converged=long_enough and update.remaining < MAX_STEP and trend < MAX_TREND,
    )
