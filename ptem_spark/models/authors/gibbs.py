"""One Gibbs sweep over a shard's tokens (equation 11), for all three models.

A token's source and topic are drawn together, with the source limited to the present one and one
other of its thread's, picked evenly. Either of the two picks the other with the same chance, so
the draw keeps equation 10's distribution, and its cost does not grow with the thread's sources.

A draw is one long chain of dependent instructions, so several are made side by side, as one block.
A block's tokens share no word and no source. They then interact only through the topics' totals,
and rejection takes that in exactly.
"""

from typing import Any, NamedTuple

import numpy as np

from ptem_spark.common.arrays import Array
from ptem_spark.kernels import lanes
from ptem_spark.kernels.compiling import helper, kernel
from ptem_spark.kernels.lanes import WIDTH
from ptem_spark.kernels.randomness import STRIDE, scrambled, two_uniforms, uniform
from ptem_spark.models.authors.shard import Threads

LARGEST_BLOCK = 16
IDLE = -1
AHEAD = np.uint64(8)
CURSOR = np.dtype(
    [
        (name, np.int64)
        for name in ("next", "stop", "thread", "token", "end", "first", "others", "has_proposal")
    ]
)
"""Goes through a range of threads, and gives each block one token."""
DRAW = np.dtype(
    [
        *((name, np.uint32) for name in ("token", "word", "source", "proposal", "topic")),
        *((name, np.float32) for name in ("own", "other", "between", "down")),
    ]
)


class Assignments(NamedTuple):
    """z and the source of each token, (N,)."""

    topics: Array
    sources: Array


class Priors(NamedTuple):
    topics: int
    alpha: float
    gamma: Array
    """γ_w, (D,)."""
    word_mass: float
    """Its sum."""
    authority: Array
    """Each source's weight is this, plus `learning` times its tokens."""
    learning: float


class Counts(NamedTuple):
    """Of tokens: (D, K+), (sources, K+), (sources,) and (K+,)."""

    word_topic: Array
    source_topic: Array
    by_source: Array
    by_topic: Array


class Block(NamedTuple):
    draws: Array
    inverses: Array
    """Of each topic's tokens plus Σγ, without the block's tokens. Zero past the last topic."""
    sums: Array
    """For each draw, a row with each lane's running sums, and then the lanes' running totals."""


@kernel
def initialize_tokens(
    threads: Threads, chosen: Array, cumulative: Array, drawn: Assignments, stream: Array
) -> None:
    """For the chosen threads, draws sources evenly and topics by each word's `cumulative` shares."""
    for thread in np.flatnonzero(chosen):
        first, last = threads.source_starts[thread], threads.source_starts[thread + 1]
        for token in range(threads.token_starts[thread], threads.token_starts[thread + 1]):
            shares = cumulative[min(threads.words[token], len(cumulative) - 1)]
            drawn.topics[token] = np.searchsorted(shares, uniform(stream) * shares[-1])
            drawn.sources[token] = threads.sources[first + int(uniform(stream) * (last - first))]


@kernel
def count_by_topic(rows: Array, topics: Array, counts: Array) -> None:
    for token in range(len(topics)):
        if topics[token] >= 0:
            counts[np.uint32(rows[token]), np.uint32(topics[token])] += 1


@helper
def _move_on(cursors: Array, threads: Threads, chosen: Array, is_held: Array) -> bool:
    """Gives idle cursors their next threads, but for those whose sources another holds.

    Returns whether any cursor has a thread.
    """
    for cursor in cursors:
        if cursor.thread != IDLE and cursor.token == cursor.end:
            for place in range(cursor.first, cursor.first + cursor.others + 1):
                is_held[threads.sources[place]] = False
            cursor.thread, cursor.token = IDLE, 0
    is_working = False
    for cursor in cursors:
        if cursor.thread == IDLE and cursor.next < cursor.stop:
            thread, is_free = chosen[cursor.next], True
            first, last = threads.source_starts[thread], threads.source_starts[thread + 1]
            for place in range(first, last):
                is_free &= not is_held[threads.sources[place]]
            if is_free:
                for place in range(first, last):
                    is_held[threads.sources[place]] = True
                cursor.thread, cursor.first, cursor.others = thread, first, last - first - 1
                cursor.token = threads.token_starts[thread]
                cursor.end = threads.token_starts[thread + 1]
                cursor.next, cursor.has_proposal = cursor.next + 1, cursor.others > 0
        is_working |= cursor.thread != IDLE
    return is_working


