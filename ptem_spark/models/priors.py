"""The Dirichlet priors on words and on interests, and the strengths that the counts make likeliest."""

import math
from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from ptem_spark.common.arrays import Array
from ptem_spark.kernels.compiling import kernel
from ptem_spark.settings import Settings

PAPER_ALPHA_TOTAL, PAPER_GAMMA = 50, 0.01
FIRST_ALPHA, FIRST_GAMMA = 0.3, 0.3
"""Where learning starts. γ is the mean over words."""
SMALLEST_GAMMA = 1e-6
ALPHAS = np.geomspace(1e-3, 1e3, 281)
"""Shards weigh all of these at once, so learning α takes one pass over them."""
LOG_ALPHA_DEVIATION = 2.0
"""Of a weak prior on log α. It decides where nobody has two answers."""
SMALL_COUNTS = 32


def learns_alpha(settings: Settings) -> bool:
    return settings.priors == "learned" and settings.alpha is None


def learns_gamma(settings: Settings) -> bool:
    return settings.priors == "learned" and settings.gamma is None


def first_alpha(settings: Settings, topic_count: int) -> float:
    return settings.alpha or (
        FIRST_ALPHA if learns_alpha(settings) else PAPER_ALPHA_TOTAL / topic_count
    )


def first_gamma(settings: Settings) -> float:
    return settings.gamma or (FIRST_GAMMA if learns_gamma(settings) else PAPER_GAMMA)


def word_shares(word_topic: Array) -> Array:
    """p(w), (D,)."""
    frequencies = word_topic.sum(axis=1) + 0.5
    return np.asarray(frequencies / frequencies.sum())


def centred(gamma: float, shares: Array) -> Array:
    """γ_w = γ·D·p(w), so that no topic has to pay again for the site's everyday words."""
    return np.asarray(np.maximum(gamma * len(shares) * shares, SMALLEST_GAMMA))


def _log_rising(base: Array | float, steps: Array) -> Array:
    return np.asarray(special.gammaln(base + steps) - special.gammaln(base))


@kernel
def _distinct_counts(word_topic: Array) -> Array:
    """Rows of a word, a count above zero, and the number of topics in which it has that count."""
    found, size = np.empty((word_topic.size, 3), np.int32), 0
    repeats = np.zeros(SMALL_COUNTS + 1, np.int32)
    for word in range(len(word_topic)):
        for count in word_topic[word]:
            if count > SMALL_COUNTS:
                found[size, 0], found[size, 1], found[size, 2], size = word, count, 1, size + 1
            else:
                repeats[np.uint32(count)] += 1
        for count in range(1, SMALL_COUNTS + 1):
            if repeats[count]:
                found[size, 0], found[size, 1], found[size, 2] = word, count, repeats[count]
                repeats[count], size = 0, size + 1
    return found[:size]


def _log_words_under(word_topic: Array) -> Callable[[Array], float]:
    """As a function of the word prior. Most of a word's counts are alike, so each is taken once."""
    (words, counts, repeats), sizes = _distinct_counts(word_topic).T, word_topic.sum(axis=0)

    def log_words_given(word_prior: Array) -> float:
        logs = special.gammaln(word_prior[words] + counts) - special.gammaln(word_prior)[words]
        return float((repeats * logs).sum() - _log_rising(word_prior.sum(), sizes).sum())

    return log_words_given


def log_words(word_topic: Array, word_prior: Array) -> float:
    """log p(words | topics). `word_topic` is (D, K), and `word_prior` (D,)."""
    return _log_words_under(word_topic)(word_prior)


def log_sparse_interests(
    cells: Array, totals: Array, topic_count: int, alphas: Array | float
) -> Array:
    """log p(topics | α) for each α, from the counts that are not zero and each user's total."""
    alphas = np.asarray(alphas)[..., None]
    (sizes, cells), (totals, rows) = (np.unique(own, return_counts=True) for own in (cells, totals))
    above = (cells * _log_rising(alphas, sizes)).sum(axis=-1)
    return np.asarray(above - (rows * _log_rising(alphas * topic_count, totals)).sum(axis=-1))


def log_interests(counts: Array, alphas: Array | float) -> Array:
    """The same from a row for each user or source."""
    return log_sparse_interests(counts[counts > 0], counts.sum(axis=1), counts.shape[1], alphas)


def likeliest_alpha(log_likelihoods: Array) -> float:
    """From `log_interests` at ALPHAS."""
    log_prior = -((np.log(ALPHAS / FIRST_ALPHA) / LOG_ALPHA_DEVIATION) ** 2) / 2
    return float(ALPHAS[np.argmax(log_likelihoods + log_prior)])


def likeliest_gamma(word_topic: Array, shares: Array) -> float:
    """At most the strength of the corpus itself, which is where one topic would take it."""
    words, log_words_given = len(shares), _log_words_under(word_topic)
    found = optimize.minimize_scalar(
        lambda log_gamma: -log_words_given(centred(math.exp(log_gamma), shares)),
        bounds=(math.log(1e-3), math.log(max(word_topic.sum() / words, 1))),
        options={"xatol": 0.02},
    )
    return math.exp(found.x)
