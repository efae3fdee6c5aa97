"""Each user's effect on votes, by topic: as expertise, and as `score` needs it.

Expertise compares a user with the other answers in threads like theirs. It gives them the credit
for answering early and at length, which prediction takes from the answer itself.
"""

from typing import Any, NamedTuple

import numpy as np

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.engines.base import Engine
from ptem_spark.models.ptem.experts import LOWER_TENTH
from ptem_spark.models.ptem.shard import Shard, State
from ptem_spark.models.summary import Prediction
from ptem_spark.models.votes.estimation import Estimates, estimate
from ptem_spark.models.votes.nested import EXPERTISE, SKILL
from ptem_spark.models.votes.steps import Given
from ptem_spark.models.votes.terms import (
    OF_AUDIENCE,
    OF_AUTHOR,
    OF_KIND,
    OF_TEXT,
    OF_THREAD_VOTES,
    OF_TIMING,
)

OF_EXPERTISE = (*OF_AUTHOR, *OF_KIND, *OF_AUDIENCE, *OF_THREAD_VOTES)
OF_AN_ANSWER = (*OF_KIND, *OF_AUDIENCE, *OF_TIMING, *OF_TEXT)


class Effects(NamedTuple):
    """Posteriors in log votes, with the user's activity."""

    means: Array
    variances: Array
    """(C,)"""
    record_bounds: Array
    """Where a cell's own votes fall clearly short of its mean, their lower bound. Elsewhere infinite."""
    general: Array
    general_variances: Array
    """(U,), on a topic where they have no answer."""
    skill: Array
    """s, in standard deviations."""


def _activity(by_name: dict[str, float], means: dict[str, float], answers: Array | int) -> Array:
    return np.asarray(by_name.get("activity", 0.0) * (np.log(answers) - means.get("activity", 0.0)))


def _effects(given: Given) -> Effects:
    nested, design, variances = given.nested(), given.design, given.theta[-3:]
    by_name = dict(zip(design.names, given.theta, strict=False))
    general = nested.skill + _activity(by_name, design.basis.means, given.history.answers_by_user)
    spreads = nested.skill_variance + variances[EXPERTISE]
    wanted, (_, users, topics) = given.state.cell_places, given.nesting
    means, cell_spreads = (
        general[wanted // design.topic_count],
        spreads[wanted // design.topic_count],
    )
    places = np.where(topics >= 0, users * design.topic_count + topics, -1)
    _, ours, theirs = np.intersect1d(wanted, places, return_indices=True)
    means[ours] += nested.topical[theirs]
    cell_spreads[ours] = nested.effect_variance[theirs]
    bounds, weights = np.full(len(wanted), np.inf), nested.cell_weights / nested.cell_shrink
    shortfalls = nested.cell_scores / np.sqrt(nested.cell_precisions)
    gaps = nested.cell_scores / weights + LOWER_TENTH / np.sqrt(weights)
    bounds[ours] = means[ours] + np.where(shortfalls < LOWER_TENTH, gaps, np.inf)[theirs]
    return Effects(
        means, cell_spreads, bounds, general, spreads, nested.user_scores * variances[SKILL] ** 0.5
    )


def keep_expertise(shard: Shard, state: State, **estimates: Any) -> Arrays:
    effects = _effects(Given(shard, state, **estimates))
    state.adjusted_expertise, state.adjusted_sd = effects.means, np.sqrt(effects.variances)
    state.general_expertise, state.skill = effects.general, effects.skill
    state.record_bounds = effects.record_bounds
    weights = np.ones(len(effects.skill)), shard.history.answers_by_user
    return {"sums": np.array([(own.sum(), (own * effects.general).sum()) for own in weights])}


def centre_expertise(shard: Shard, state: State, *, average: float) -> Arrays:
    state.adjusted_expertise -= average
    state.general_expertise -= average
    state.record_bounds -= average
    return {}


def keep_factors(shard: Shard, state: State, **estimates: Any) -> Arrays:
    """The logs of the posterior means of exp(effect)."""
    effects = _effects(Given(shard, state, **estimates))
    state.log_vote_factors = effects.means + effects.variances / 2
    state.general_factors = effects.general + effects.general_variances / 2
    return {}


STEPS = (keep_expertise, centre_expertise, keep_factors)


def fit_expertise(engine: Engine, adjusted: Estimates) -> tuple[Estimates, float]:
    """Leaves it in the state, measured from the average user's. Also gives the average answer's."""
    design = adjusted.design.with_(terms=OF_EXPERTISE, form=None, discounts_viral=True)
    found = estimate(engine, design, adjusted)
    counts, totals = engine.run(keep_expertise, **found.shared)["sums"].T
    of_users, of_answers = totals / counts
    engine.run(centre_expertise, average=float(of_users))
    return found, float(of_answers - of_users)


def fit_prediction(engine: Engine, adjusted: Estimates) -> tuple[Estimates, Prediction]:
    """Leaves the users' part of it in the state."""
    design = adjusted.design.with_(terms=(*OF_AUTHOR, *OF_AN_ANSWER), form=None)
    found = estimate(engine, design, adjusted)
    engine.run(keep_factors, **found.shared)
    by_name, basis = found.by_name, design.basis
    newcomer = (by_name["skill"] + by_name["expertise"]) / 2 + _activity(by_name, basis.means, 1)
    return found, Prediction(
        period_starts=basis.period_starts,
        means=basis.means,
        ranges=basis.ranges,
        coefficients={name: by_name[name] for name in basis.names(OF_AN_ANSWER)},
        levels=(found.levels + by_name["noise"] / 2).tolist(),
        newcomer=float(newcomer),
    )
