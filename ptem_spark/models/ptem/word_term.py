"""The word term of equation 3.6, for sixteen topics at a time and with no logarithm.

Each topic's running product is held as a float in [1, 2) and an integer power of two, so no
length of answer can overflow or underflow it.
"""

from typing import NamedTuple

import numpy as np

from ptem_spark.common.arrays import Array
from ptem_spark.kernels import lanes
from ptem_spark.kernels.compiling import helper
from ptem_spark.kernels.lanes import WIDTH, Lanes

FRACTION_BITS = 23
FRACTION_MASK = 2**FRACTION_BITS - 1
ONE_BITS = 127 << FRACTION_BITS
# Shrinks every topic's denominator alike, so that a product of four factors fits a float for
# any γ from 1e-6 up and any topic of up to 1e11 tokens.
DENOMINATOR_SCALE = np.float32(2.0**-26)
LOWEST_POWER = -100
"""A topic's weight counts as zero below two to this power of the largest."""
ABSENT = -(2**30)
LANE_NUMBERS = np.arange(WIDTH, dtype=np.int32)


TOKEN = np.dtype(
    [("row", np.int64), ("repeats", np.int32), ("gamma", np.float32), ("extra", np.float32)]
)
"""Where its word's counts are, how often the word came before it, γ_w, and the sum of those two."""


class Text(NamedTuple):
    words: Array
    """An answer's, in rising order."""
    tokens: Array
    """Room for a TOKEN for each."""


@helper
def _note_tokens(text: Text, word_topic: Array, gamma: Array) -> None:
    last, count, width = -1, 0, word_topic.shape[1]
    for place in range(np.uint64(len(text.words))):
        count, last = (count + 1) & -int(text.words[place] == last), text.words[place]
        token, prior = text.tokens[place], gamma[np.uint32(last)]
        token.row, token.repeats = last * width, count
        lanes.prefetch(word_topic, token.row)
        lanes.prefetch(word_topic, token.row + WIDTH)
        token.gamma, token.extra = prior, prior + np.float32(count)


@helper
def _normalized(product: Lanes, power: Lanes) -> tuple[Lanes, Lanes]:
    bits = lanes.to_bits(product)
    return lanes.from_bits((bits & FRACTION_MASK) | ONE_BITS), power + (bits >> FRACTION_BITS)


@helper
def _factor(
    text: Text, place: int, word_topic: Array, block: int, own: Lanes, has_own: bool
) -> Lanes:
    token = text.tokens[np.uint64(place)]
    counts = lanes.load(word_topic, token.row + block)
    # A large table is not in the cache, and the processor does not foresee the row's next blocks.
    lanes.prefetch(word_topic, token.row + block + 2 * WIDTH)
    if not has_own:
        return lanes.to_floats(counts) + token.extra
    # In the answer's own topic the count still holds the answer. There the product is the same
    # taken downward from count - 1, and -1 - repeats is `repeats ^ own`.
    return lanes.to_floats(counts + (own ^ token.repeats)) + token.gamma


@helper
def _multiply_block(
    text: Text, word_topic: Array, block: int, mass: Lanes, own: Lanes, has_own: bool
) -> tuple[Lanes, Lanes]:
    """`own` masks the answer's own topic. It is compiled twice, so that other blocks do less."""
    last, fraction, power = len(text.words), lanes.floats(1), lanes.integers(0)
    # The own topic's denominators fall with its counts, or a nearly empty one would overflow.
    step = lanes.to_floats(own | 1) * DENOMINATOR_SCALE
    place = lanes.to_floats(own & np.int32(last - 4)) * DENOMINATOR_SCALE
    token = 0
    while token + 4 <= last:
        above = (
            _factor(text, token, word_topic, block, own, has_own)
            * _factor(text, token + 1, word_topic, block, own, has_own)
        ) * (
            _factor(text, token + 2, word_topic, block, own, has_own)
            * _factor(text, token + 3, word_topic, block, own, has_own)
        )
        # m (m + 1) (m + 2) (m + 3) is n (n + 2) with n = m (m + 3).
        low = mass + place
        outer = low * (low + np.float32(3) * DENOMINATOR_SCALE)
        below = outer * (outer + np.float32(2) * DENOMINATOR_SCALE * DENOMINATOR_SCALE)
        fraction, power = _normalized(fraction * (above / below), power)
        token, place = token + 4, place + step * np.float32(4)
    place = place + lanes.to_floats(own & 3) * DENOMINATOR_SCALE
    while token < last:
        above = _factor(text, token, word_topic, block, own, has_own)
        fraction = fraction * (above / (mass + place))
        token, place = token + 1, place + step
    return _normalized(fraction, power)


@helper
def multiply_words(
    text: Text,
    topic: int,
    word_topic: Array,
    masses: Array,
    gamma: Array,
    fractions: Array,
    powers: Array,
) -> None:
    """Sets `fractions * 2**powers` to each topic's word term, up to a common factor.

    `word_topic`, (D, K+), counts the answer in `topic`. `masses`, each topic's tokens plus Σγ, does
    not. It and the two results are (K+,), and `gamma` is (D,).
    """
    _note_tokens(text, word_topic, gamma)
    for block in range(0, word_topic.shape[1], WIDTH):
        mass = lanes.load(masses, block) * DENOMINATOR_SCALE
        if block <= topic < block + WIDTH:
            own = lanes.mask_where_equal(lanes.load(LANE_NUMBERS, 0), topic - block)
            fraction, power = _multiply_block(text, word_topic, block, mass, own, True)
        else:
            none = lanes.integers(0)
            fraction, power = _multiply_block(text, word_topic, block, mass, none, False)
        lanes.store(fractions, block, fraction)
        lanes.store(powers, block, power)


@helper
def weigh_topics(
    fractions: Array,
    powers: Array,
    padding: Array,
    interest: Array,
    weights: Array,
) -> float:
    """Sets `weights` to `interest` times the word term, the largest term near 1; returns their sum.

    `padding` is ABSENT for lanes past the last topic and 0 elsewhere.
    """
    highest = lanes.integers(ABSENT)
    for block in range(0, len(weights), WIDTH):
        highest = lanes.maximum(highest, lanes.load(powers, block) + lanes.load(padding, block))
    top = lanes.largest(highest)
    sums = lanes.floats(0)
    for block in range(0, len(weights), WIDTH):
        power = lanes.load(powers, block) + lanes.load(padding, block) - top
        fraction = lanes.load(fractions, block)
        power = lanes.maximum(power, LOWEST_POWER)
        bits = lanes.to_bits(fraction) + power * 2**FRACTION_BITS
        kept = lanes.mask_where_equal(power, LOWEST_POWER) ^ -1
        weight = lanes.from_bits(bits & kept) * lanes.load(interest, block)
        lanes.store(weights, block, weight)
        sums = sums + weight
    return float(lanes.total(sums))


@helper
def sum_weights(weights: Array) -> float:
    sums = lanes.floats(0)
    for block in range(0, len(weights), WIDTH):
        sums = sums + lanes.load(weights, block)
    return float(lanes.total(sums))
