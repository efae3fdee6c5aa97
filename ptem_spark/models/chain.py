"""The driver's side of any model's Markov chain."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.engines.counts import SharedCounts
from ptem_spark.kernels.compiling import kernel
from ptem_spark.kernels.lanes import padded
from ptem_spark.kernels.tally import Tally
from ptem_spark.models import priors
from ptem_spark.models.base import Round, Stage
from ptem_spark.models.documents import Documents, TopicState
from ptem_spark.models.lineage import drift, inherited_ids, match

CARRIED = ("alpha", "gamma", "seeded_topics", "anchors", "start_agreement")
"""What a start finds out, and each round's record hands on."""


def relabel(shard: Documents, state: TopicState, *, ids: Array) -> Arrays:
    for topics in (state.topics, state.best_topics):
        topics[topics >= 0] = ids[topics[topics >= 0]]
    return {}


@kernel
def _add_shares(word_topic: Array, word_prior: Array, masses: Array, sums: Array) -> None:
    for word in range(len(sums)):
        for topic in range(sums.shape[1]):
            sums[word, topic] += (word_topic[word, topic] + word_prior[word]) / masses[topic]


class WordChain(ABC):
    """Holds the priors and the word-topic counts, which are synced after every sweep."""

    def __init__(self, stage: Stage, last: Round | None = None) -> None:
        """With `last`, it goes on from the shards' topics."""
        self.stage, self.engine, self.problem, self.sweeps = stage, stage.engine, stage.problem, 0
        settings = self.problem.settings
        known = last or Round(
            sweeps=0,
            alpha=priors.first_alpha(settings, self.problem.topic_count),
            gamma=priors.first_gamma(settings),
        )
        self.alpha, self.gamma, self.start_agreement = (
            known.alpha,
            known.gamma,
            known.start_agreement,
        )
        self.seeded_topics, self.anchors = known.seeded_topics, known.anchors
        self.word_counts, self.word_shares = self.no_counts(0), np.zeros(0)
        self.word_prior = np.zeros(0)
        """γ_w, (D,)."""
        if last:
            self.recount()

    @abstractmethod
    def initialize(self) -> None:
        """Gives random topics to what is to be fitted, and counts them."""

    @abstractmethod
    def assign_from(self, word_topic: Array) -> None:
        """Gives each document the topic that suits it, under topics given as counts of words."""

    @abstractmethod
    def continue_from(self, word_topic: Array) -> None:
        """The same from an earlier run's counts, so that new and deleted posts need no care."""

    @abstractmethod
    def sweep(self) -> None: ...

    def settle(self, sweeps: int) -> None:
        """Sweeps of a start, none of which is counted."""
        for _ in range(sweeps):
            self.sweep()

    @abstractmethod
    def note_topics(self) -> Array:
        """Sets `best_topics` from the present draw. Returns each topic's number of documents."""

    @abstractmethod
    def _count_words(self, empty: SharedCounts) -> Tally: ...

    @abstractmethod
    def _log_interests(self) -> Array:
        """At each of ALPHAS."""

    @property
    def word_topic(self) -> Array:
        """Tokens, (D, K)."""
        return self.word_counts.table[:, : self.problem.topic_count]

    @property
    def carried(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in CARRIED}

    def key_for(self, purpose: str) -> str:
        """Names a random stream that no other seed, stage or sweep has."""
        return f"{self.problem.seed}/{self.stage.name}/{purpose}/{self.sweeps}"

    def no_counts(self, rows: int) -> SharedCounts:
        return SharedCounts.zeros(rows, padded(self.problem.topic_count))

    def take_counts(self, word_topic: Array) -> None:
        """In place of the shards' own, until the next `recount`."""
        given = np.zeros_like(self.word_counts.table)
        given[:, : self.problem.topic_count] = word_topic
        self.word_counts = self.no_counts(len(given)).add(Tally.from_dense(given))

    def recount(self) -> None:
        self.word_counts = counts = self.no_counts(self.problem.corpus.words)
        counts.add(self._count_words(counts))
        self.word_shares = priors.word_shares(self.word_topic)
        # A prior that differs by topic is the same thing as tokens that never move.
        if len(self.anchors):
            words, topics = self.anchors.T
            tokens = self.word_topic[words].sum(axis=1, dtype=np.int32)
            counts.add(Tally.of(counts.table.shape, words, topics, tokens))
        self._set_word_prior()

    def _set_word_prior(self) -> None:
        self.word_prior = np.full(len(self.word_shares), self.gamma)
        if priors.learns_gamma(self.problem.settings):
            self.word_prior = priors.centred(self.gamma, self.word_shares)

    def learn_priors(self) -> None:
        """Sets those that the settings leave open to the likeliest, given the present topics."""
        if priors.learns_alpha(self.problem.settings):
            self.alpha = priors.likeliest_alpha(self._log_interests())
        if priors.learns_gamma(self.problem.settings):
            self.gamma = priors.likeliest_gamma(self.word_topic, self.word_shares)
            self._set_word_prior()

    def end_sweep(self) -> None:
        self.sweeps += 1
        self.stage.progress.advance()

    def log_words(self) -> float:
        return priors.log_words(self.word_topic, self.word_prior)

    def add_word_probabilities(self, sums: Array) -> Array:
        masses = self.word_counts.column_sums + self.word_prior.sum()
        _add_shares(self.word_counts.table, self.word_prior, masses, sums)
        return sums

    def word_probabilities(self) -> Array:
        """φ, (D, K)."""
        return self.add_word_probabilities(np.zeros(self.word_topic.shape))

    def inherit_ids(self) -> None:
        """Gives topics the ids of the previous run's."""
        if not (previous := self.stage.previous) or self.problem.is_trial:
            return
        old = previous.word_topic(self.problem.corpus.vocabulary)
        ids = inherited_ids(match(drift(self.word_probabilities(), old)), previous.topic_count)
        self.engine.run(relabel, ids=ids.astype(np.int16))
        self.seeded_topics = ids[self.seeded_topics]
        self.anchors = np.column_stack([self.anchors[:, 0], ids[self.anchors[:, 1]]])
        self.recount()
