"""Fits of many simulated forums, for tests and benchmarks."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np

from ptem_spark.models.ptem.coefficients import coefficients
from ptem_spark.models.ptem.verdict import verdict
from ptem_spark.settings import Settings
from ptem_spark.simulation.settings import Simulation
from tests.support import adjusted_rand_index, fit_simulation

TRUE_THETA = {"intercept": -0.5, "expertise": 0.5, "popularity": 0.2, "dispersion": 2.0}
SKILLED = {"topics": 5, "users": 200, "days": 40, "shared_skill": 0.5, "popularity": 0.0}
NULL_FORUMS = {
    "shared skill": SKILLED,
    "heavy-tailed activity": SKILLED | {"activity_spread": 1.0, "activity_skill_correlation": 0.3},
    "falling votes": SKILLED | {"vote_trend": -1.0},
}
EFFECT_FORUM = SKILLED | {"popularity": 0.5}
WORTH_PROCESSES = 20


def summarize(seed, forum, fit_settings):
    fit, topics, truth = fit_simulation(
        Simulation(seed=seed, **forum), Settings(seed=seed, **fit_settings)
    )
    rows = coefficients(fit)
    return {
        "coefficients": {(row.model, row.term): row for row in rows},
        "effect": verdict(fit, rows)["effect"],
        "rand_index": adjusted_rand_index(topics, truth),
        "topics": fit.chosen.problem.topic_count,
        "eaic": fit.chosen.assessment.eaic,
        "converged": fit.converged,
    }


def study(sets, forum, **fit_settings):
    """Fits the forums of seeds 1 to `sets`, at their true number of topics unless told otherwise."""
    work = partial(summarize, forum=forum, fit_settings={"topics": forum["topics"]} | fit_settings)
    if sets < WORTH_PROCESSES:
        return [work(seed) for seed in range(1, sets + 1)]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return list(pool.map(work, range(1, sets + 1)))


def column(results, model, term, field="estimate"):
    return np.array([getattr(result["coefficients"][model, term], field) for result in results])


def covered(results, model, term, truth):
    low, high = (column(results, model, term, field) for field in ("ci_low", "ci_high"))
    return (low <= truth) & (truth <= high)


def claims(results):
    return np.array([result["effect"] in ("positive", "negative") for result in results])