@helper
def _count(counts: Counts, word: np.uint32, source: np.uint32, topic: np.uint32, by: int) -> None:
    counts.word_topic[word, topic] += by
    counts.source_topic[source, topic] += by
    counts.by_source[source] += by


@helper
def _scale(priors: Priors, tokens: Array, source: int) -> np.float32:
    """Equation 11's last factor, over its second factor's denominator."""
    count = np.float32(tokens[np.uint32(source)])
    weight = priors.authority[np.uint32(source)] + np.float32(priors.learning) * count
    return np.float32(weight / (count + np.float32(priors.topics * priors.alpha)))


@helper
def _take_out(
    cursor: Any, draw: Any, threads: Threads, drawn: Assignments, counts: Counts, bits: np.uint64
) -> None:
    """Takes the cursor's token out of the counts, and picks its proposal source."""
    token = np.uint64(cursor.token)
    word, source = np.uint32(threads.words[token]), np.uint32(drawn.sources[token])
    topic = np.uint32(drawn.topics[token])
    # The cursors read more streams than the processor follows by itself.
    lanes.prefetch(threads.words, token + AHEAD)
    lanes.prefetch(drawn.sources, token + AHEAD)
    lanes.prefetch(drawn.topics, token + AHEAD)
    place = cursor.first + np.int64(
        (bits >> np.uint64(32)) * np.uint64(cursor.others) >> np.uint64(32)
    )
    # A thread's only source is its own proposal.
    place += (threads.sources[np.uint64(place)] >= np.int32(source)) & cursor.has_proposal
    draw.proposal, draw.between = threads.sources[np.uint64(place)], two_uniforms(bits)[1]
    draw.token, draw.word, draw.source, draw.topic = token, word, source, topic
    _count(counts, word, source, topic, -1)
    counts.by_topic[topic] -= 1
    cursor.token += 1
    width = counts.word_topic.shape[1]
    following = threads.words[min(token + np.uint64(1), np.uint64(len(threads.words) - 1))] * width
    for group in range(0, width, WIDTH):
        lanes.prefetch(counts.word_topic, following + group)


@helper
def _invert(block: Block, counts: Counts, priors: Priors, topic: np.uint32) -> None:
    block.inverses[topic] = np.float32(1) / np.float32(counts.by_topic[topic] + priors.word_mass)


@helper
def _weigh(block: Block, size: int, counts: Counts, priors: Priors) -> None:
    width, alpha = counts.word_topic.shape[1], np.float32(priors.alpha)
    for draw in block.draws[:size]:
        _invert(block, counts, priors, draw.topic)
        draw.own = _scale(priors, counts.by_source, draw.source)
        draw.other = _scale(priors, counts.by_source, draw.proposal)
    for place in range(size):
        draw, row = block.draws[place], place * (width + WIDTH)
        own, other, gamma = draw.own, draw.other, priors.gamma[draw.word]
        word, source, proposal = draw.word * width, draw.source * width, draw.proposal * width
        base, running = alpha * (own + other), lanes.floats(0)
        for group in range(0, width, WIDTH):
            mine = lanes.to_floats(lanes.load(counts.source_topic, source + group))
            theirs = lanes.to_floats(lanes.load(counts.source_topic, proposal + group))
            uses = lanes.to_floats(lanes.load(counts.word_topic, word + group)) + gamma
            fit = uses * lanes.load(block.inverses, group)
            running = running + fit * (mine * own + theirs * other + base)
            lanes.store(block.sums, row + group, running)
    for place in range(size):
        end = place * (width + WIDTH) + width
        lanes.store(block.sums, end, lanes.running_totals(lanes.load(block.sums, end - WIDTH)))


