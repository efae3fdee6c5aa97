"""Any model's topics: how often their top words occur together."""

import numpy as np

from ptem_spark.common.arrays import Array, offsets_of
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.shard_files import OWN
from ptem_spark.engines.base import Engine, Results
from ptem_spark.kernels.compiling import kernel
from ptem_spark.kernels.tally import Tally
from ptem_spark.models.documents import Documents, TopicState
from ptem_spark.models.ranking import leading_in_columns

TOP_WORDS = 10


def top_words_of(word_probabilities: Array) -> Array:
    return leading_in_columns(word_probabilities, TOP_WORDS).T.copy()


@kernel
def _count_sets(
    token_starts: Array, words: Array, parts: Array, starts: Array, slots: Array, sets: Array
) -> None:
    """Word w has the `slots` from starts[w] up to starts[w + 1], each a topic and its rank's bit."""
    held, touched = np.zeros(len(sets), np.uint32), np.empty(len(sets) + 1, np.uint32)
    for document in range(len(token_starts) - 1):
        count, last = 0, -1
        for token in range(token_starts[document], token_starts[document + 1]):
            if parts[token] == OWN and words[token] != last:
                last = words[token]
                for place in range(np.uint64(starts[last]), np.uint64(starts[last + 1])):
                    topic = slots[place, 0]
                    touched[np.uint64(count)], count = topic, count + (held[topic] == 0)
                    held[topic] |= slots[place, 1]
        for topic in touched[:count]:
            sets[topic, held[topic]] += 1
            held[topic] = 0


def cooccurrence(shard: Documents, state: TopicState, *, words: int, top_words: Array) -> Results:
    """For each topic, the documents by which of its top words their own text holds, as bits."""
    topics, ranks = np.divmod(np.argsort(top_words.ravel()), top_words.shape[1])
    starts = offsets_of(np.bincount(top_words.ravel(), minlength=words))
    sets = np.zeros((len(top_words), 2**TOP_WORDS), np.int64)
    slots = np.column_stack([topics, 1 << ranks]).astype(np.uint32)
    _count_sets(shard.token_starts, shard.words, shard.parts, starts, slots, sets)
    return {"sets": Tally.from_dense(sets)}


def coherence_of(engine: Engine, corpus: Corpus, word_probabilities: Array) -> Array:
    """The mean normalised pointwise mutual information of each topic's top words, from -1 to 1."""
    top_words = top_words_of(word_probabilities)
    sets = engine.run(cooccurrence, words=corpus.words, top_words=top_words)["sets"].dense()
    holds = np.arange(2**TOP_WORDS)[:, None] >> np.arange(top_words.shape[1]) & 1
    shares = np.einsum("ts,sa,sb->tab", sets, holds, holds) / corpus.documents
    first, second = np.triu_indices(shares.shape[1], 1)
    alone, both = np.diagonal(shares, axis1=1, axis2=2), shares[:, first, second]
    with np.errstate(divide="ignore", invalid="ignore"):
        npmi = np.log(both / (alone[:, first] * alone[:, second])) / -np.log(both)
    npmi = np.where(both == 0, -1.0, np.where(both == 1, 0.0, npmi))
    return np.asarray(npmi.sum(axis=1) / max(len(first), 1))
