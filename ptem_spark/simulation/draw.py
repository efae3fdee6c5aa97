"""Draws users and their answers by the paper's section 2.2, a block of users at a time."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice, product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptem_spark.common.arrays import Array, offsets_of
from ptem_spark.common.units import MICROS_PER_DAY
from ptem_spark.errors import InputError
from ptem_spark.kernels.compiling import kernel
from ptem_spark.simulation.settings import Simulation
from ptem_spark.simulation.themes import COMMON, THEMES

ORIGIN = datetime(2020, 1, 1, tzinfo=UTC)
QUIET_SHARE = 0.2
"""The paper starts answers at t = 2 of 10, so that early popularity cannot explode."""
ANSWERS_PER_BLOCK = 50_000
IDS_PER_BLOCK = 10**8
ANSWERS_PER_QUESTION, WORDS_PER_TITLE = 2.5, 5
COMMON_SHARE = 0.3
DIVERGED_MEAN = 1e6


@dataclass(frozen=True)
class Topics:
    words: pa.Array
    probabilities: Array
    """φ, by topic and word."""


@dataclass(frozen=True)
class Block:
    posts: pa.Table
    answers: pa.Table
    expertise: pa.Table


def users_per_block(simulation: Simulation) -> int:
    return max(1, int(ANSWERS_PER_BLOCK / max(simulation.answers_per_user, 1)))


def count_blocks(simulation: Simulation) -> int:
    return math.ceil(simulation.users / users_per_block(simulation))


def _falling(count: int, exponent: float) -> Array:
    weights = np.arange(1.0, count + 1) ** -exponent
    return np.asarray(weights / weights.sum())


def _readable_topics(count: int) -> Topics:
    groups = [COMMON.split(), *(theme.split() for theme in islice(THEMES.values(), count))]
    starts = offsets_of(np.array([len(group) for group in groups]))
    probabilities = np.zeros((count, starts[-1]))
    probabilities[:, : starts[1]] = COMMON_SHARE / starts[1]
    for topic, group in enumerate(groups[1:]):
        own = (1 - COMMON_SHARE) * _falling(len(group), 0.5)
        probabilities[topic, starts[topic + 1] : starts[topic + 2]] = own
    return Topics(pa.array([word for group in groups for word in group]), probabilities)


def draw_topics(simulation: Simulation) -> Topics:
    if simulation.vocabulary == "readable":
        return _readable_topics(simulation.topics)
    # No English word or plural ends in "q", so these pass stop words and lemmas untouched.
    syllables = ["".join(pair) for pair in product("bdfgklmnprstvz", "aeiou")]
    length = max(2, math.ceil(math.log(simulation.words, len(syllables))))
    spelled = islice(product(syllables, repeat=length), simulation.words)
    frequencies = _falling(simulation.words, simulation.zipf)
    prior = simulation.gamma * simulation.words * frequencies
    own = np.random.default_rng([simulation.seed, 0]).dirichlet(prior, simulation.topics)
    return Topics(
        pa.array(["".join(parts) + "q" for parts in spelled]),
        (1 - simulation.background) * own + simulation.background * frequencies,
    )


@kernel
def _draw_votes(
    users: Array,
    days: Array,
    log_means: Array,
    popularity_effect: float,
    dispersion: float,
    random: np.random.Generator,
) -> tuple[Array, Array]:
    """Votes and popularity, answer by answer. Stops at a mean that has run away, leaving -1."""
    votes, popularity, earned = np.full(len(users), -1), np.zeros(len(users)), 0
    for answer in range(len(users)):
        if answer and users[answer] != users[answer - 1]:
            earned = 0
        popularity[answer] = earned / days[answer]
        mean = math.exp(log_means[answer] + popularity_effect * popularity[answer])
        if mean > DIVERGED_MEAN:
            break
        votes[answer] = random.poisson(random.gamma(dispersion, mean / dispersion))
        earned += votes[answer]
    return votes, popularity


def _log_normal(spread: float, standard: Array) -> Array:
    return np.exp(spread * standard - spread**2 / 2)


def _draw_texts(
    topics: Topics, topic_of: Array, lengths: Array, random: np.random.Generator
) -> pa.Array:
    topic_by_token = np.repeat(topic_of, lengths)
    order = np.argsort(topic_by_token.astype(np.int16), kind="stable")
    counts = np.bincount(topic_by_token, minlength=len(topics.probabilities))
    words = np.empty(len(order), np.int64)
    words[order] = np.concatenate(
        [
            random.choice(len(phi), n, p=phi)
            for phi, n in zip(topics.probabilities, counts, strict=True)
        ]
    )
    lists = pa.ListArray.from_arrays(offsets_of(lengths).astype(np.int32), topics.words.take(words))
    return pc.binary_join(lists, " ")


def _times(days: Array) -> pa.Array:
    micros = np.round(days * MICROS_PER_DAY).astype(np.int64) + int(ORIGIN.timestamp()) * 10**6
    return pa.array(micros, pa.timestamp("us", "UTC"))


def _questions(
    answers: pa.Table,
    topic_of: Array,
    days: Array,
    topics: Topics,
    simulation: Simulation,
    random: np.random.Generator,
) -> tuple[pa.Table, Array]:
    """Questions for runs of answers on one topic at about one time, and each answer's question."""
    order = np.lexsort((days, topic_of))
    opens = random.random(len(order)) < 1 / ANSWERS_PER_QUESTION
    opens |= np.diff(topic_of[order], prepend=-1) != 0
    first = order[opens]
    ids = answers["id"].to_numpy()[first] - 1
    parents = np.empty(len(order), np.int64)
    parents[order] = ids[np.cumsum(opens) - 1]
    titles, bodies = (
        _draw_texts(topics, topic_of[first], np.full(len(first), length), random)
        for length in (WORDS_PER_TITLE, simulation.words_per_answer)
    )
    questions = {
        "id": ids,
        "post_type_id": np.full(len(ids), 1),
        "owner_user_id": random.integers(1, simulation.users + 1, len(ids)),
        "creation_date": _times(days[first] - random.random(len(ids)) * simulation.days / 100),
        "score": np.zeros(len(ids), np.int64),
        "body": bodies,
        "title": titles,
    }
    return pa.table(questions), parents