@helper
def _propose(block: Block, size: int, topics: int, seed: np.uint64) -> None:
    """Draws a lane by its total, then a topic by the lane's running sums."""
    sums, width = block.sums, len(block.inverses)
    for place in range(size):
        draw, end = block.draws[place], place * (width + WIDTH) + width
        seed += STRIDE
        across, draw.down = two_uniforms(scrambled(seed))
        limit = sums[np.uint64(end + WIDTH - 1)] * across
        draw.topic = min(lanes.count_at_most(lanes.load(sums, end), limit), min(topics, WIDTH) - 1)
    for place in range(size):
        draw = block.draws[place]
        at, passed = place * (width + WIDTH) + draw.topic, 0
        limit = draw.down * sums[np.uint64(at + width - WIDTH)]
        for group in range(at, at + width - WIDTH, WIDTH):
            passed += sums[np.uint64(group)] <= limit
        draw.topic += WIDTH * passed


@helper
def _accept(block: Block, size: int, counts: Counts, priors: Priors, bits: np.uint64) -> bool:
    """Each token was weighed as if the block's earlier ones were in no topic."""
    excess = 1.0
    for draw in block.draws[:size]:
        excess *= (counts.by_topic[draw.topic] + priors.word_mass) * block.inverses[draw.topic]
        counts.by_topic[draw.topic] += 1
    if two_uniforms(bits)[0] * excess < 1:
        return True
    for draw in block.draws[:size]:
        counts.by_topic[draw.topic] -= 1
    return False


@helper
def _put_back(block: Block, size: int, drawn: Assignments, counts: Counts, priors: Priors) -> None:
    """Draws each token's source given its topic, and counts it."""
    alpha = np.float32(priors.alpha)
    for draw in block.draws[:size]:
        own = draw.own * (np.float32(counts.source_topic[draw.source, draw.topic]) + alpha)
        other = draw.other * (np.float32(counts.source_topic[draw.proposal, draw.topic]) + alpha)
        draw.source += (draw.proposal - draw.source) * (draw.between * (own + other) >= own)
    for draw in block.draws[:size]:
        token, word, source, topic = draw.token, draw.word, draw.source, draw.topic
        _count(counts, word, source, topic, 1)
        _invert(block, counts, priors, topic)
        drawn.topics[token], drawn.sources[token] = topic, source


@kernel
def sweep_tokens(
    threads: Threads,
    is_sampled: Array,
    drawn: Assignments,
    word_topic: Array,
    source_topic: Array,
    topic_tokens: Array,
    priors: Priors,
    sums: Array,
    seed: np.uint64,
) -> None:
    """Redraws the tokens of the sampled threads, and keeps both tables of counts in step."""
    words, width = word_topic.shape
    by_source = np.zeros(len(source_topic), np.int64)
    counts = Counts(word_topic, source_topic, by_source, topic_tokens.astype(np.float64))
    for source in range(len(source_topic)):
        counts.by_source[source] = source_topic[source].sum()
    block = Block(np.zeros(LARGEST_BLOCK, DRAW), np.zeros(width, np.float32), sums)
    for topic in range(priors.topics):
        _invert(block, counts, priors, np.uint32(topic))

    chosen = np.flatnonzero(is_sampled & (threads.token_starts[1:] > threads.token_starts[:-1]))
    # With little prior mass, a large block that meets in an empty topic would seldom be accepted.
    cursors: Array = np.zeros(min(1 + int(priors.word_mass * 2), LARGEST_BLOCK), CURSOR)
    for number, cursor in enumerate(cursors):
        cursor.next = len(chosen) * number // len(cursors)
        cursor.stop, cursor.thread = len(chosen) * (number + 1) // len(cursors), IDLE
    is_held, last_turn = np.zeros(len(source_topic), np.bool_), np.zeros(words, np.int64)
    turn, must_move = 0, True

    while not must_move or _move_on(cursors, threads, chosen, is_held):
        size, turn, must_move = 0, turn + 1, False
        for cursor in cursors:
            next_word = np.uint32(threads.words[np.uint64(cursor.token)])
            if cursor.thread != IDLE and last_turn[next_word] != turn:
                last_turn[next_word], seed = turn, seed + STRIDE
                _take_out(
                    cursor, block.draws[np.uint64(size)], threads, drawn, counts, scrambled(seed)
                )
                size, must_move = size + 1, must_move | (cursor.token == cursor.end)
        _weigh(block, size, counts, priors)
        while True:
            _propose(block, size, priors.topics, seed)
            seed += STRIDE * np.uint64(size + 1)
            if _accept(block, size, counts, priors, scrambled(seed)):
                break
        _put_back(block, size, drawn, counts, priors)
