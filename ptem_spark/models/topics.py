"""Any model's topics: their top words and coherence, and the tables that describe them."""

import numpy as np
import pyarrow as pa

from ptem_spark.arrays import Array, Arrays
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.engines.base import Engine
from ptem_spark.files import Location
from ptem_spark.models.changes import changes
from ptem_spark.models.documents import Documents
from ptem_spark.models.lineage import Ancestor
from ptem_spark.store.tables import write_part

TOP_WORDS, LABEL_WORDS = 10, 3


def top_words_of(word_probabilities: Array) -> Array:
    return np.argsort(-word_probabilities, axis=0, kind="stable")[:TOP_WORDS].T.copy()


def cooccurrence(shard: Documents, state: Arrays, *, words: int, top_words: Array) -> Arrays:
    """For each topic, the number of documents that hold each pair of its top words."""
    distinct, places = np.unique(top_words, return_inverse=True)
    present = shard.matrix(words, presence=True)[:, distinct]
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


def topic_tables(
    corpus: Corpus, word_probabilities: Array, columns: dict[str, Array]
) -> dict[str, pa.Table]:
    """`columns` has each topic's `tokens`, `share` and `coherence`, and whatever the model adds."""
    words, by_topic = corpus.vocabulary.words, word_probabilities.T
    order, numbers = (
        np.argsort(-by_topic, axis=1, kind="stable"),
        np.arange(len(by_topic), dtype=np.int32),
    )
    top_words = [[words[word] for word in row[:TOP_WORDS]] for row in order]
    labels = [
        ", ".join(top[:LABEL_WORDS]) if share else "(no answers)"
        for top, share in zip(top_words, columns["share"], strict=True)
    ]
    topic_words = {
        "topic": np.repeat(numbers, len(words)),
        "word": pa.array(words).take(order.ravel()),
        "probability": np.take_along_axis(by_topic, order, axis=1).ravel(),
    }
    return {
        "topics": pa.table({"topic": numbers, "label": labels, "top_words": top_words} | columns),
        "topic_words": pa.table(topic_words),
        "spellings": corpus.vocabulary.to_table(),
    }


def write_small_tables(
    run: Location,
    tables: dict[str, pa.Table],
    corpus: Corpus,
    word_probabilities: Array,
    ancestor: Ancestor | None,
) -> None:
    if ancestor:
        old = ancestor.word_topic(corpus.vocabulary)
        tables = tables | {"changes": changes(ancestor, tables, word_probabilities, old)}
    for name, table in tables.items():
        write_part(run / name, 0, table)
