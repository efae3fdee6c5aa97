"""A whole fit of an author model: the number of topics, then rounds of sweeps until it settles."""

import math
import time
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np

from ptem_spark.arrays import Array
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.engines import stages as stage_steps
from ptem_spark.engines.base import Engine, Program
from ptem_spark.models import search
from ptem_spark.models.authors import shard_tables, steps
from ptem_spark.models.authors.chain import Chain
from ptem_spark.models.authors.heldout import HeldOut
from ptem_spark.models.authors.shard import open_shard
from ptem_spark.models.topics import coherence_of, cooccurrence
from ptem_spark.models.trend import MAX_TREND, trend_of
from ptem_spark.models.workbench import TRAINING_SHARE, Problem, Workbench, relabel
from ptem_spark.progress import log
from ptem_spark.settings import Settings

COLD_SWEEPS, WARM_SWEEPS, SEARCH_SWEEPS = 150, 30, 100
MEASUREMENTS = 20
# A chain over millions of tokens keeps creeping upward long after its predictions stop changing.
LEAST_NOISE_PER_TOKEN = 0.002
WORTH_A_DOUBLING = 0.005
"""`auto` wants twice the topics to lower the perplexity by at least this share."""


def program(corpus: Corpus, settings: Settings) -> Program:
    every_step = (*stage_steps.STEPS, *steps.STEPS, *shard_tables.STEPS, cooccurrence, relabel)
    return Program(
        partial(open_shard, corpus.folder, settings.model), corpus.shard_tokens, every_step
    )


@dataclass(frozen=True)
class Trial:
    heldout_log_likelihood: float
    coherence: float


@dataclass(frozen=True)
class Round:
    sweeps: int
    """Since the chain's start."""
    log_joints: Array
    trend: float
    word_probabilities: Array
    sweep_seconds: float
    converged: bool


@dataclass(frozen=True)
class Fit:
    problem: Problem
    stage: str
    last: Round
    trials: dict[int, Trial]
    chains: list[Round]


def _begin(chain: Chain, sweeps: int, old: Array | None = None) -> None:
    if old is None and chain.problem.settings.start != "random":
        chain.start(sweeps)
    else:
        chain.scatter(old)
    while chain.sweeps < sweeps:
        chain.sweep()


def _try(bench: Workbench, problem: Problem, heldout: HeldOut) -> Trial:
    def work(engine: Engine) -> Trial:
        sweeps = min(SEARCH_SWEEPS, problem.settings.max_sweeps)
        bench.progress.begin(f"{problem.topic_count} topics: trial", sweeps)
        chain = Chain(engine, problem, name, bench.progress.advance)
        _begin(chain, sweeps)
        coherence = coherence_of(engine, problem.corpus, chain.word_probabilities()).mean()
        return Trial(heldout.log_likelihood(chain), float(coherence))

    bench.check_size(problem.topic_count)
    name = f"{problem.settings.model}-search{problem.topic_count}"
    return bench.stages.run(name, Trial, work, changes_state=False)


def choose_topic_count(
    bench: Workbench, corpus: Corpus, settings: Settings
) -> tuple[int, dict[int, Trial]]:
    if len(settings.topic_counts) == 1:
        return settings.topic_counts[0], {}
    heldout, trials, losses = HeldOut.by_lot(corpus, TRAINING_SHARE), {}, {}
    price = 0.0 if settings.topic_counts else WORTH_A_DOUBLING

    def loss_of(topics: int) -> float:
        trials[topics] = _try(bench, Problem(corpus, settings, topics, TRAINING_SHARE), heldout)
        log_perplexity = float(np.nan_to_num(-trials[topics].heldout_log_likelihood))
        log.info("%d topics: held-out perplexity %.1f", topics, math.exp(log_perplexity))
        losses[topics] = log_perplexity + price * math.log2(topics)
        return losses[topics]

    search.try_counts(loss_of, settings.topic_counts, corpus.documents, resolution=1.5)
    return min(sorted(losses), key=losses.__getitem__), dict(sorted(trials.items()))


def _start(bench: Workbench, chain: Chain, may_inherit: bool) -> Round:
    problem, ancestor = chain.problem, bench.ancestor
    old = None
    if may_inherit and ancestor and ancestor.continues(problem.settings.model, problem.topic_count):
        old = ancestor.starting_counts(problem.corpus.vocabulary)
    sweeps = min(COLD_SWEEPS if old is None else WARM_SWEEPS, problem.settings.max_sweeps // 2)
    bench.progress.begin(f"{problem.topic_count} topics: start", sweeps)
    _begin(chain, sweeps, old)
    return Round(sweeps, np.zeros(0), math.inf, np.zeros(0), 0.0, False)


def _round(bench: Workbench, chain: Chain, earlier: Round) -> Round:
    settings = chain.problem.settings
    draws = max(min(settings.draws, settings.max_sweeps - earlier.sweeps), 1)
    bench.progress.begin(f"{chain.problem.topic_count} topics: from sweep {earlier.sweeps}", draws)
    chain.recount()
    if bench.ancestor:
        chain.inherit_ids(bench.ancestor)
        chain.recount()
    measured = {draws - 1 - draws * place // MEASUREMENTS for place in range(MEASUREMENTS)}
    log_joints, word_probabilities, seconds = [], np.zeros(chain.word_topic.shape), 0.0
    for draw in range(draws):
        started = time.perf_counter()
        chain.sweep()
        seconds += time.perf_counter() - started
        if draw in measured:
            log_joints.append(chain.measure())
            word_probabilities += chain.word_probabilities() / len(measured)
    trend = trend_of(np.array(log_joints), LEAST_NOISE_PER_TOKEN * chain.word_topic.sum())
    converged = draws == settings.draws and trend < MAX_TREND
    done = Round(
        earlier.sweeps + draws,
        np.array(log_joints),
        trend,
        word_probabilities,
        seconds / draws,
        converged,
    )
    if converged or done.sweeps >= settings.max_sweeps:
        return done
    chain.engine.run(steps.forget_draws)
    return replace(done, word_probabilities=np.zeros(0))


def _run_chain(bench: Workbench, problem: Problem, number: int) -> tuple[str, Round]:
    def chain_on(engine: Engine) -> Chain:
        return Chain(engine, problem, stage, bench.progress.advance)

    def start(engine: Engine) -> Round:
        return _start(bench, chain_on(engine), may_inherit=number == 0)

    def next_round(engine: Engine) -> Round:
        return _round(bench, chain_on(engine), last)

    stage = f"chain{number}-start"
    last = bench.stages.run(stage, Round, start)
    for turn in count():
        previous, stage = stage, f"chain{number}-round{turn}"
        last = bench.stages.run(stage, Round, next_round, after=previous)
        bench.stages.release(previous)
        if last.converged or last.sweeps >= problem.settings.max_sweeps:
            break
    return stage, last


def fit_authors(bench: Workbench, corpus: Corpus, settings: Settings) -> Fit:
    with bench.progress.stage("fit"):
        topic_count, trials = choose_topic_count(bench, corpus, settings)
        bench.check_size(topic_count)
        problem = Problem(corpus, settings, topic_count)
        chains = [_run_chain(bench, problem, number) for number in range(settings.chains)]
    stage, last = max(chains, key=lambda chain: (chain[1].converged, chain[1].log_joints.mean()))
    return Fit(problem, stage, last, trials, [ended for _, ended in chains])
