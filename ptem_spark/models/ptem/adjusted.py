"""The adjusted model: popularity, net of a user's general skill, their activity and the period.

It is fitted on each of a few spaced draws of the topics, and the fits are pooled by Rubin's rules.
The draws are made under this model. Those of the paper's model lean toward its own estimates,
since an answer's votes help to choose its topic.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.engines.base import Engine
from ptem_spark.engines.stages import Stages
from ptem_spark.kernels.randomness import key_of
from ptem_spark.models.base import Problem, Stage
from ptem_spark.models.ptem import newton
from ptem_spark.models.ptem.chain import Chain
from ptem_spark.models.ptem.em import Iteration
from ptem_spark.models.ptem.shard import Shard, State
from ptem_spark.models.ptem.steps import redraw
from ptem_spark.models.ptem.vote_model import (
    ACTIVITY,
    EXPERTISE,
    INTERCEPT,
    LOG_DISPERSION,
    SKILL,
    MomentSums,
    adjusted_features,
    adjusted_terms,
    mean_and_deviation,
    vote_terms,
)

STAGE = "adjusted"
"""Its state has every user's estimates."""
WARM_UP_DRAWS, POOLED_DRAWS, SWEEPS_BETWEEN_DRAWS = 2, 5, 4
MOST_DRAWS, MAX_CHANGE = 25, 0.5
"""Draws go on until the estimates change by less than this many standard errors over those pooled."""
MAX_PERIODS, ANSWERS_PER_PERIOD = 10, 50
# Quantiles are read from fine histograms, whose integer counts add up alike in any order.
TIME_BINS = 2**16
POPULARITY_EDGES = np.append(0, np.geomspace(1e-9, 1e9, 2**15))


@dataclass(frozen=True)
class Design:
    """What the adjusted model needs to know of the whole corpus."""

    period_starts: Array
    mean_activity: float
    """The mean over users of the log of their answers."""
    median_popularity: float
    high_popularity: float
    """The 90th percentile. Both are over users, of the mean popularity of a user's answers."""
    has_skill: bool
    """With one topic, skill is the same thing as expertise, and is left out."""


@dataclass(frozen=True)
class Pooled:
    theta: Array
    covariance: Array
    degrees_of_freedom: Array
    change: float
    """From the first two pooled draws to the last two, in standard errors, for the worst term."""
    converged: bool


class Adjusted(NamedTuple):
    design: Design
    pooled: Pooled


def histograms(shard: Shard, state: State, *, first_time: int, tick: int, column: str) -> Arrays:
    ticks = (shard.column("time") - first_time) // tick
    popularity = shard.sum_by_user(shard.column(column)) / shard.answers_by_user
    bins = np.searchsorted(POPULARITY_EDGES, popularity, side="right") - 1
    return {
        "answers": np.bincount(ticks, minlength=TIME_BINS),
        "voted": np.bincount(ticks[shard.votes > 0], minlength=TIME_BINS),
        "users": np.bincount(bins, minlength=len(POPULARITY_EDGES)),
        "activity": np.array(np.log(shard.answers_by_user).sum()),
    }


def terms_given_draw(
    shard: Shard, state: State, *, draw: int, period_starts: Array, column: str, theta: Array
) -> Arrays:
    features = adjusted_features(shard, period_starts, column)
    topics, topic_count = state.spaced_topics[draw], state.interest.shape[1]
    return vote_terms(shard, topics, topic_count, features, theta)


def draw_skill(
    shard: Shard, state: State, *, period_starts: Array, theta: Array, key: str
) -> Arrays:
    """From the normal that fits its posterior."""
    features = adjusted_features(shard, period_starts, "popularity")
    sums = MomentSums.zeros(*state.interest.shape)
    vote_terms(shard, state.topics, state.interest.shape[1], features, theta, sums)
    mean, square = sums.skills.T
    random = np.random.default_rng(key_of(key, shard.index))
    skill = random.normal(mean, np.sqrt(np.maximum(square - mean**2, 0)))
    state.log_means = features.log_means(theta) + theta[SKILL] * skill[shard.user_of_answer]
    return {}


def adjusted_sweep(shard: Shard, state: State, **shared: Any) -> Arrays:
    return redraw(shard, state, state.log_means, **shared)


def keep_draw(shard: Shard, state: State, *, is_first: bool) -> Arrays:
    """The newest draw is the last row, and the oldest is dropped."""
    earlier = np.tile(state.topics, (POOLED_DRAWS, 1)) if is_first else state.spaced_topics
    state.spaced_topics = np.vstack([earlier[1:], state.topics])
    return {}


def estimate_expertise(
    shard: Shard, state: State, *, period_starts: Array, mean_activity: float, thetas: Array
) -> Arrays:
    features = adjusted_features(shard, period_starts, "popularity")
    sums = MomentSums.zeros(*state.interest.shape)
    for topics, theta in zip(state.spaced_topics, thetas, strict=True):
        vote_terms(shard, topics, state.interest.shape[1], features, theta, sums)
    effect, state.adjusted_sd = mean_and_deviation(sums.means, sums.squares, len(thetas))
    activity = thetas[:, ACTIVITY].mean() * (np.log(shard.answers_by_user) - mean_activity)
    state.adjusted_expertise = effect + activity[:, None].astype(np.float32)
    state.skill = sums.skills[:, 0] / len(thetas)
    del state.log_means
    return {}


STEPS = (histograms, terms_given_draw, draw_skill, adjusted_sweep, keep_draw, estimate_expertise)


