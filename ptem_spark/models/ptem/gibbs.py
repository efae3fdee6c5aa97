"""One Gibbs sweep over a shard (the paper's Algorithm 1).

For each user it draws expertise given their topics (3.8), then each answer's topic (3.6).
Expertise is drawn afresh every sweep, so topics are the only state that a sweep leaves.
"""

import math
from typing import NamedTuple

import numpy as np

from ptem_spark.common.arrays import Array
from ptem_spark.kernels.compiling import helper, kernel
from ptem_spark.kernels.randomness import standard_normal, uniform
from ptem_spark.models.ptem.cells import (
    Cells,
    bounded_exp,
    draw_expertise,
    group_by_topic,
    log_likelihood,
)
from ptem_spark.models.ptem.shard import Texts
from ptem_spark.models.ptem.word_term import (
    ABSENT,
    TOKEN,
    Text,
    multiply_words,
    sum_weights,
    weigh_topics,
)

# Below this, the weights that `weigh_topics` counted as zero could matter.
SMALLEST_TRUSTED_SUM = 1e-11
SETTLED = 0.995
"""An answer is settled if its words and author give its topic at least this chance."""


class Votes(NamedTuple):
    counts: Array
    """The votes, (A,)."""
    rates: Array
    """Their mean at zero expertise, divided by the dispersion ξ, (A,)."""
    scale: float
    """β1. At zero, votes say nothing of topics and no expertise is drawn."""
    dispersion: float


class Workspace(NamedTuple):
    """Each array holds while one answer is drawn, and all but the first are (K+,)."""

    tokens: Array
    fractions: Array
    powers: Array
    weights: Array
    interest: Array
    """The user's other answers on the topic, plus α."""
    expertise: Array
    """NaN for a cell with no answers until a draw looks at it, which is when it is drawn."""
    corrected_for: Array
    """The last answer for which the weight took in the vote term."""
    answers_on: Array
    tokens_on: Array
    masses: Array
    """The topic's other tokens, plus Σγ."""
    padding: Array


class Priors(NamedTuple):
    topics: int
    alpha: float
    gamma: Array
    """γ_w, (D,)."""
    word_mass: float
    """Its sum."""


@helper
def _add_tokens(texts: Texts, answer: int, topic: int, word_topic: Array, change: int) -> None:
    for token in range(texts.token_starts[answer], texts.token_starts[answer + 1]):
        word_topic[np.uint32(texts.words[np.uint64(token)]), np.uint32(topic)] += change


@kernel
def count_words(texts: Texts, topics: Array, word_topic: Array) -> None:
    for answer in range(len(topics)):
        if topics[answer] >= 0:
            _add_tokens(texts, answer, topics[answer], word_topic, 1)


@kernel
def mark_words(texts: Texts, answers: Array, is_used: Array) -> int:
    """Those of some answers. Returns their number of tokens."""
    tokens = 0
    for answer in answers:
        own = texts.words[texts.token_starts[answer] : texts.token_starts[answer + 1]]
        for word in own:
            is_used[np.uint32(word)] = True
        tokens += len(own)
    return tokens


@helper
def _pick(weights: Array, weight_sum: float, likely: int, stream: Array) -> int:
    rest = uniform(stream) * weight_sum - weights[likely]
    chosen = likely
    if rest >= 0:
        for topic in range(len(weights)):
            if topic != likely and weights[topic] > 0:
                chosen = topic
                rest -= weights[topic]
                if rest < 0:
                    break
    return chosen


@helper
def _log_vote_term(votes: Votes, answer: int, topic: int, work: Workspace, stream: Array) -> float:
    if math.isnan(work.expertise[topic]):
        work.expertise[topic] = standard_normal(stream)
    log_factor = votes.scale * work.expertise[topic]
    odds = votes.rates[answer] * bounded_exp(log_factor)
    return log_likelihood(votes.counts[answer], odds, log_factor, votes.dispersion)


@helper
def _pick_by_logarithms(
    votes: Votes, answer: int, topic_count: int, work: Workspace, stream: Array
) -> int:
    """Equation 3.6 as written, for an answer whose votes overrule its words."""
    best, chosen = -math.inf, 0
    for topic in range(topic_count):
        score = math.log(work.fractions[topic] * work.interest[topic])
        score += work.powers[topic] * math.log(2) + _log_vote_term(
            votes, answer, topic, work, stream
        )
        score -= math.log(-math.log(uniform(stream)))
        if score > best:
            best, chosen = score, topic
    return chosen


