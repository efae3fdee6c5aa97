"""Fits of many simulated forums, for tests and benchmarks."""

from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import count, islice
from multiprocessing import get_context

import numpy as np
from threadpoolctl import threadpool_limits

from ptem_spark.errors import InputError
from ptem_spark.settings import Settings
from ptem_spark.simulation.draw import draw_block, draw_topics
from ptem_spark.simulation.settings import Simulation
from tests.support import adjusted_rand_index, coefficients_in, fit_simulation

TRUE_THETA = {"intercept": -0.5, "expertise": 0.5, "popularity": 0.2, "dispersion": 2.0}
SKILLED = {"topics": 5, "users": 200, "days": 40, "shared_skill": 0.5, "popularity": 0.0}
NULL_FORUMS = {
    "shared skill": SKILLED,
    "heavy-tailed activity": SKILLED | {"activity_spread": 1.0, "activity_skill_correlation": 0.3},
    "falling votes": SKILLED | {"vote_trend": -1.0},
}
EFFECT_FORUM = SKILLED | {"popularity": 0.2, "answers_per_user": 20, "days": 50, "intercept": 0.0}
WORTH_PROCESSES = 20


def summarize(seed, forum, fit_settings):
    settings = Settings(seed=seed, **fit_settings)
    result, topics, truth = fit_simulation(
        Simulation(seed=seed, **forum), settings, settings.shards or 1
    )
    return dict(result.summary) | {
        "coefficients": coefficients_in(result),
        "effect": result.entries["verdict"].effect,
        "verdict": result.entries["verdict"],
        "rand_index": adjusted_rand_index(topics, truth),
    }


def exists(seed, forum):
    """False for the rare seed at which votes diverge, so that there is no forum to fit."""
    simulation = Simulation(seed=seed, **forum)
    try:
        draw_block(simulation, draw_topics(simulation), 0)
    except InputError:
        print(f"The votes of seed {seed} diverge.")
        return False
    return True


def use_one_thread():
    """Idle BLAS threads spin, and would take the other processes' cores."""
    threadpool_limits(1)


@cache
def workers():
    return ProcessPoolExecutor(None, get_context("spawn"), initializer=use_one_thread)


def study(sets, forum, **fit_settings):
    """Fits the forums of the first seeds, at their true number of topics unless told otherwise."""
    work = partial(summarize, forum=forum, fit_settings={"topics": forum["topics"]} | fit_settings)
    seeds = list(islice((seed for seed in count(1) if exists(seed, forum)), sets))
    return list(map(work, seeds) if sets < WORTH_PROCESSES else workers().map(work, seeds))


def column(results, model, term, field="estimate"):
    return np.array([getattr(result["coefficients"][model, term], field) for result in results])


def covered(results, model, term, truth):
    low, high = (column(results, model, term, field) for field in ("ci_low", "ci_high"))
    return (low <= truth) & (truth <= high)


def claims(results):
    return np.array([result["effect"] in ("positive", "negative") for result in results])
