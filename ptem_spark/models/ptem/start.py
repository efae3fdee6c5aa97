"""Where a chain starts. A cold start merges several short annealed runs into one set of topics.

One run ends with some true topics fused and others split, and which ones differs by run. Merging
the topics of many runs keeps those that recur.
"""

import math

import numpy as np

from ptem_spark.common.arrays import Array
from ptem_spark.models.base import Problem
from ptem_spark.models.pooling import pool_topics
from ptem_spark.models.ptem import steps
from ptem_spark.models.ptem.chain import Chain
from ptem_spark.models.ptem.vote_model import LOG_DISPERSION, PAPER_TERMS

RUNS, TRIAL_RUNS = 16, 8
SWEEPS_PER_RUN = 45
COOLING_SWEEPS, COLD_SWEEPS = 100, 20
SETTLING_SWEEPS = COOLING_SWEEPS + COLD_SWEEPS + 2
# Topics form when an average answer's words count for about this many. Raising the word term to
# a power makes them count for fewer, which lets answers move between topics.
FORMING_TOKENS = (5.0, 13.0)
# A sample of this size shows the topics as well as a whole large corpus does.
SAMPLE_ANSWERS, SAMPLE_ANSWERS_PER_TOPIC = 50_000, 1000


def planned_sweeps(problem: Problem) -> int:
    if problem.topic_count == 1 or problem.settings.start == "random":
        return 0
    runs = TRIAL_RUNS if problem.is_trial else RUNS
    return min(runs * SWEEPS_PER_RUN + SETTLING_SWEEPS, problem.settings.max_sweeps // 2)


def sample_share(problem: Problem) -> float:
    wanted = max(SAMPLE_ANSWERS, SAMPLE_ANSWERS_PER_TOPIC * problem.topic_count)
    return min(problem.share, wanted / problem.corpus.answers)


def _inverse_temperature(problem: Problem, tokens: float) -> float:
    return min(1.0, tokens * problem.corpus.answers / sum(problem.corpus.shard_tokens))


def annealed_topics(chain: Chain, runs: int) -> list[Array]:
    """The word-topic counts that each of several independent runs ends with."""
    share = sample_share(chain.problem)
    lowest, highest = (_inverse_temperature(chain.problem, tokens) for tokens in FORMING_TOKENS)
    found = []
    for _ in range(runs):
        chain.initialize(share)
        for inverse_temperature in np.geomspace(lowest, highest, SWEEPS_PER_RUN):
            chain.sweep(inverse_temperature=inverse_temperature, share=share)
        found.append(chain.word_topic.copy())
    return found


def settle(chain: Chain, word_topic: Array) -> None:
    """Assigns the answers under given topics, and lets the topics adapt to them."""
    share = sample_share(chain.problem)
    chain.assign_from(word_topic, share)
    warm = _inverse_temperature(chain.problem, FORMING_TOKENS[1])
    for inverse_temperature in (*np.geomspace(warm, 1, COOLING_SWEEPS), *np.ones(COLD_SWEEPS)):
        chain.sweep(inverse_temperature=inverse_temperature, share=share)
    chain.sweep()


def cold_start(chain: Chain) -> None:
    runs = (planned_sweeps(chain.problem) - SETTLING_SWEEPS) // SWEEPS_PER_RUN
    if runs < 1:
        chain.initialize(chain.problem.share)
        return
    found = np.hstack(annealed_topics(chain, runs))
    settle(chain, pool_topics(found, chain.problem.topic_count) // runs)


def warm_start(chain: Chain) -> None:
    """Draws every answer's topic under the old topics, so new and deleted posts need no care."""
    problem, previous = chain.problem, chain.stage.previous
    assert previous is not None
    old = previous.starting_counts(problem.corpus.vocabulary)
    chain.initialize(problem.share)
    frequencies = chain.word_topic.sum(axis=1, keepdims=True)
    chain.assign_from(np.rint(frequencies * old / old.sum(axis=1, keepdims=True)), problem.share)
    rows = previous.tables["coefficients"].to_pylist()
    estimates = {row["term"]: row["estimate"] for row in rows if row["model"] == "paper"}
    theta = np.array([estimates.get(term, 0.0) for term in PAPER_TERMS])
    theta[LOG_DISPERSION] = math.log(theta[LOG_DISPERSION])
    for _ in range(min(problem.settings.burn_in, problem.settings.max_sweeps // 2)):
        chain.sweep(theta)


def take_in_held_out(chain: Chain, theta: Array) -> None:
    """Goes on from a trial's state."""
    chain.engine.run(steps.forget_draws)
    chain.recount()
    chain.sweep(theta)
