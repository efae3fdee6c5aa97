"""The driver's side of a PTEM chain."""

import numpy as np

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.engines.base import Step
from ptem_spark.models.chain import WordChain
from ptem_spark.models.ptem import steps
from ptem_spark.models.ptem.vote_model import PAPER_TERMS

WORDS_ONLY = np.zeros(len(PAPER_TERMS))
"""A θ under which votes say nothing of topics."""


class Chain(WordChain):
    def initialize(self, share: float) -> None:
        key = self.key_for("scatter")
        self.engine.run(
            steps.initialize, topic_count=self.problem.topic_count, share=share, key=key
        )
        self.recount()

    def recount(self) -> None:
        self.padded_counts = self.engine.run(
            steps.recount, words=self.problem.corpus.words, topic_count=self.problem.topic_count
        )["word_topic"]

    def sweep(
        self,
        theta: Array = WORDS_ONLY,
        inverse_temperature: float = 1.0,
        share: float | None = None,
        step: Step = steps.sweep,
    ) -> None:
        change = self.engine.run(
            step,
            word_topic=self.padded_counts,
            topic_count=self.problem.topic_count,
            alpha=self.problem.alpha,
            gamma=self.problem.settings.gamma or 0.01,
            theta=theta,
            inverse_temperature=float(inverse_temperature),
            share=self.problem.share if share is None else share,
            key=self.key_for("sweep"),
        )["change"]
        self.end_sweep(change)

    def assign_from(self, word_topic: Array, share: float) -> None:
        """Draws every answer's topic anew, under topics given as counts of words."""
        self.initialize(share=0.0)
        self.word_topic[:] = word_topic
        self.sweep(share=share)
        self.recount()

    def vote_terms(self, theta: Array, is_counted: bool = False) -> Arrays:
        return self.engine.run(
            steps.paper_terms,
            topic_count=self.problem.topic_count,
            alpha=self.problem.alpha,
            theta=theta,
            is_counted=is_counted,
        )

    def log_joint(self, terms: Arrays) -> float:
        """log p(words, topics, votes | θ), from `vote_terms` at the current topics."""
        return self.log_words() + float(terms["log_topics"] + terms["log_likelihood"])
