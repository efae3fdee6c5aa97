"""The words that tell a topic from the others, and the documents that have most of them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ptem_spark.common.arrays import Array
from ptem_spark.corpus.shard_files import TITLE
from ptem_spark.models.ranking import leading_in_columns, ranked_in_topic

CANDIDATE_WORDS = 40
"""Only a topic's likeliest words can describe it, or one thread's rare word might."""
TYPICAL_THREADS = 5
THREAD_ORDER = [
    ("has_title", "descending"),
    ("likeness", "descending"),
    ("question_id", "ascending"),
]


def _overall(word_probabilities: Array, tokens: Array) -> Array:
    """p(w), (D, 1)."""
    return np.asarray(np.average(word_probabilities, axis=1, weights=tokens + 1, keepdims=True))


def relevance(word_probabilities: Array, tokens: Array) -> Array:
    """Rises with log φ - 0.5 log p(w), and is 0 outside a topic's candidates, (D, K).

    `tokens` has the topics' sizes.
    """
    likely = leading_in_columns(word_probabilities, CANDIDATE_WORDS), np.arange(len(tokens))
    scores, overall = np.zeros(word_probabilities.shape), _overall(word_probabilities, tokens)
    scores[likely] = word_probabilities[likely] / np.sqrt(overall[likely[0], 0])
    return scores


def signatures(word_probabilities: Array, tokens: Array) -> Array:
    """Relevance for every word, less what a word has in any text, (D, K)."""
    overall = _overall(word_probabilities, tokens)
    # The root keeps a topic's first word from deciding alone.
    excess = np.maximum(word_probabilities - overall / 2, 0) / np.sqrt(overall)
    return np.asarray(np.sqrt(excess), np.float32)


def _likeness(documents: Array, words: Array, topics: Array, signature: Array) -> Array:
    """From tokens: each document's cosine with its topic's signature, up to a topic's factor."""
    shape = len(topics), len(signature)
    counts = sparse.csr_array((np.ones(len(words)), (documents, words)), shape).tocoo()
    matches = np.sqrt(counts.data) * signature[counts.col, topics[counts.row]]
    lengths = np.bincount(documents, minlength=len(topics))
    return np.asarray(np.bincount(counts.row, matches, len(topics)) / np.sqrt(lengths + 1))


def leading_threads(threads: pa.Table) -> pa.Table:
    """Each topic's most typical, with their `rank`. A thread counts as its most typical row."""
    keys = ["topic", "question_id", "title", "has_title"]
    best = threads.group_by(keys, use_threads=False).aggregate([("likeness", "max")])
    best = best.select([*keys, "likeness_max"]).rename_columns([*keys, "likeness"])
    ranked = ranked_in_topic(best, THREAD_ORDER)
    return ranked.filter(ranked["rank"].to_numpy() <= TYPICAL_THREADS)


def typical_threads(shard: pa.Table, topics: Array, signature: Array) -> pa.Table:
    """The title counts as much as the whole text, because it is all that a reader is shown."""
    words, parts = (pc.list_flatten(shard[name]).to_numpy() for name in ("words", "parts"))
    documents = pc.list_parent_indices(shard["words"]).to_numpy()
    likeness = _likeness(documents, words, topics, signature)
    likeness += _likeness(documents[parts == TITLE], words[parts == TITLE], topics, signature)
    threads = {
        "topic": topics.astype(np.int32),
        "question_id": shard["question_id"].cast(pa.string()),
        "title": shard["title"].cast(pa.string()),
        "has_title": shard["title"].is_valid(),
        "likeness": likeness,
    }
    has_thread = shard["question_id"].is_valid().to_numpy()
    return leading_threads(pa.table(threads).filter(has_thread & (topics >= 0)))