def _period_ticks(answers: Array, voted: Array) -> list[int]:
    """Where each period after the first starts. A period with no votes has no finite level."""
    periods = min(MAX_PERIODS, answers.sum() // ANSWERS_PER_PERIOD)
    shares = np.arange(1, max(periods, 1)) / max(periods, 1)
    starts = [0]
    for tick in np.searchsorted(np.cumsum(answers), shares * answers.sum()) + 1:
        if voted[starts[-1] : tick].any() and voted[tick:].any():
            starts.append(int(tick))
    return starts[1:]


def survey(engine: Engine, problem: Problem, column: str) -> Design:
    first_time = problem.corpus.first_time
    tick = (problem.corpus.last_time - first_time) // TIME_BINS + 1
    sums = engine.run(histograms, first_time=first_time, tick=tick, column=column)
    users = np.cumsum(sums["users"])
    median, high = POPULARITY_EDGES[np.searchsorted(users, np.array([0.5, 0.9]) * users[-1])]
    ticks = np.array(_period_ticks(sums["answers"], sums["voted"]), np.int64)
    return Design(
        first_time + tick * ticks,
        float(sums["activity"] / users[-1]),
        median,
        high,
        problem.topic_count > 1,
    )


def pool(fits: list[newton.Update]) -> Pooled:
    thetas, count = np.array([fit.theta for fit in fits]), len(fits)
    within = np.mean([fit.covariance for fit in fits], axis=0)
    between = (1 + 1 / count) * np.cov(thetas, rowvar=False, ddof=1)
    ratio = np.diag(within) / (np.diag(between) + 1e-12 * np.diag(within) + 1e-300)
    errors = np.sqrt(np.diag(within + between))
    changes = (
        abs(thetas[-2:].mean(axis=0) - thetas[:2].mean(axis=0))[errors > 0] / errors[errors > 0]
    )
    return Pooled(
        change=float(changes.max(initial=0)),
        theta=thetas.mean(axis=0),
        covariance=within + between,
        degrees_of_freedom=(count - 1) * (1 + ratio) ** 2,
        converged=all(fit.remaining < newton.TOLERANCE for fit in fits),
    )


def start_from_paper(paper: Array, design: Design) -> Array:
    theta = np.zeros(len(adjusted_terms(len(design.period_starts) + 1)))
    theta[[INTERCEPT, LOG_DISPERSION]] = paper[[INTERCEPT, LOG_DISPERSION]]
    theta[[EXPERTISE, SKILL]] = np.multiply(
        [0.6, 0.8] if design.has_skill else [1, 0], max(paper[EXPERTISE], 0.2)
    )
    return theta


def _fit_draw(
    engine: Engine, design: Design, column: str, draw: int, theta: Array
) -> newton.Update:
    terms = partial(
        engine.run, terms_given_draw, draw=draw, period_starts=design.period_starts, column=column
    )
    return newton.maximize(terms, theta, has_skill=design.has_skill)


def fit_adjusted(chain: Chain, design: Design, theta: Array) -> Pooled:
    """Draws topics and fits them in turn. Leaves the draws and each user's expertise in the state."""
    engine, fits = chain.engine, []
    for draw in range(MOST_DRAWS):
        if draw:
            key = chain.key_for("skill")
            engine.run(draw_skill, period_starts=design.period_starts, theta=theta, key=key)
            for _ in range(SWEEPS_BETWEEN_DRAWS):
                chain.sweep(theta, step=adjusted_sweep)
        engine.run(keep_draw, is_first=not draw)
        fits.append(_fit_draw(engine, design, "popularity", POOLED_DRAWS - 1, theta))
        theta, fits = fits[-1].theta, fits[-POOLED_DRAWS:]
        if draw + 1 >= WARM_UP_DRAWS + POOLED_DRAWS and pool(fits).change < MAX_CHANGE:
            break
    engine.run(
        estimate_expertise,
        period_starts=design.period_starts,
        mean_activity=design.mean_activity,
        thetas=np.array([fit.theta for fit in fits]),
    )
    pooled = pool(fits)
    return replace(pooled, converged=pooled.converged and pooled.change < MAX_CHANGE)


def fit_as_of(engine: Engine, design: Design, theta: Array) -> Pooled:
    """The same model on the same draws, with popularity from the votes cast by each answer's day."""
    fits = []
    for draw in range(POOLED_DRAWS):
        fits.append(_fit_draw(engine, design, "popularity_as_of", draw, theta))
        theta = fits[-1].theta
    return pool(fits)


def fit_models(
    stages: Stages, problem: Problem, after: str, paper: Iteration
) -> dict[str, Adjusted]:
    """By name. They start from the paper's θ, and from the topics of the stage `after`."""

    def design_for(column: str) -> Design:
        work = partial(survey, problem=problem, column=column)
        return stages.run(f"survey-{column}", Design, work, changes_state=False, after=after)

    def fit_main(engine: Engine) -> Pooled:
        chain = Chain(Stage(engine, problem, STAGE), paper)
        return fit_adjusted(chain, design, start_from_paper(paper.theta, design))

    design = design_for("popularity")
    as_of = design_for("popularity_as_of") if problem.corpus.has_vote_dates else None
    models = {
        "adjusted": Adjusted(design, main := stages.run(STAGE, Pooled, fit_main, after=after))
    }
    if as_of:
        work = partial(fit_as_of, design=as_of, theta=main.theta)
        pooled = stages.run("as-of", Pooled, work, after=STAGE, changes_state=False)
        models["adjusted_as_of"] = Adjusted(as_of, pooled)
    return models
