"""What a shard does while a chain runs. Its state is `topics`, and running sums in an E-step."""

import numpy as np

from ptem_spark.arrays import Array, Arrays
from ptem_spark.models.compiling import kernel
from ptem_spark.models.documents import UNASSIGNED
from ptem_spark.models.lanes import padded
from ptem_spark.models.ptem import gibbs
from ptem_spark.models.ptem.cells import empty_cells
from ptem_spark.models.ptem.shard import Shard
from ptem_spark.models.ptem.vote_model import (
    EXPERTISE,
    LOG_DISPERSION,
    new_moments,
    paper_features,
    paper_log_means,
    vote_terms,
)
from ptem_spark.models.randomness import key_of, open_stream
from ptem_spark.models.workbench import log_dirichlet_multinomial

MOMENTS = ("means", "squares", "skills")


def counts_by_word(shard: Shard, topics: Array, words: int, topic_count: int) -> Array:
    word_topic = np.zeros((words, padded(topic_count)), np.int32)
    gibbs.count_words(shard.texts, topics, word_topic)
    return word_topic


def counts_by_user(shard: Shard, topics: Array, topic_count: int) -> Array:
    cells = (shard.user_of_answer * topic_count + topics)[topics >= 0]
    return np.bincount(cells, minlength=shard.users * topic_count).reshape(-1, topic_count)


def scatter(shard: Shard, state: Arrays, *, topic_count: int, share: float, key: str) -> Arrays:
    """Gives a random topic to each answer whose lot is under `share`, and none to the rest."""
    random = np.random.default_rng(key_of(key, shard.index))
    taking_part = shard.lots < share
    state.clear()
    state["topics"] = np.full(len(shard), UNASSIGNED, np.int16)
    state["topics"][taking_part] = random.integers(topic_count, size=taking_part.sum())
    return {}


def recount(shard: Shard, state: Arrays, *, words: int, topic_count: int) -> Arrays:
    return {"word_topic": counts_by_word(shard, state["topics"], words, topic_count)}


@kernel
def _tally(topics: Array, visits: Array) -> None:
    for answer in range(len(topics)):
        if topics[answer] >= 0:
            visits[answer, topics[answer]] += 1


def sweep(
    shard: Shard,
    state: Arrays,
    *,
    word_topic: Array,
    topic_count: int,
    alpha: float,
    gamma: float,
    theta: Array,
    coldness: float,
    share: float,
    key: str,
) -> Arrays:
    """Votes follow the paper's model, unless the state has another model's `log_means`."""
    scale, rates = float(theta[EXPERTISE]), np.empty(len(shard))
    if scale > 0:
        log_means = state["log_means"] if "log_means" in state else paper_log_means(shard, theta)
        np.exp(log_means - theta[LOG_DISPERSION], out=rates)
    change = gibbs.sweep_shard(
        shard.texts,
        gibbs.Votes(shard.votes, rates, scale, float(np.exp(theta[LOG_DISPERSION]))),
        shard.lots < share,
        state["topics"],
        word_topic,
        gibbs.Priors(topic_count, alpha, gamma),
        coldness,
        empty_cells(shard.most_answers, topic_count),
        open_stream(key, shard.index),
    )
    if "visits" in state:
        _tally(state["topics"], state["visits"])
    return {"change": change}


def begin_draws(shard: Shard, state: Arrays, *, topic_count: int, draws: int) -> Arrays:
    state["visits"] = np.zeros((len(shard), topic_count), np.min_scalar_type(draws))
    state |= new_moments(shard.users, topic_count)
    return {}


def paper_terms(
    shard: Shard, state: Arrays, *, topic_count: int, alpha: float, theta: Array
) -> Arrays:
    """Q's terms given the current topics, and log p(topics)."""
    moments = {name: state[name] for name in MOMENTS} if "visits" in state else None
    terms = vote_terms(shard, state["topics"], topic_count, paper_features(shard), theta, moments)
    answers = counts_by_user(shard, state["topics"], topic_count)
    log_topics = log_dirichlet_multinomial(answers, alpha)
    return terms | {"log_topics": np.array(log_topics)}


def take_moments(state: Arrays, draws: int) -> tuple[Array, Array, Array]:
    """Removes the running moments, and returns each cell's mean and deviation and each skill."""
    means, squares, skills = (state.pop(name) / draws for name in MOMENTS)
    return means, np.sqrt(np.maximum(squares - means**2, 0)), skills[:, 0]


def forget_draws(shard: Shard, state: Arrays) -> Arrays:
    for name in state.keys() - {"topics"}:
        del state[name]
    return {}


def summarize_draws(
    shard: Shard, state: Arrays, *, draws: int, measured: int, alpha: float
) -> Arrays:
    """Turns the running sums into the estimates of equations 4.1 to 4.4."""
    visits = state.pop("visits")
    state["best_topics"] = np.where(state["topics"] >= 0, visits.argmax(axis=1), UNASSIGNED).astype(
        np.int16
    )
    state["topic_probability"] = visits.max(axis=1) / draws
    interest = shard.sum_by_user(visits) / draws + alpha
    state["interest"] = interest / interest.sum(axis=1, keepdims=True)
    state["expertise"], state["expertise_sd"], _ = take_moments(state, measured)
    return {}


def vote_totals(shard: Shard, state: Arrays) -> Arrays:
    votes = shard.column("votes")[state["topics"] >= 0]
    return {"votes": np.array(votes.sum()), "answers": np.array(len(votes))}


STEPS = (
    scatter,
    recount,
    sweep,
    begin_draws,
    paper_terms,
    forget_draws,
    summarize_draws,
    vote_totals,
)
