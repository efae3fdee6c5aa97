"""Where a chain starts: several short annealed runs, merged into one set of topics.

One run ends with some true topics fused and others split, and which ones differs by run. Merging
the topics of many runs keeps those that recur.
"""

import numpy as np

from ptem_spark.arrays import Array
from ptem_spark.models.pooling import pool_topics
from ptem_spark.models.ptem.chain import Chain
from ptem_spark.models.workbench import Problem

RUNS, ROUGH_RUNS = 16, 8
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
    runs = ROUGH_RUNS if problem.rough else RUNS
    return min(runs * SWEEPS_PER_RUN + SETTLING_SWEEPS, problem.settings.max_sweeps // 2)


def sample_share(problem: Problem) -> float:
    wanted = max(SAMPLE_ANSWERS, SAMPLE_ANSWERS_PER_TOPIC * problem.topic_count)
    return min(problem.share, wanted / problem.corpus.answers)


def _coldness(problem: Problem, tokens: float) -> float:
    return min(1.0, tokens * problem.corpus.answers / sum(problem.corpus.shard_tokens))


def annealed_topics(chain: Chain, runs: int) -> list[Array]:
    """The word-topic counts that each of several independent runs ends with."""
    share = sample_share(chain.problem)
    hottest, coldest = (_coldness(chain.problem, tokens) for tokens in FORMING_TOKENS)
    found = []
    for _ in range(runs):
        chain.scatter(share)
        for coldness in np.geomspace(hottest, coldest, SWEEPS_PER_RUN):
            chain.sweep(coldness=coldness, share=share)
        found.append(chain.word_topic.copy())
    return found


def settle(chain: Chain, word_topic: Array) -> None:
    """Assigns the answers under given topics, and lets the topics adapt to them."""
    share = sample_share(chain.problem)
    chain.assign_from(word_topic, share)
    warm = _coldness(chain.problem, FORMING_TOKENS[1])
    for coldness in (*np.geomspace(warm, 1, COOLING_SWEEPS), *np.ones(COLD_SWEEPS)):
        chain.sweep(coldness=coldness, share=share)
    chain.sweep()


def start(chain: Chain) -> None:
    runs = (planned_sweeps(chain.problem) - SETTLING_SWEEPS) // SWEEPS_PER_RUN
    if runs < 1:
        chain.scatter(chain.problem.share)
        return
    found = np.hstack(annealed_topics(chain, runs))
    settle(chain, pool_topics(found, chain.problem.topic_count) // runs)
