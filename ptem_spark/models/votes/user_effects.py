"""Each user's effect on votes, by topic: as expertise, and as `score` needs it.

Expertise compares a user with the other answers in threads like theirs. It gives them the credit
for answering early and at length, which prediction takes from the answer itself.
"""

from typing import NamedTuple

import numpy as np

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.engines.base import Engine, Shared
from ptem_spark.models.ptem.shard import Shard, State
from ptem_spark.models.summary import Prediction
from ptem_spark.models.votes.estimation import Estimates, estimate
from ptem_spark.models.votes.nested import EXPERTISE, NOISE, SKILL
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
    """Posteriors, in log votes."""

    means: Array
    variances: Array
    """(U, K), with the user's activity."""
    general: Array
    """(U,), the same on no topic."""
    skill: Array
    """s, in standard deviations."""


def _activity(by_name: dict[str, float], means: dict[str, float], answers: Array | int) -> Array:
    return np.asarray(by_name.get("activity", 0.0) * (np.log(answers) - means.get("activity", 0.0)))


def _effects(given: Given) -> Effects:
    nested, design, variances = given.nested(), given.design, given.theta[-3:]
    by_name = dict(zip(design.names, given.theta, strict=False))
    general = nested.skill + _activity(by_name, design.basis.means, given.history.answers_by_user)
    means, spreads = (
        np.repeat(values.astype(np.float32)[:, None], design.topic_count, axis=1)
        for values in (general, nested.skill_variance + variances[EXPERTISE])
    )
    has_topic = given.nesting.topic >= 0
    cells = given.nesting.user[has_topic], given.nesting.topic[has_topic]
    means[cells] += nested.topical[has_topic]
    spreads[cells] = nested.effect_variance[has_topic]
    return Effects(means, spreads, general, nested.user_scores * np.sqrt(variances[SKILL]))


def keep_expertise(shard: Shard, state: State, **estimates: Shared) -> Arrays:
    effects = _effects(Given(shard, state, **estimates))  # type: ignore[arg-type]
    state.adjusted_expertise, state.adjusted_sd = effects.means, np.sqrt(effects.variances)
    state.skill = effects.skill
    weights = np.ones(len(effects.skill)), shard.history.answers_by_user
    return {"sums": np.array([(own.sum(), (own * effects.general).sum()) for own in weights])}


def centre_expertise(shard: Shard, state: State, *, average: float) -> Arrays:
    state.adjusted_expertise -= np.float32(average)
    return {}


def keep_factors(shard: Shard, state: State, **estimates: Shared) -> Arrays:
    effects = _effects(given := Given(shard, state, **estimates))  # type: ignore[arg-type]
    rest = estimates["levels"] + given.theta[NOISE - 3] / 2
    state.log_vote_factors = (effects.means + effects.variances / 2 + rest).astype(np.float32)
    return {}


STEPS = (keep_expertise, centre_expertise, keep_factors)


def fit_expertise(engine: Engine, adjusted: Estimates) -> tuple[Estimates, float]:
    """Leaves it in the state, measured from the average user's. Also gives the average answer's."""
    found = estimate(engine, adjusted.design.with_(terms=OF_EXPERTISE, form=None), adjusted)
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
    newcomer = found.levels + found.theta[-3:].sum() / 2 + _activity(by_name, basis.means, 1)
    return found, Prediction(
        period_starts=basis.period_starts,
        means=basis.means,
        coefficients={name: by_name[name] for name in basis.names(OF_AN_ANSWER)},
        newcomer=newcomer.tolist(),
    )
