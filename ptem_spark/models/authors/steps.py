"""What a shard does while an author model's chain runs.

The counts of pairs are made from its state for each sweep, and only for the pairs that occur.
"""

import numpy as np
from scipy import special

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.engines.base import Results
from ptem_spark.engines.counts import SharedCounts
from ptem_spark.kernels.lanes import WIDTH, aligned_zeros
from ptem_spark.kernels.randomness import key_of, open_stream
from ptem_spark.kernels.tally import take_differences
from ptem_spark.models.authors import gibbs
from ptem_spark.models.authors.shard import Shard, State
from ptem_spark.models.convergence import renew_topics
from ptem_spark.models.documents import UNASSIGNED, frozen
from ptem_spark.models.priors import ALPHAS, log_interests


def _drawn(state: State) -> gibbs.Assignments:
    return gibbs.Assignments(state.topics, state.sources)


def _count_into(counts: Array, rows: Array, state: State) -> Array:
    gibbs.count_by_topic(frozen(rows.view()), state.topics, counts)
    return counts


def counts_by(rows: Array, state: State, size: int, width: int) -> Array:
    return _count_into(aligned_zeros(size, width), rows, state)


def source_counts(shard: Shard, state: State, width: int) -> Array:
    return counts_by(state.sources, state, len(shard.source_keys), width)


def _changes(
    shard: Shard, words: SharedCounts, by_word: Array, authors: SharedCounts, by_source: Array
) -> Results:
    """What the shard's own tables have over the shared ones. `by_word` was borrowed."""
    most = 2 * len(shard.words)
    changes = {"word_topic": words.give_back(by_word, shard.distinct_words, most)}
    if shard.model == "at":
        changes["author_topic"] = take_differences(
            by_source, np.arange(len(by_source)), authors.table, shard.source_authors, most
        )
    return changes


def initialize(
    shard: Shard, state: State, *, cumulative: Array, share: float, before: int, key: str
) -> Arrays:
    state.keep_only()
    state.is_sampled = shard.is_within(share, before)
    state.topics = np.full(len(shard.words), UNASSIGNED, np.int16)
    state.sources = np.zeros(len(shard.words), np.int32)
    stream = open_stream(key, shard.index)
    gibbs.initialize_tokens(
        shard.threads, state.is_sampled, frozen(cumulative.view()), _drawn(state), stream
    )
    return {}


def assign_threads(shard: Shard, state: State, *, log_word_probabilities: Array) -> Arrays:
    """Gives all of a thread's tokens the one topic under which they are likeliest."""
    tokens = shard.matrix(len(log_word_probabilities), np.ones(len(shard.words), bool))
    best = np.where(state.is_sampled, (tokens @ log_word_probabilities).argmax(axis=1), UNASSIGNED)
    state.topics = best.astype(np.int16)[shard.thread_of_token]
    return {}


def _thread_counts(shard: Shard, state: State, topic_count: int) -> Array:
    return counts_by(shard.thread_of_token, state, len(shard), topic_count)


def note_topics(shard: Shard, state: State, *, topic_count: int) -> Arrays:
    counts = _thread_counts(shard, state, topic_count)
    best = np.where(counts.any(axis=1), counts.argmax(axis=1), UNASSIGNED)
    state.best_topics = best.astype(np.int16)
    return {"documents": np.bincount(best[best >= 0], minlength=topic_count)}


def weigh_alphas(shard: Shard, state: State, *, topic_count: int) -> Arrays:
    return {"alphas": log_interests(source_counts(shard, state, topic_count), ALPHAS)}


def recount(
    shard: Shard, state: State, *, word_topic: SharedCounts, author_topic: SharedCounts
) -> Results:
    by_word = _count_into(word_topic.borrow(), shard.words, state)
    by_source = source_counts(shard, state, by_word.shape[1])
    return _changes(shard, word_topic, by_word, author_topic, by_source)


def _authority(shard: Shard, state: State, eta: float) -> Array:
    if shard.model == "cat":
        return eta * shard.endorsements(state.is_sampled)
    return np.ones(len(shard.source_keys))


def sweep(
    shard: Shard,
    state: State,
    *,
    word_topic: SharedCounts,
    author_topic: SharedCounts,
    topic_count: int,
    alpha: float,
    word_prior: Array,
    eta: float,
    key: str,
) -> Results:
    by_word, width = word_topic.borrow(), len(word_topic.column_sums)
    if shard.model == "at":
        by_source = aligned_zeros(len(shard.source_keys), width)
        author_topic.table.take(shard.source_authors, axis=0, out=by_source, mode="clip")
    else:
        by_source = source_counts(shard, state, width)
    authority = _authority(shard, state, eta).astype(np.float32)
    gibbs.sweep_tokens(
        shard.threads,
        state.is_sampled,
        _drawn(state),
        by_word,
        by_source,
        word_topic.column_sums,
        gibbs.Priors(
            topic_count,
            alpha,
            word_prior.astype(np.float32),
            float(word_prior.sum()),
            authority,
            float(shard.model == "cat"),
        ),
        aligned_zeros(gibbs.LARGEST_BLOCK, width + WIDTH, np.float32).ravel(),
        np.uint64(key_of(key, shard.index)),
    )
    return _changes(shard, word_topic, by_word, author_topic, by_source)


def begin_draws(shard: Shard, state: State, *, topic_count: int) -> Arrays:
    state.sums = np.zeros((len(shard.source_keys), topic_count), np.float32)
    state.thread_sums = np.zeros((len(shard), topic_count), np.float32)
    return {}


def measure(shard: Shard, state: State, *, topic_count: int, alpha: float, eta: float) -> Arrays:
    """Adds the sources' counts to their running sum. Returns the pairs' part of equation 10."""
    counts = source_counts(shard, state, topic_count)
    state.sums = (state.sums + counts).astype(np.float32)
    state.thread_sums += _thread_counts(shard, state, topic_count)
    log_pairs = 0.0 if shard.model == "at" else float(log_interests(counts, alpha))
    if shard.model == "cat":
        prior = _authority(shard, state, eta)
        prior, tokens = prior[prior > 0], counts.sum(axis=1)[prior > 0]
        log_pairs += (special.gammaln(tokens + prior) - special.gammaln(prior)).sum()
    return {"log_pairs": np.array(log_pairs)}


def end_draws(shard: Shard, state: State) -> Arrays:
    return renew_topics(state, state.thread_sums)


def forget_draws(shard: Shard, state: State) -> Arrays:
    del state.sums, state.thread_sums
    return {}


def _sum_into(wanted: Array, keys: Array, values: Array) -> Array:
    """The sum of `values` for each of some keys, which are in rising order."""
    sums = np.zeros((len(wanted), values.shape[1]), np.int64)
    found = np.isin(keys, wanted)
    np.add.at(sums, np.searchsorted(wanted, keys[found]), values[found])
    return sums


def known_counts(
    shard: Shard, state: State, *, topic_count: int, keys: Array, authors: Array
) -> Arrays:
    """For some sources and some authors: their tokens by topic, and last, their endorsements."""
    counts = source_counts(shard, state, topic_count)
    values = np.column_stack([counts, shard.endorsements(state.is_sampled)])
    return {
        "sources": _sum_into(keys, shard.source_keys, values),
        "authors": _sum_into(authors, shard.source_authors, values),
    }


STEPS = (
    *(initialize, assign_threads, note_topics, weigh_alphas, recount, sweep),
    *(begin_draws, measure, end_draws, forget_draws, known_counts),
)
