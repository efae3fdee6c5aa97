"""The driver's side of any model's Markov chain."""

import numpy as np
from scipy import special

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.models.base import Stage
from ptem_spark.models.documents import Documents, TopicState
from ptem_spark.models.lineage import drift, inherited_ids, match


def log_dirichlet_multinomial(counts: Array, prior: float) -> float:
    """The log probability of sequences with these counts, one sequence a row."""
    sizes, cells = np.unique(counts[counts > 0], return_counts=True)
    rising = special.gammaln(sizes + prior) - special.gammaln(prior)
    mass = prior * counts.shape[1]
    totals = special.gammaln(counts.sum(axis=1) + mass) - special.gammaln(mass)
    return float((cells * rising).sum() - totals.sum())


def relabel(shard: Documents, state: TopicState, *, ids: Array) -> Arrays:
    assigned = state.topics >= 0
    state.topics[assigned] = ids[state.topics[assigned]]
    return {}


class WordChain:
    """Holds the word-topic counts, which are synced after every sweep."""

    def __init__(self, stage: Stage) -> None:
        self.stage, self.engine, self.problem, self.sweeps = stage, stage.engine, stage.problem, 0
        self.padded_counts = np.zeros((0, 0), np.int32)

    @property
    def word_topic(self) -> Array:
        """Tokens, (D, K)."""
        return self.padded_counts[:, : self.problem.topic_count]

    def key_for(self, purpose: str) -> str:
        """Names a random stream that no other seed, stage or sweep has."""
        return f"{self.problem.settings.seed}/{self.stage.name}/{purpose}/{self.sweeps}"

    def end_sweep(self, change: Array) -> None:
        self.padded_counts += change
        self.sweeps += 1
        self.stage.progress.advance()

    def log_words(self) -> float:
        """log p(words | topics)."""
        return log_dirichlet_multinomial(self.word_topic.T, (self.problem.settings.gamma or 0.01))

    def word_probabilities(self) -> Array:
        """φ, (D, K)."""
        smoothed = self.word_topic + (self.problem.settings.gamma or 0.01)
        smoothed /= smoothed.sum(axis=0)
        return smoothed

    def inherit_ids(self) -> bool:
        """Gives topics the ids of the previous run's. If it does, the counts need a recount."""
        if not (previous := self.stage.previous) or self.problem.is_trial:
            return False
        distances = drift(self.word_topic, previous.word_topic(self.problem.corpus.vocabulary))
        ids = inherited_ids(match(distances), previous.topic_count)
        self.engine.run(relabel, ids=ids.astype(np.int16))
        return True
