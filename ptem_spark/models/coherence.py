"""Any model's topics: how often their top words occur together."""

import numpy as np

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.shard_files import OWN
from ptem_spark.engines.base import Engine
from ptem_spark.models.documents import Documents, TopicState

TOP_WORDS = 10


def top_words_of(word_probabilities: Array) -> Array:
    return np.argsort(-word_probabilities, axis=0, kind="stable")[:TOP_WORDS].T.copy()


def cooccurrence(shard: Documents, state: TopicState, *, words: int, top_words: Array) -> Arrays:
    """For each topic, the number of documents whose own text holds each pair of its top words."""
    distinct, places = np.unique(top_words, return_inverse=True)
    present = shard.matrix(words, (shard.repeats == 0) & (shard.parts == OWN))[:, distinct]
    present.eliminate_zeros()
    pairs = (present.T @ present).toarray().astype(np.int64)
    return {"pairs": pairs[places[:, :, None], places[:, None, :]]}


def coherence_of(engine: Engine, corpus: Corpus, word_probabilities: Array) -> Array:
    """The mean normalised pointwise mutual information of each topic's top words, from -1 to 1."""
    top_words = top_words_of(word_probabilities)
    shares = engine.run(cooccurrence, words=corpus.words, top_words=top_words)["pairs"]
    shares = shares / corpus.documents
    first, second = np.triu_indices(shares.shape[1], 1)
    alone, both = np.diagonal(shares, axis1=1, axis2=2), shares[:, first, second]
    with np.errstate(divide="ignore", invalid="ignore"):
        npmi = np.log(both / (alone[:, first] * alone[:, second])) / -np.log(both)
    npmi = np.where(both == 0, -1.0, np.where(both == 1, 0.0, npmi))
    return np.asarray(npmi.sum(axis=1) / max(len(first), 1))
