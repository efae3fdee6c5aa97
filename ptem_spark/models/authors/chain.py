"""The driver's side of an author model's chain. For AT it also holds the author-topic counts."""

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array
from ptem_spark.models.authors import steps
from ptem_spark.models.chain import WordChain
from ptem_spark.models.priors import ALPHAS, log_interests

NO_AUTHORS = np.zeros((1, 1), np.int32)


class Chain(WordChain):
    author_topic: Array = NO_AUTHORS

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
        self.word_topic[:] = word_topic
        log_phi = np.log(self.word_probabilities()).astype(np.float32)
        self.engine.run(steps.assign_threads, log_word_probabilities=log_phi)
        self.recount()

    def note_topics(self) -> Array:
        return self.engine.run(steps.note_topics, topic_count=self.problem.topic_count)["documents"]

    def _log_interests(self) -> Array:
        if self.author_topic is not NO_AUTHORS:
            return log_interests(self.author_topic[:, : self.problem.topic_count], ALPHAS)
        return self.engine.run(steps.weigh_alphas, topic_count=self.problem.topic_count)["alphas"]

    def _count_words(self) -> Array:
        corpus = self.problem.corpus
        counts = self.engine.run(
            steps.recount,
            words=corpus.words,
            people=corpus.users,
            topic_count=self.problem.topic_count,
        )
        self.author_topic = counts.get("author_topic", NO_AUTHORS)
        return counts["word_topic"]

    def sweep(self) -> None:
        changes = self.engine.run(
            steps.sweep,
            word_topic=self.padded_counts,
            author_topic=self.author_topic,
            topic_count=self.problem.topic_count,
            alpha=self.alpha,
            word_prior=self.word_prior,
            eta=self.problem.settings.eta,
            key=self.key_for("sweep"),
        )
        if "author_topic" in changes:
            self.author_topic += changes["author_topic"]
        self.padded_counts += changes["word_topic"]
        self.end_sweep()

    def measure(self) -> float:
        """The log of equation 10, up to a constant. The shards add this draw to their sums."""
        topic_count, alpha = self.problem.topic_count, self.alpha
        pairs = self.engine.run(
            steps.measure, topic_count=topic_count, alpha=alpha, eta=self.problem.settings.eta
        )
        authors = float(log_interests(self.author_topic[:, :topic_count], alpha))
        return self.log_words() + float(pairs["log_pairs"]) + authors
