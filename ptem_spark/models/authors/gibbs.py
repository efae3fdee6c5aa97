"""One Gibbs sweep over a shard's tokens (equation 11), for all three models.

A token's source and topic are drawn together, with the source limited to the present one and one
other of its thread's, picked evenly. Either of the two picks the other with the same chance, so
the draw keeps equation 10's distribution, and its cost does not grow with the thread's sources.
"""

from typing import NamedTuple

import numpy as np

from ptem_spark.arrays import Array
from ptem_spark.models import lanes
from ptem_spark.models.authors.shard import Threads
from ptem_spark.models.compiling import helper, kernel
from ptem_spark.models.lanes import WIDTH
from ptem_spark.models.randomness import STRIDE, scrambled, two_uniforms, uniform

SLACK = 0.002
ONE_HOT = np.eye(WIDTH, dtype=np.int32).ravel()


class Assignments(NamedTuple):
    """For each token."""

    topics: Array
    sources: Array


class Priors(NamedTuple):
    topics: int
    alpha: float
    gamma: float
    authority: Array
    """Each source's weight is this, plus `learning` times its tokens."""
    learning: float


class Masses(NamedTuple):
    """Each topic's tokens plus W·γ.

    A draw divides by a floor that seldom changes, and rejection makes up the difference. That keeps
    it exact, and spares it from waiting for a division by the last draw's result.
    """

    true: Array
    floors: Array
    inverses: Array


@kernel
def scatter_tokens(
    threads: Threads, chosen: Array, cumulative: Array, drawn: Assignments, stream: Array
) -> None:
    """For the chosen threads, draws sources evenly and topics by each word's `cumulative` shares."""
    for thread in np.flatnonzero(chosen):
        first, last = threads.seat_starts[thread], threads.seat_starts[thread + 1]
        for token in range(threads.token_starts[thread], threads.token_starts[thread + 1]):
            shares = cumulative[min(threads.words[token], len(cumulative) - 1)]
            drawn.topics[token] = np.searchsorted(shares, uniform(stream) * shares[-1])
            drawn.sources[token] = threads.seated[first + int(uniform(stream) * (last - first))]


@kernel
def count_by_topic(rows: Array, topics: Array, counts: Array) -> None:
    for token in range(len(topics)):
        if topics[token] >= 0:
            counts[np.uint32(rows[token]), np.uint32(topics[token])] += 1


@helper
def _set_floor(masses: Masses, topic: np.uint32) -> None:
    masses.floors[topic] = masses.true[topic] * (1 - SLACK)
    masses.inverses[topic] = 1 / masses.floors[topic]


@helper
def _count(counts: Array, row: int, topic: int, by: int) -> None:
    # Whole lanes are stored, because a vector load after a single number's store must wait for it.
    at = row * counts.shape[1] + (topic & -WIDTH)
    change = lanes.load(ONE_HOT, (topic & WIDTH - 1) * WIDTH) * by
    lanes.store(counts, at, lanes.load(counts, at) + change)


@helper
def _scale(priors: Priors, tokens: Array, source: int) -> np.float32:
    """Equation 11's last factor, over its second factor's denominator."""
    count = np.float32(tokens[np.uint32(source)])
    weight = priors.authority[np.uint32(source)] + np.float32(priors.learning) * count
    return np.float32(weight / (count + np.float32(priors.topics * priors.alpha)))


@helper
def _pick(
    running: Array, sums: lanes.Lanes, topics: int, across: np.float32, down: np.float32
) -> int:
    """Draws a lane by its sum, then a block by the lane's `running` sums."""
    totals = lanes.running_totals(sums)
    lane = min(lanes.count_at_most(totals, lanes.last(totals) * across), min(topics, WIDTH) - 1)
    target, block = running[np.uint64(len(running) - WIDTH + lane)] * down, 0
    size = len(running) // WIDTH
    while size > 1:
        half = size // 2
        block += half * (running[np.uint64((block + half - 1) * WIDTH + lane)] <= target)
        size -= half
    return int(block * WIDTH + lane)


@kernel
def sweep_tokens(
    threads: Threads,
    taking_part: Array,
    drawn: Assignments,
    word_topic: Array,
    source_topic: Array,
    priors: Priors,
    workspace: Array,
    seed: np.uint64,
) -> None:
    """Redraws the tokens of the threads taking part, and keeps both tables of counts in step.

    The tables' rows are padded with zeros to whole blocks of lanes. `workspace` is two such rows of
    float zeros.
    """
    words, width = word_topic.shape
    true, tokens = np.full(width, words * priors.gamma), np.zeros(len(source_topic), np.int64)
    for word in range(words):
        for topic in range(width):
            true[topic] += word_topic[word, topic]
    for source in range(len(source_topic)):
        tokens[source] = source_topic[source].sum()
    masses, running = Masses(true, np.zeros(width), workspace[0]), workspace[1]
    for topic in range(priors.topics):
        _set_floor(masses, np.uint32(topic))
    alpha, gamma = np.float32(priors.alpha), np.float32(priors.gamma)

    for thread in np.flatnonzero(taking_part):
        first = threads.seat_starts[thread]
        others = threads.seat_starts[thread + 1] - first - 1
        last_seated, has_rival = threads.seated[first + others], np.float32(others > 0)
        for place in range(threads.token_starts[thread], threads.token_starts[thread + 1]):
            token, seed = np.uint64(place), seed + STRIDE
            bits = scrambled(seed)
            seat = np.int64((bits >> np.uint64(32)) * np.uint64(others) >> np.uint64(32))
            word, source = threads.words[token], drawn.sources[token]
            rival = threads.seated[np.uint64(first + seat)]
            rival = last_seated if rival == source else rival

            topic = drawn.topics[token]
            _count(word_topic, word, topic, -1)
            _count(source_topic, source, topic, -1)
            tokens[np.uint32(source)] -= 1
            true[np.uint32(topic)] -= 1
            if true[np.uint32(topic)] < masses.floors[np.uint32(topic)]:
                _set_floor(masses, np.uint32(topic))

            own, other = _scale(priors, tokens, source), _scale(priors, tokens, rival) * has_rival
            base, sums = alpha * (own + other), lanes.floats(0)
            for block in range(0, width, WIDTH):
                mine = lanes.to_floats(lanes.load(source_topic, source * width + block))
                theirs = lanes.to_floats(lanes.load(source_topic, rival * width + block))
                counts = lanes.to_floats(lanes.load(word_topic, word * width + block)) + gamma
                fit = counts * lanes.load(masses.inverses, block)
                sums = sums + fit * (mine * own + theirs * other + base)
                lanes.store(running, block, sums)
            between = two_uniforms(bits)[1]
            while True:
                seed += STRIDE
                bits = scrambled(seed)
                across, down = two_uniforms(bits)
                topic = _pick(running, sums, priors.topics, across, down)
                chance = two_uniforms(scrambled(bits))[0]
                if chance * true[np.uint32(topic)] < masses.floors[np.uint32(topic)]:
                    break

            own *= np.float32(source_topic[np.uint32(source), np.uint32(topic)]) + alpha
            other *= np.float32(source_topic[np.uint32(rival), np.uint32(topic)]) + alpha
            source += (rival - source) * (between * (own + other) >= own)
            _count(word_topic, word, topic, 1)
            _count(source_topic, source, topic, 1)
            tokens[np.uint32(source)] += 1
            true[np.uint32(topic)] += 1
            if true[np.uint32(topic)] * (1 - 2 * SLACK) > masses.floors[np.uint32(topic)]:
                _set_floor(masses, np.uint32(topic))
            drawn.topics[token], drawn.sources[token] = topic, source
