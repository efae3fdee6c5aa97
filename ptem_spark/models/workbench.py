"""What any model's fit works with, and the driver's side of any Markov chain."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from ptem_spark.arrays import Array
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.engines.base import Engine
from ptem_spark.engines.stages import Stages
from ptem_spark.models.lineage import Ancestor, drift, inherited_ids, match
from ptem_spark.progress import Progress
from ptem_spark.settings import Settings

TRAINING_SHARE = 0.9
ALPHA_TOTAL = 50


@dataclass(frozen=True)
class Workbench:
    stages: Stages
    progress: Progress
    ancestor: Ancestor | None = None
    """The run whose topic ids are kept."""
    check_size: Callable[[int], None] = lambda topic_count: None


@dataclass(frozen=True)
class Problem:
    corpus: Corpus
    settings: Settings
    topic_count: int
    share: float = 1.0
    """Documents whose lot is at least this are held out."""
    rough: bool = False
    """Fit only as far as is needed to compare numbers of topics."""

    @property
    def alpha(self) -> float:
        return self.settings.alpha or ALPHA_TOTAL / self.topic_count


def log_dirichlet_multinomial(counts: Array, prior: float) -> float:
    """The log probability of sequences with these counts, one sequence a row."""
    sizes, cells = np.unique(counts[counts > 0], return_counts=True)
    rising = special.gammaln(sizes + prior) - special.gammaln(prior)
    mass = prior * counts.shape[1]
    totals = special.gammaln(counts.sum(axis=1) + mass) - special.gammaln(mass)
    return float((cells * rising).sum() - totals.sum())


class WordChain:
    """Holds the word-topic counts, which are synced after every sweep."""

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

    def end_sweep(self, change: Array) -> None:
        self.padded_counts += change
        self.sweeps += 1
        self._on_sweep()

    def log_words(self) -> float:
        """log p(words | topics)."""
        return log_dirichlet_multinomial(self.word_topic.T, self.problem.settings.gamma)

    def word_probabilities(self) -> Array:
        """By word and topic."""
        smoothed = self.word_topic + self.problem.settings.gamma
        smoothed /= smoothed.sum(axis=0)
        return smoothed

    def inherit_ids(self, ancestor: Ancestor) -> None:
        distances = drift(self.word_topic, ancestor.word_topic(self.problem.corpus.vocabulary))
        ids = inherited_ids(match(distances), ancestor.topic_count)
        self.engine.run(relabel, ids=ids.astype(np.int16))


def relabel(shard: object, state: dict[str, Array], *, ids: Array) -> dict[str, Array]:
    assigned = state["topics"] >= 0
    state["topics"][assigned] = ids[state["topics"][assigned]]
    return {}
