"""The driver's side of one Markov chain: the word-topic counts, synced after every sweep."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from ptem_spark.arrays import Array, Arrays
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.engines.base import Engine
from ptem_spark.models.ptem import steps
from ptem_spark.models.ptem.vote_model import PAPER_TERMS
from ptem_spark.settings import Settings

WORDS_ONLY = np.zeros(len(PAPER_TERMS))
"""A θ under which votes say nothing of topics."""
ALPHA_TOTAL = 50


@dataclass(frozen=True)
class Problem:
    corpus: Corpus
    settings: Settings
    topic_count: int
    share: float = 1.0
    """Answers whose lot is at least this are held out."""
    rough: bool = False
    """Fit only as far as is needed to compare numbers of topics."""

    @property
    def alpha(self) -> float:
        return self.settings.alpha or ALPHA_TOTAL / self.topic_count


class Chain:
    def __init__(
        self,
        engine: Engine,
        problem: Problem,
        name: str,
        on_sweep: Callable[[], None] = lambda: None,
    ) -> None:
        self.engine, self.problem, self.sweeps = engine, problem, 0
        self._key, self._on_sweep = f"{problem.settings.seed}/{name}", on_sweep
        self.padded_counts = np.zeros((0, 0), np.int32)

    @property
    def word_topic(self) -> Array:
        return self.padded_counts[:, : self.problem.topic_count]

    def key_for(self, purpose: str) -> str:
        """Names a random stream that no other seed, stage or sweep has."""
        return f"{self._key}/{purpose}/{self.sweeps}"

    def scatter(self, share: float) -> None:
        key = self.key_for("scatter")
        self.engine.run(steps.scatter, topic_count=self.problem.topic_count, share=share, key=key)
        self.recount()

    def recount(self) -> None:
        self.padded_counts = self.engine.run(
            steps.recount, words=self.problem.corpus.words, topic_count=self.problem.topic_count
        )["word_topic"]

    def sweep(
        self, theta: Array = WORDS_ONLY, coldness: float = 1.0, share: float | None = None
    ) -> None:
        self.padded_counts += self.engine.run(
            steps.sweep,
            word_topic=self.padded_counts,
            topic_count=self.problem.topic_count,
            alpha=self.problem.alpha,
            gamma=self.problem.settings.gamma,
            theta=theta,
            coldness=float(coldness),
            share=self.problem.share if share is None else share,
            key=self.key_for("sweep"),
        )["change"]
        self.sweeps += 1
        self._on_sweep()

    def assign_from(self, word_topic: Array, share: float) -> None:
        """Draws every answer's topic anew, under topics given as counts of words."""
        self.scatter(share=0.0)
        self.word_topic[:] = word_topic
        self.sweep(share=share)
        self.recount()

    def vote_terms(self, theta: Array) -> Arrays:
        return self.engine.run(
            steps.paper_terms,
            topic_count=self.problem.topic_count,
            alpha=self.problem.alpha,
            theta=theta,
        )

    def log_joint(self, terms: Arrays) -> float:
        """log p(words, topics, votes | θ), from `vote_terms` at the current topics."""
        gamma = self.problem.settings.gamma
        prior_mass = gamma * self.problem.corpus.words
        counts = self.word_topic[self.word_topic > 0]
        log_words = (special.gammaln(counts + gamma) - special.gammaln(gamma)).sum()
        masses = self.word_topic.sum(axis=0) + prior_mass
        log_words -= (special.gammaln(masses) - special.gammaln(prior_mass)).sum()
        return float(log_words + terms["log_topics"] + terms["log_likelihood"])

    def word_probabilities(self) -> Array:
        """Equation 4.6, by word and topic."""
        smoothed = self.word_topic + self.problem.settings.gamma
        smoothed /= smoothed.sum(axis=0)
        return smoothed
