"""How much a held-out question's topic says about the words of its answers.

Only an answer's own words are scored, so a question is not counted once for each of its answers.
"""

import math

import numpy as np
from scipy import sparse, special

from ptem_spark.common.arrays import Array, offsets_of
from ptem_spark.corpus.shard_files import OWN
from ptem_spark.models.chain import WordChain
from ptem_spark.models.priors import word_shares
from ptem_spark.models.sample import Sample
from ptem_spark.models.text_topics import topic_scores

MOST_HELD_OUT = 10_000
SMOOTHINGS = (0.01, 0.1, 0.5, 1.5, 4, 10)
"""Values of γ for prediction. New threads need more than the fitted ones do, so the best counts."""


def _given_and_scored(sample: Sample) -> tuple[sparse.csr_array, sparse.csr_array]:
    """A document with no question gives every other token of its own."""
    own = sample.by_part[OWN]
    halves = np.diff(offsets_of(own.data.astype(np.int64)) // 2).astype(np.float32)
    halves *= np.repeat(np.diff(sample.context.indptr) == 0, np.diff(own.indptr))
    given = sparse.csr_array((halves, own.indices, own.indptr), shape=own.shape)
    return sample.context + given, own - given


def _gains(
    given: sparse.csr_array, scored: sparse.csr_array, word_topic: Array, gamma: float
) -> Array:
    """For each document, in nats."""
    shares, sizes = word_shares(word_topic)[:, None], word_topic.sum(axis=0)
    mass = gamma * len(shares)
    lifts = np.log((word_topic / shares + mass) / (sizes + mass))
    chances = special.log_softmax(topic_scores(given, lifts, np.log(sizes + 1)), axis=1)
    return np.asarray(special.logsumexp(chances + scored @ lifts, axis=1))


def completion(chain: WordChain) -> float:
    """The gain over the corpus's word frequencies, in nats a token. Zero if chance explains it."""
    problem = chain.problem
    if problem.share == 1:
        return math.nan
    end = problem.share + MOST_HELD_OUT / problem.corpus.documents
    sample = Sample.draw(chain.engine, problem.corpus, problem.share, end, problem.before)
    given, scored = _given_and_scored(sample)
    if problem.topic_count == 1 or not scored.sum():
        return 0.0
    gains = max((_gains(given, scored, chain.word_topic, g) for g in SMOOTHINGS), key=np.sum)
    by_thread = np.bincount(sample.thread, gains)
    is_real = by_thread.sum() > 2 * by_thread.std() * math.sqrt(len(by_thread))
    return float(gains.sum() / scored.sum()) if is_real else 0.0
