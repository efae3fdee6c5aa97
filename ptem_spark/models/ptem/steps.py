"""What a shard does while a chain runs."""

from typing import Any, Literal

import numpy as np
from scipy import sparse

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.engines.base import Results
from ptem_spark.engines.counts import SharedCounts
from ptem_spark.kernels.randomness import key_of, open_stream
from ptem_spark.kernels.tally import Run, Tally
from ptem_spark.models.convergence import renew_topics
from ptem_spark.models.documents import UNASSIGNED
from ptem_spark.models.priors import ALPHAS, log_sparse_interests
from ptem_spark.models.ptem import gibbs
from ptem_spark.models.ptem.cells import empty_cells
from ptem_spark.models.ptem.quadrature import EXPERTISE, LOG_DISPERSION
from ptem_spark.models.ptem.shard import Shard, State
from ptem_spark.models.ptem.vote_model import paper_log_means, vote_terms

Visiting = Literal["all", "marking", "unsettled", "narrowing"]
"""A marking sweep visits all answers too, and notes which are settled.

A narrowing one visits the unsettled, and adds to the settled. That is not exact, so no E-step has it.
"""


def _changes(
    shard: Shard, answers: Array, counts: SharedCounts, working: Array, cells_a_token: int
) -> Results:
    """What a borrowed copy of the counts has gained and lost through these answers."""
    is_used = np.zeros(len(working), np.bool_)
    tokens = gibbs.mark_words(shard.texts, answers, is_used)
    return {
        "word_topic": counts.give_back(working, np.flatnonzero(is_used), cells_a_token * tokens)
    }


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


def recount(shard: Shard, state: State, *, word_topic: SharedCounts) -> Results:
    gibbs.count_words(shard.texts, state.topics, working := word_topic.borrow())
    return _changes(shard, np.flatnonzero(state.topics >= 0), word_topic, working, 1)


def note_topics(shard: Shard, state: State, *, topic_count: int) -> Arrays:
    state.best_topics = state.topics.copy()
    return {"documents": np.bincount(state.topics[state.topics >= 0], minlength=topic_count)}


def weigh_alphas(shard: Shard, state: State, *, topic_count: int) -> Arrays:
    return {"alphas": _log_interests(shard, state.topics, topic_count, ALPHAS)}


def sweep(
    shard: Shard,
    state: State,
    *,
    word_topic: SharedCounts,
    topic_count: int,
    alpha: float,
    word_prior: Array,
    word_mass: float,
    theta: Array,
    share: float,
    key: str,
    visiting: Visiting = "all",
) -> Results:
    scale, rates = float(theta[EXPERTISE]), np.empty(len(shard))
    if scale > 0:
        np.exp(paper_log_means(shard, theta) - theta[LOG_DISPERSION], out=rates)
    is_sampled = shard.hash_fractions < share
    before, working = state.topics.copy(), word_topic.borrow()
    is_settled = gibbs.sweep_shard(
        shard.texts,
        gibbs.Votes(shard.votes, rates, scale, float(np.exp(theta[LOG_DISPERSION]))),
        is_sampled & ~state.is_settled if visiting in ("unsettled", "narrowing") else is_sampled,
        state.topics,
        working,
        word_topic.column_sums,
        gibbs.Priors(topic_count, alpha, word_prior, word_mass),
        empty_cells(shard.most_answers, topic_count),
        open_stream(key, shard.index),
    )
    if visiting == "marking":
        state.is_settled = is_settled
    elif visiting == "narrowing":
        state.is_settled = state.is_settled | is_settled
    return _changes(shard, np.flatnonzero(before != state.topics), word_topic, working, 2)


def begin_draws(shard: Shard, state: State) -> Arrays:
    state.draws, state.is_settled = np.array(0), np.zeros(len(shard), np.bool_)
    state.visit_cells, state.visit_counts = np.zeros(0, np.int64), np.zeros(0, np.int32)
    state.measured_topics = np.zeros((0, len(shard)), np.int16)
    return {}


def _visits_with(
    state: State, topic_count: int, answers: Array, topics: Array, signs: Array
) -> Run:
    """With all the draws so far added to some cells, or taken from them."""
    shape, counts = (len(state.topics), topic_count), (signs * state.draws).astype(np.int32)
    visits = Tally(shape, [Run(state.visit_cells, state.visit_counts)])
    visits += Tally.of(shape, answers, topics, counts)
    return visits.merged()


def _visits(state: State, topic_count: int) -> sparse.csr_array:
    """Draws by answer and topic."""
    fitted = np.flatnonzero(state.topics >= 0)
    cells, counts = _visits_with(
        state, topic_count, fitted, state.topics[fitted], np.ones(len(fitted))
    )
    return sparse.csr_array(
        (counts, np.divmod(cells, topic_count)), (len(state.topics), topic_count)
    )


def counted_sweep(shard: Shard, state: State, *, topic_count: int, **shared: Any) -> Results:
    before = state.topics.copy()
    changes = sweep(shard, state, topic_count=topic_count, **shared)
    if len(moved := np.flatnonzero(before != state.topics)):
        topics, signs = (
            np.append(before[moved], state.topics[moved]),
            np.repeat([1, -1], len(moved)),
        )
        state.visit_cells, state.visit_counts = _visits_with(
            state, topic_count, np.tile(moved, 2), topics, signs
        )
    state.draws = np.array(state.draws + 1)
    return changes


def paper_terms(
    shard: Shard, state: State, *, topic_count: int, alpha: float, theta: Array, is_counted: bool
) -> Arrays:
    """Q's terms given the current topics, and log p(topics)."""
    if is_counted:
        state.measured_topics = np.vstack([state.measured_topics, state.topics])
    log_topics = _log_interests(shard, state.topics, topic_count, alpha)
    return vote_terms(shard, state.topics, topic_count, theta) | {"log_topics": log_topics}


def end_draws(shard: Shard, state: State, *, topic_count: int) -> Arrays:
    """The last sweep visited every answer. A settled one that it moved counts as having moved."""
    before = state.best_topics
    counted = renew_topics(state, _visits(state, topic_count))
    counted["moved"][0] += (
        state.is_settled & (state.topics != before) & (state.best_topics == before)
    ).sum()
    return counted


def forget_draws(shard: Shard, state: State) -> Arrays:
    state.keep_only("topics", "best_topics")
    return {}


def summarize_draws(
    shard: Shard, state: State, *, topic_count: int, alpha: float, theta: Array, all_cells: bool
) -> Arrays:
    """Turns the draws, which were made at `theta`, into the estimates of equations 4.1 to 4.4."""
    visits = _visits(state, topic_count)
    state.topic_probability = visits.max(axis=1).toarray().ravel() / state.draws
    by_user = visits.data.astype(np.int64), visits.indices, visits.indptr[shard.texts.user_starts]
    interest = sparse.csr_array(by_user, (shard.users, topic_count)).toarray() / state.draws + alpha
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
    del state.draws, state.visit_cells, state.visit_counts, state.measured_topics, state.is_settled
    return {}


def vote_totals(shard: Shard, state: State) -> Arrays:
    votes = shard.column("votes")[state.topics >= 0]
    return {"votes": np.array(votes.sum()), "answers": np.array(len(votes))}


STEPS = (
    *(initialize, recount, sweep, counted_sweep, paper_terms, vote_totals),
    *(note_topics, weigh_alphas, begin_draws, end_draws, forget_draws, summarize_draws),
)