def draw_block(simulation: Simulation, topics: Topics, block: int) -> Block:
    random = np.random.default_rng([simulation.seed, 1, block])
    first_user, topic_count = block * users_per_block(simulation), simulation.topics
    user_ids = (
        np.arange(first_user, min(first_user + users_per_block(simulation), simulation.users)) + 1
    )

    skill, own_activity = random.standard_normal((2, len(user_ids)))
    expertise = math.sqrt(simulation.shared_skill) * skill[:, None]
    expertise = expertise + math.sqrt(1 - simulation.shared_skill) * random.standard_normal(
        (len(user_ids), topic_count)
    )
    interest = random.dirichlet(
        np.full(topic_count, simulation.alpha or 50 / topic_count), len(user_ids)
    )
    link = simulation.activity_skill_correlation
    activity = _log_normal(
        simulation.activity_spread, link * skill + math.sqrt(1 - link**2) * own_activity
    )
    # Exponential gaps make a Poisson process: a Poisson count, at uniform times.
    counts = random.poisson(simulation.answers_per_user * activity)
    if block == 0 and simulation.busiest_user_answers:
        counts[0] = simulation.busiest_user_answers

    users = np.repeat(np.arange(len(user_ids)), counts)
    elapsed = random.random(len(users))
    elapsed = elapsed[np.lexsort((elapsed, users))]
    days = simulation.days * (QUIET_SHARE + (1 - QUIET_SHARE) * elapsed)
    by_cell = random.multinomial(counts, interest)
    topic_of = np.repeat(np.tile(np.arange(topic_count), len(user_ids)), by_cell.ravel())
    topic_of = topic_of[np.lexsort((random.random(len(users)), users))]

    log_means = simulation.intercept + simulation.expertise * expertise[users, topic_of]
    log_means += simulation.vote_trend * (elapsed - 0.5)
    votes, popularity = _draw_votes(
        users, days, log_means, simulation.popularity, simulation.dispersion, random
    )
    if (votes < 0).any():
        raise InputError(
            f"The votes diverge: popularity feeds back until an answer expects over {DIVERGED_MEAN:,.0f}. "
            "Raise --days, or lower --popularity, --intercept or --answers-per-user. At the paper's "
            "settings this befalls a rare lucky user, and another --seed will do."
        )

    spread = _log_normal(simulation.length_spread, random.standard_normal(len(users)))
    lengths = np.maximum(np.round(simulation.words_per_answer * spread), 1).astype(np.int64)
    ids = block * IDS_PER_BLOCK + 2 * np.arange(1, len(users) + 1)
    answers = pa.table(
        {
            "id": ids,
            "post_type_id": np.full(len(ids), 2),
            "owner_user_id": user_ids[users],
            "creation_date": _times(days),
            "score": votes,
            "body": _draw_texts(topics, topic_of, lengths, random),
        }
    )
    questions, parents = _questions(answers, topic_of, days, topics, simulation, random)
    posts = [answers.append_column("parent_id", pa.array(parents)), questions]
    return Block(
        posts=pa.concat_tables(posts, promote_options="default"),
        answers=pa.table(
            {
                "answer_id": ids,
                "user_id": user_ids[users],
                "topic": topic_of,
                "popularity": popularity,
            }
        ),
        expertise=pa.table(
            {
                "user_id": np.repeat(user_ids, topic_count),
                "topic": np.tile(np.arange(topic_count), len(user_ids)),
                "interest": interest.ravel(),
                "expertise": expertise.ravel(),
                "skill": np.repeat(skill, topic_count),
            }
        ),
    )
