"""The driver's side of an author model's chain. For AT it also holds the author-topic counts."""

from typing import cast

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array
from ptem_spark.engines.base import Results
from ptem_spark.engines.counts import SharedCounts
from ptem_spark.kernels.tally import Tally
from ptem_spark.models.authors import steps
from ptem_spark.models.chain import WordChain
from ptem_spark.models.priors import ALPHAS, log_interests


class Chain(WordChain):
    author_counts: SharedCounts
    """It has rows only for AT, whose authors are in many shards."""

    @property
    def author_topic(self) -> Array:
        return self.author_counts.table[:, : self.problem.topic_count]

    @property
    def user_ids(self) -> pa.Array:
        assert self.problem.corpus.people is not None
        return self.problem.corpus.people["user_id"].chunk(0)

    def initialize(self) -> None:
        self.continue_from(np.ones((1, self.problem.topic_count)))

    def continue_from(self, word_topic: Array) -> None:
        """A token's topic is as likely as `word_topic` makes it for its word."""
        self.engine.run(
            steps.initialize,
            cumulative=np.cumsum(word_topic, axis=1),
            share=self.problem.share,
            before=self.problem.before,
            key=self.key_for("scatter"),
        )
        self.recount()

    def assign_from(self, word_topic: Array) -> None:
        self.take_counts(word_topic)
        log_phi = np.log(self.word_probabilities()).astype(np.float32)
        self.engine.run(steps.assign_threads, log_word_probabilities=log_phi)
        self.recount()

    def note_topics(self) -> Array:
        found = self.engine.run(steps.note_topics, topic_count=self.problem.topic_count)
        return np.asarray(found["documents"])

    def _log_interests(self) -> Array:
        if len(self.author_topic):
            return log_interests(self.author_topic, ALPHAS)
        found = self.engine.run(steps.weigh_alphas, topic_count=self.problem.topic_count)
        return np.asarray(found["alphas"])

    def _add_authors(self, changes: Results) -> None:
        if "author_topic" in changes:
            self.author_counts.add(changes["author_topic"])

    def _count_words(self, empty: SharedCounts) -> Tally:
        is_shared = self.problem.settings.model == "at"
        self.author_counts = self.no_counts(self.problem.corpus.users * is_shared)
        counts = self.engine.run(steps.recount, word_topic=empty, author_topic=self.author_counts)
        self._add_authors(counts)
        return cast(Tally, counts["word_topic"])

    def sweep(self) -> None:
        changes = self.engine.run(
            steps.sweep,
            word_topic=self.word_counts,
            author_topic=self.author_counts,
            topic_count=self.problem.topic_count,
            alpha=self.alpha,
            word_prior=self.word_prior,
            eta=self.problem.settings.eta,
            key=self.key_for("sweep"),
        )
        self._add_authors(changes)
        self.word_counts.add(changes["word_topic"])
        self.end_sweep()

    def measure(self) -> float:
        """The log of equation 10, up to a constant. The shards add this draw to their sums."""
        topic_count, alpha = self.problem.topic_count, self.alpha
        pairs = self.engine.run(
            steps.measure, topic_count=topic_count, alpha=alpha, eta=self.problem.settings.eta
        )
        authors = float(log_interests(self.author_topic, alpha))
        return self.log_words() + float(pairs["log_pairs"]) + authors
