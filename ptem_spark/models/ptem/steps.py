"""What a shard does while a chain runs."""

from typing import Any

import numpy as np

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.kernels.compiling import kernel
from ptem_spark.kernels.lanes import padded
from ptem_spark.kernels.randomness import key_of, open_stream
from ptem_spark.models.base import NO_VALUES
from ptem_spark.models.convergence import renew_topics
from ptem_spark.models.documents import UNASSIGNED
from ptem_spark.models.priors import ALPHAS, log_interests
from ptem_spark.models.ptem import gibbs
from ptem_spark.models.ptem.cells import empty_cells
from ptem_spark.models.ptem.shard import Shard, State
from ptem_spark.models.ptem.vote_model import (
    EXPERTISE,
    LOG_DISPERSION,
    MomentSums,
    mean_and_deviation,
    paper_features,
    paper_log_means,
    vote_terms,
)


def counts_by_word(shard: Shard, topics: Array, words: int, topic_count: int) -> Array:
    word_topic = np.zeros((words, padded(topic_count)), np.int32)
    gibbs.count_words(shard.texts, topics, word_topic)
    return word_topic


def counts_by_user(shard: Shard, topics: Array, topic_count: int) -> Array:
    cells = (shard.user_of_answer * topic_count + topics)[topics >= 0]
    return np.bincount(cells, minlength=shard.users * topic_count).reshape(-1, topic_count)


def initialize(shard: Shard, state: State, *, topic_count: int, share: float, key: str) -> Arrays:
    """Gives a random topic to each answer whose `hash_fraction` is under `share`, and none to the rest."""
    random = np.random.default_rng(key_of(key, shard.index))
    is_sampled = shard.hash_fractions < share
    state.keep_only()
    state.topics = np.full(len(shard), UNASSIGNED, np.int16)
    state.topics[is_sampled] = random.integers(topic_count, size=is_sampled.sum())
    return {}


def recount(shard: Shard, state: State, *, words: int, topic_count: int) -> Arrays:
    return {"word_topic": counts_by_word(shard, state.topics, words, topic_count)}


def note_topics(shard: Shard, state: State, *, topic_count: int) -> Arrays:
    state.best_topics = state.topics.copy()
    return {"documents": np.bincount(state.topics[state.topics >= 0], minlength=topic_count)}


def weigh_alphas(shard: Shard, state: State, *, topic_count: int) -> Arrays:
    return {"alphas": log_interests(counts_by_user(shard, state.topics, topic_count), ALPHAS)}


@kernel
def _count_visits(topics: Array, visits: Array) -> None:
    for answer in range(len(topics)):
        if topics[answer] >= 0:
            visits[answer, topics[answer]] += 1


def redraw(
    shard: Shard,
    state: State,
    log_means: Array,
    *,
    word_topic: Array,
    topic_count: int,
    alpha: float,
    word_prior: Array,
    theta: Array,
    share: float,
    key: str,
) -> Arrays:
    """`log_means`, (A,), are those of the votes at zero expertise. Returns the counts' change."""
    scale, rates = float(theta[EXPERTISE]), np.empty(len(shard))
    if scale > 0:
        np.exp(log_means - theta[LOG_DISPERSION], out=rates)
    change = gibbs.sweep_shard(
        shard.texts,
        gibbs.Votes(shard.votes, rates, scale, float(np.exp(theta[LOG_DISPERSION]))),
        shard.hash_fractions < share,
        state.topics,
        word_topic,
        gibbs.Priors(topic_count, alpha, word_prior.astype(np.float32), float(word_prior.sum())),
        empty_cells(shard.most_answers, topic_count),
        open_stream(key, shard.index),
    )
    return {"change": change}


def sweep(shard: Shard, state: State, *, theta: Array, **shared: Any) -> Arrays:
    """Under the paper's model."""
    log_means = paper_log_means(shard, theta) if theta[EXPERTISE] > 0 else NO_VALUES
    return redraw(shard, state, log_means, theta=theta, **shared)


def begin_draws(shard: Shard, state: State, *, topic_count: int, draws: int) -> Arrays:
    state.visits = np.zeros((len(shard), topic_count), np.min_scalar_type(draws))
    state.means, state.squares, _ = MomentSums.zeros(shard.users, topic_count)
    return {}


def counted_sweep(shard: Shard, state: State, **shared: Any) -> Arrays:
    change = sweep(shard, state, **shared)
    _count_visits(state.topics, state.visits)
    return change


def paper_terms(
    shard: Shard, state: State, *, topic_count: int, alpha: float, theta: Array, is_counted: bool
) -> Arrays:
    """Q's terms given the current topics, and log p(topics)."""
    sums = (
        MomentSums(state.means, state.squares, np.zeros((shard.users, 2))) if is_counted else None
    )
    terms = vote_terms(shard, state.topics, topic_count, paper_features(shard), theta, sums)
    counts = counts_by_user(shard, state.topics, topic_count)
    return terms | {"log_topics": log_interests(counts, alpha)}


def end_draws(shard: Shard, state: State) -> Arrays:
    return renew_topics(state, state.visits)


def forget_draws(shard: Shard, state: State) -> Arrays:
    state.keep_only("topics", "best_topics")
    return {}


def summarize_draws(
    shard: Shard, state: State, *, draws: int, measured: int, alpha: float
) -> Arrays:
    """Turns the running sums into the estimates of equations 4.1 to 4.4."""
    state.topic_probability = state.visits.max(axis=1) / draws
    interest = shard.sum_by_user(state.visits) / draws + alpha
    state.interest = interest / interest.sum(axis=1, keepdims=True)
    state.expertise, state.expertise_sd = mean_and_deviation(state.means, state.squares, measured)
    del state.visits, state.means, state.squares
    return {}


def vote_totals(shard: Shard, state: State) -> Arrays:
    votes = shard.column("votes")[state.topics >= 0]
    return {"votes": np.array(votes.sum()), "answers": np.array(len(votes))}


STEPS = (
    *(initialize, recount, sweep, counted_sweep, paper_terms, vote_totals),
    *(note_topics, weigh_alphas, begin_draws, end_draws, forget_draws, summarize_draws),
)
