"""The driver's side of a PTEM chain."""

import numpy as np

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.engines.base import Step
from ptem_spark.models.chain import WordChain
from ptem_spark.models.ptem import steps
from ptem_spark.models.ptem.moves import add_moves, moves_in
from ptem_spark.models.ptem.quadrature import PAPER_TERMS

WORDS_ONLY = np.zeros(len(PAPER_TERMS))
"""A θ under which votes say nothing of topics."""


class Chain(WordChain):
    topic_tokens: Array
    """The sums of the counts, (K+,)."""

    def _scatter(self, share: float) -> None:
        key = self.key_for("scatter")
        self.engine.run(
            steps.initialize, topic_count=self.problem.topic_count, share=share, key=key
        )

    def initialize(self) -> None:
        self._scatter(self.problem.share)
        self.recount()

    def _count_words(self) -> Array:
        return self.engine.run(
            steps.recount, words=self.problem.corpus.words, topic_count=self.problem.topic_count
        )["word_topic"]

    def _log_interests(self) -> Array:
        return self.engine.run(steps.weigh_alphas, topic_count=self.problem.topic_count)["alphas"]

    def note_topics(self) -> Array:
        return self.engine.run(steps.note_topics, topic_count=self.problem.topic_count)["documents"]

    def recount(self) -> None:
        super().recount()
        self.topic_tokens = self.padded_counts.sum(axis=0, dtype=np.int64)

    def sweep(
        self, theta: Array = WORDS_ONLY, step: Step = steps.sweep, visiting: steps.Visiting = "all"
    ) -> None:
        results = self.engine.run(
            step,
            word_topic=self.padded_counts,
            topic_tokens=self.topic_tokens,
            topic_count=self.problem.topic_count,
            alpha=self.alpha,
            word_prior=self.word_prior.astype(np.float32),
            word_mass=float(self.word_prior.sum()),
            theta=theta,
            share=self.problem.share,
            key=self.key_for("sweep"),
            visiting=visiting,
        )
        for cells, gains in moves_in(results):
            add_moves(self.padded_counts, self.topic_tokens, cells, gains)
        self.end_sweep()

    def assign_from(self, word_topic: Array) -> None:
        self._scatter(share=0.0)
        self.word_topic[:] = word_topic
        self.topic_tokens = self.padded_counts.sum(axis=0, dtype=np.int64)
        self.sweep()
        self.recount()

    def continue_from(self, word_topic: Array) -> None:
        frequencies = self.word_topic.sum(axis=1, keepdims=True)
        self.assign_from(np.rint(frequencies * word_topic / word_topic.sum(axis=1, keepdims=True)))

    def vote_terms(self, theta: Array, is_counted: bool = False) -> Arrays:
        return self.engine.run(
            steps.paper_terms,
            topic_count=self.problem.topic_count,
            alpha=self.alpha,
            theta=theta,
            is_counted=is_counted,
        )

    def log_joint(self, terms: Arrays) -> float:
        """log p(words, topics, votes | θ), from `vote_terms` at the current topics."""
        return self.log_words() + float(terms["log_topics"] + terms["log_likelihood"])