@helper
def _pick_with_votes(
    votes: Votes,
    answer: int,
    likely: int,
    topic_count: int,
    weight_sum: float,
    work: Workspace,
    stream: Array,
) -> int:
    """An exact draw that computes the vote term only for the topics that it proposes.

    This is adaptive rejection: the term starts at its upper bound, where the mean equals the
    votes, and takes its true value once a proposal of the topic is turned down.
    """
    count, odds = votes.counts[answer], votes.counts[answer] / votes.dispersion
    bound = 0.0
    if count > 0:
        bound = log_likelihood(count, odds, math.log(odds / votes.rates[answer]), votes.dispersion)
    while weight_sum > SMALLEST_TRUSTED_SUM:
        topic = _pick(work.weights, weight_sum, likely, stream)
        if work.corrected_for[topic] == answer:
            return topic
        share = math.exp(_log_vote_term(votes, answer, topic, work, stream) - bound)
        if uniform(stream) < share:
            return topic
        work.weights[topic] *= share
        work.corrected_for[topic] = answer
        weight_sum = sum_weights(work.weights)
    return _pick_by_logarithms(votes, answer, topic_count, work, stream)


@helper
def _count_answer(work: Workspace, topic: int, answers: int, tokens: int, priors: Priors) -> None:
    work.answers_on[topic] += answers
    work.tokens_on[topic] += tokens
    work.interest[topic] = work.answers_on[topic] + priors.alpha
    work.masses[topic] = work.tokens_on[topic] + priors.word_mass


@helper
def _begin_user(cells: Cells, votes: Votes, priors: Priors, work: Workspace, stream: Array) -> None:
    for topic in range(priors.topics):
        work.answers_on[topic] = cells.starts[topic + 1] - cells.starts[topic]
        work.interest[topic] = work.answers_on[topic] + priors.alpha
        work.expertise[topic] = math.nan
    if votes.scale > 0:
        for topic in range(priors.topics):
            if work.answers_on[topic]:
                drawn = draw_expertise(cells, topic, votes.scale, votes.dispersion, stream)
                work.expertise[topic] = drawn


@helper
def _redraw_topic(
    texts: Texts,
    votes: Votes,
    answer: int,
    old: int,
    word_topic: Array,
    priors: Priors,
    work: Workspace,
    stream: Array,
) -> tuple[int, bool]:
    """Also says whether the answer is settled."""
    length = texts.token_starts[answer + 1] - texts.token_starts[answer]
    if old >= 0:
        _count_answer(work, old, -1, -length, priors)
    words = texts.words[texts.token_starts[answer] : texts.token_starts[answer + 1]]
    text = Text(words, work.tokens)
    multiply_words(text, old, word_topic, work.masses, priors.gamma, work.fractions, work.powers)
    weight_sum = weigh_topics(
        work.fractions, work.powers, work.padding, work.interest, work.weights
    )
    is_likely = work.weights[max(old, 0)] > SETTLED * weight_sum
    if votes.scale > 0:
        new = _pick_with_votes(votes, answer, max(old, 0), priors.topics, weight_sum, work, stream)
    else:
        new = _pick(work.weights, weight_sum, max(old, 0), stream)
    _count_answer(work, new, 1, length, priors)
    if new != old:
        _add_tokens(texts, answer, new, word_topic, 1)
        if old >= 0:
            _add_tokens(texts, answer, old, word_topic, -1)
    return new, is_likely and new == old


@kernel
def sweep_shard(
    texts: Texts,
    votes: Votes,
    is_sampled: Array,
    topics: Array,
    word_topic: Array,
    topic_tokens: Array,
    priors: Priors,
    cells: Cells,
    stream: Array,
) -> Array:
    """Redraws `topics` for the sampled answers, and returns which of them are settled.

    Those three are (A,). It keeps `word_topic`, (D, K+), in step. `topic_tokens` has its sums.
    """
    is_settled, width = np.zeros(len(topics), np.bool_), word_topic.shape[1]
    work = Workspace(
        tokens=np.empty(np.diff(texts.token_starts).max(), TOKEN),
        fractions=np.empty(width, np.float32),
        powers=np.empty(width, np.int32),
        weights=np.empty(width, np.float32),
        interest=np.zeros(width, np.float32),
        expertise=np.empty(width, np.float64),
        corrected_for=np.empty(width, np.int64),
        answers_on=np.zeros(width, np.int64),
        tokens_on=topic_tokens.copy(),
        masses=np.empty(width, np.float32),
        padding=np.empty(width, np.int32),
    )
    for topic in range(width):
        work.corrected_for[topic] = -1
        work.masses[topic] = work.tokens_on[topic] + priors.word_mass
        work.padding[topic] = 0 if topic < priors.topics else ABSENT

    for user in range(len(texts.user_starts) - 1):
        first, last = texts.user_starts[user], texts.user_starts[user + 1]
        if not is_sampled[first:last].any():
            continue
        group_by_topic(cells, first, last, topics, votes.counts, votes.rates)
        _begin_user(cells, votes, priors, work, stream)
        for answer in range(first, last):
            if is_sampled[answer]:
                topics[answer], is_settled[answer] = _redraw_topic(
                    texts, votes, answer, topics[answer], word_topic, priors, work, stream
                )
    return is_settled
