"""Any model's topics, as a way to see which topics a text is about."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ptem_spark.common.arrays import Array
from ptem_spark.corpus.vocabulary import Vocabulary
from ptem_spark.models.text_topics import topic_scores
from ptem_spark.results.run import Run


def softmax(scores: Array) -> Array:
    """A row that is all ruled out gets zeros."""
    weights = np.exp(scores - np.maximum(scores.max(axis=-1, keepdims=True), -1e30))
    return np.asarray(weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1))


@dataclass(frozen=True)
class TopicClassifier:
    word_of_term: Array
    """-1 for a term outside the topics' vocabulary."""
    log_probabilities: Array
    log_shares: Array

    @classmethod
    def of(
        cls, terms: Vocabulary, words: Vocabulary, probabilities: Array, shares: Array
    ) -> TopicClassifier:
        word_of_term = np.full(len(terms.words), -1)
        numbers = words.numbers_of(terms.spellings["spelling"])
        word_of_term[terms.spellings["number"].to_numpy()[numbers >= 0]] = numbers[numbers >= 0]
        return cls(word_of_term, np.log(probabilities).astype(np.float32), np.log(shares + 1e-9))

    @classmethod
    def of_run(cls, run: Run, terms: Vocabulary) -> TopicClassifier:
        words, shares = Vocabulary.from_table(run.table("spellings")), run.table("topics")["share"]
        return cls.of(terms, words, words.by_topic(run.table("topic_words")), shares.to_numpy())

    def mixtures(self, counts: sparse.csr_array) -> Array:
        """For each text, the chance of each topic."""
        known = np.flatnonzero(self.word_of_term >= 0)
        log_words = self.log_probabilities[self.word_of_term[known]]
        return softmax(
            topic_scores(counts[:, known], log_words, self.log_shares.astype(np.float32))
        )

    def shares(self, counts: sparse.csr_array) -> Array:
        """For texts on many subjects, the share of each topic in their words."""
        known = np.intersect1d(np.flatnonzero(self.word_of_term >= 0), counts.indices)
        scores = self.log_probabilities[self.word_of_term[known]] + self.log_shares
        words = counts[:, known] @ softmax(scores.astype(np.float32))
        return np.asarray(words / np.maximum(words.sum(axis=1, keepdims=True), 1))
