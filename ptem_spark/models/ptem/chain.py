"""The driver's side of a PTEM chain."""

from typing import cast

import numpy as np

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.engines.base import Step
from ptem_spark.engines.counts import SharedCounts
from ptem_spark.kernels.tally import Tally
from ptem_spark.models.chain import WordChain
from ptem_spark.models.ptem import steps
from ptem_spark.models.ptem.quadrature import PAPER_TERMS

WORDS_ONLY = np.zeros(len(PAPER_TERMS))
"""A θ under which votes say nothing of topics."""
ANSWERS_FOR_PRECISION = 50_000
"""A larger corpus's estimates need to settle only as closely as those of one this size."""


class Chain(WordChain):
    _is_marked = False
    """Whether `settle` has noted which answers are settled since they were given their topics."""

    @property
    def full_share(self) -> float:
        """Of the sweeps that would visit every answer of a small corpus, those that do in this one."""
        if not self.problem.settings.skip_settled:
            return 1.0
        return min(ANSWERS_FOR_PRECISION / self.problem.corpus.answers, 1.0)

    def _scatter(self, share: float) -> None:
        key, self._is_marked = self.key_for("scatter"), False
        self.engine.run(
            steps.initialize, topic_count=self.problem.topic_count, share=share, key=key
        )

    def initialize(self) -> None:
        self._scatter(self.problem.share)
        self.recount()

    def _count_words(self, empty: SharedCounts) -> Tally:
        return cast(Tally, self.engine.run(steps.recount, word_topic=empty)["word_topic"])

    def _log_interests(self) -> Array:
        found = self.engine.run(steps.weigh_alphas, topic_count=self.problem.topic_count)
        return np.asarray(found["alphas"])

    def note_topics(self) -> Array:
        found = self.engine.run(steps.note_topics, topic_count=self.problem.topic_count)
        return np.asarray(found["documents"])

    def sweep(
        self, theta: Array = WORDS_ONLY, step: Step = steps.sweep, visiting: steps.Visiting = "all"
    ) -> None:
        results = self.engine.run(
            step,
            word_topic=self.word_counts,
            topic_count=self.problem.topic_count,
            alpha=self.alpha,
            word_prior=self.word_prior.astype(np.float32),
            word_mass=float(self.word_prior.sum()),
            theta=theta,
            share=self.problem.share,
            key=self.key_for("sweep"),
            visiting=visiting,
        )
        self.word_counts.add(results["word_topic"])
        self.end_sweep()

    def settle(self, sweeps: int) -> None:
        full = int(sweeps * self.full_share)
        for sweep in range(sweeps):
            self.sweep(visiting="narrowing" if self._is_marked and sweep >= full else "marking")
            self._is_marked = True

    def assign_from(self, word_topic: Array) -> None:
        self._scatter(share=0.0)
        self.take_counts(word_topic)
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
