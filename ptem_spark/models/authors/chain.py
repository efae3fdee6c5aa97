"""The driver's side of an author model's chain. For AT it also holds the author-topic counts."""

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array
from ptem_spark.models.authors import steps
from ptem_spark.models.chain import WordChain, log_dirichlet_multinomial
from ptem_spark.models.pooling import pool_topics

END_OF_TIME = 2**62
STARTING_RUNS = 4
SAMPLE_THREADS, SAMPLE_THREADS_PER_TOPIC = 20_000, 400
NO_AUTHORS = np.zeros((1, 1), np.int32)


class Chain(WordChain):
    author_topic: Array = NO_AUTHORS

    @property
    def user_ids(self) -> pa.Array:
        assert self.problem.corpus.people is not None
        return self.problem.corpus.people["user_id"].chunk(0)

    def initialize(
        self, word_topic: Array | None = None, before: int = END_OF_TIME, share: float = 1.0
    ) -> None:
        """Gives each token a topic: any, or one as likely as `word_topic` makes it for its word."""
        weights = np.ones((1, self.problem.topic_count)) if word_topic is None else word_topic
        self.engine.run(
            steps.initialize,
            cumulative=np.cumsum(weights, axis=1),
            share=min(share, self.problem.share),
            before=before,
            key=self.key_for("scatter"),
        )
        self.recount()

    def start(self, sweeps: int) -> None:
        """Merges the topics of a few short runs, since each alone may fuse two and split a third."""
        topic_count, found = self.problem.topic_count, []
        share = (
            max(SAMPLE_THREADS, SAMPLE_THREADS_PER_TOPIC * topic_count)
            / self.problem.corpus.documents
        )
        for _ in range(STARTING_RUNS):
            self.initialize(share=share)
            for _ in range(sweeps // (STARTING_RUNS + 1)):
                self.sweep()
            found.append(self.word_topic.copy())
        self.initialize(
            pool_topics(np.hstack(found), topic_count) + (self.problem.settings.gamma or 0.01)
        )

    def recount(self) -> None:
        corpus = self.problem.corpus
        counts = self.engine.run(
            steps.recount,
            words=corpus.words,
            people=corpus.users,
            topic_count=self.problem.topic_count,
        )
        self.padded_counts = counts["word_topic"]
        self.author_topic = counts.get("author_topic", NO_AUTHORS)

    def sweep(self) -> None:
        changes = self.engine.run(
            steps.sweep,
            word_topic=self.padded_counts,
            author_topic=self.author_topic,
            topic_count=self.problem.topic_count,
            alpha=self.problem.alpha,
            gamma=(self.problem.settings.gamma or 0.01),
            eta=self.problem.settings.eta,
            key=self.key_for("sweep"),
        )
        if "author_topic" in changes:
            self.author_topic += changes["author_topic"]
        self.end_sweep(changes["word_topic"])

    def measure(self) -> float:
        """The log of equation 10, up to a constant. The shards add this draw to their sums."""
        topic_count, alpha = self.problem.topic_count, self.problem.alpha
        pairs = self.engine.run(
            steps.measure, topic_count=topic_count, alpha=alpha, eta=self.problem.settings.eta
        )
        authors = log_dirichlet_multinomial(self.author_topic[:, :topic_count], alpha)
        return self.log_words() + float(pairs["log_pairs"]) + authors
