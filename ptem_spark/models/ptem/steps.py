"""What a shard does while a chain runs."""

from typing import Any, Literal

import numpy as np

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.kernels.compiling import kernel
from ptem_spark.kernels.lanes import padded
from ptem_spark.kernels.randomness import key_of, open_stream
from ptem_spark.models.convergence import renew_topics
from ptem_spark.models.documents import UNASSIGNED
from ptem_spark.models.priors import ALPHAS, log_sparse_interests
from ptem_spark.models.ptem import gibbs
from ptem_spark.models.ptem.cells import empty_cells
from ptem_spark.models.ptem.moves import changes, working_copy
from ptem_spark.models.ptem.quadrature import EXPERTISE, LOG_DISPERSION
from ptem_spark.models.ptem.shard import Shard, State
from ptem_spark.models.ptem.vote_model import paper_log_means, vote_terms

Visiting = Literal["all", "marking", "unsettled"]
"""A marking sweep visits all answers too, and notes which are settled."""


def counts_by_word(shard: Shard, topics: Array, words: int, topic_count: int) -> Array:
    word_topic = np.zeros((words, padded(topic_count)), np.int32)
    gibbs.count_words(shard.texts, topics, word_topic)
    return word_topic


def counts_by_user(shard: Shard, topics: Array, topic_count: int) -> Array:
    cells = shard.cell_places(topics, topic_count)
    return np.bincount(cells, minlength=shard.users * topic_count).reshape(-1, topic_count)


def _log_interests(shard: Shard, topics: Array, topic_count: int, alphas: Array | float) -> Array:
    places, counts = np.unique(shard.cell_places(topics, topic_count), return_counts=True)
    return log_sparse_interests(
        counts, np.bincount(places // topic_count, counts), topic_count, alphas
    )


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
    return {"alphas": _log_interests(shard, state.topics, topic_count, ALPHAS)}


@kernel
def _count_visits(topics: Array, visits: Array) -> None:
    for answer in range(len(topics)):
        if topics[answer] >= 0:
            visits[answer, topics[answer]] += 1


def sweep(
    shard: Shard,
    state: State,
    *,
    word_topic: Array,
    topic_tokens: Array,
    topic_count: int,
    alpha: float,
    word_prior: Array,
    word_mass: float,
    theta: Array,
    share: float,
    key: str,
    visiting: Visiting = "all",
) -> Arrays:
    scale, rates = float(theta[EXPERTISE]), np.empty(len(shard))
    if scale > 0:
        np.exp(paper_log_means(shard, theta) - theta[LOG_DISPERSION], out=rates)
    is_sampled = shard.hash_fractions < share
    before, working = state.topics.copy(), working_copy(word_topic, key)
    is_settled = gibbs.sweep_shard(
        shard.texts,
        gibbs.Votes(shard.votes, rates, scale, float(np.exp(theta[LOG_DISPERSION]))),
        is_sampled & ~state.is_settled if visiting == "unsettled" else is_sampled,
        state.topics,
        working,
        topic_tokens,
        gibbs.Priors(topic_count, alpha, word_prior, word_mass),
        empty_cells(shard.most_answers, topic_count),
        open_stream(key, shard.index),
    )
    if visiting == "marking":
        state.is_settled = is_settled
    return changes(shard, before, state.topics, working, word_topic, key)


def begin_draws(shard: Shard, state: State, *, topic_count: int, draws: int) -> Arrays:
    state.visits = np.zeros((len(shard), topic_count), np.min_scalar_type(draws))
    state.measured_topics = np.zeros((0, len(shard)), np.int16)
    return {}


def counted_sweep(shard: Shard, state: State, **shared: Any) -> Arrays:
    change = sweep(shard, state, **shared)
    _count_visits(state.topics, state.visits)
    return change


def paper_terms(
    shard: Shard, state: State, *, topic_count: int, alpha: float, theta: Array, is_counted: bool
) -> Arrays:
    """Q's terms given the current topics, and log p(topics)."""
    if is_counted:
        state.measured_topics = np.vstack([state.measured_topics, state.topics])
    log_topics = _log_interests(shard, state.topics, topic_count, alpha)
    return vote_terms(shard, state.topics, topic_count, theta) | {"log_topics": log_topics}


def end_draws(shard: Shard, state: State) -> Arrays:
    return renew_topics(state, state.visits)


def forget_draws(shard: Shard, state: State) -> Arrays:
    state.keep_only("topics", "best_topics")
    return {}


def summarize_draws(
    shard: Shard, state: State, *, draws: int, alpha: float, theta: Array, all_cells: bool
) -> Arrays:
    """Turns the draws, which were made at `theta`, into the estimates of equations 4.1 to 4.4."""
    topic_count = state.visits.shape[1]
    state.topic_probability = state.visits.max(axis=1) / draws
    interest = shard.sum_by_user(state.visits) / draws + alpha
    interest /= interest.sum(axis=1, keepdims=True)
    moments = np.zeros((shard.users, topic_count, 2))
    for topics in state.measured_topics:
        vote_terms(shard, topics, topic_count, theta, moments)
    state.cell_places = np.arange(interest.size)
    if not all_cells:
        state.cell_places = np.unique(shard.cell_places(state.best_topics, topic_count))
    means, squares = moments.reshape(-1, 2)[state.cell_places].T / len(state.measured_topics)
    state.interest, state.expertise = interest.ravel()[state.cell_places], means.copy()
    state.expertise_sd = np.sqrt(np.maximum(squares + 1 - means**2, 0))
    state.overall_expertise = (interest * moments[..., 0]).sum(axis=1) / len(state.measured_topics)
    del state.visits, state.measured_topics
    return {}


def vote_totals(shard: Shard, state: State) -> Arrays:
    votes = shard.column("votes")[state.topics >= 0]
    return {"votes": np.array(votes.sum()), "answers": np.array(len(votes))}


STEPS = (
    *(initialize, recount, sweep, counted_sweep, paper_terms, vote_totals),
    *(note_topics, weigh_alphas, begin_draws, end_draws, forget_draws, summarize_draws),
)
