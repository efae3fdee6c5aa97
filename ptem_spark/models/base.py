"""What a model gives the loop in `fit/`: a start, a round of sweeps, an assessment and a result.

The shapes of arrays are given in these symbols throughout the models: K topics (K+ when padded to
whole blocks of lanes), D words, and a shard's U users, A answers, T threads and N tokens.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array
from ptem_spark.common.progress import Progress
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.engines.base import Engine, Shared, Step
from ptem_spark.engines.stages import Stages
from ptem_spark.models.convergence import MAX_MOVED, trend_of
from ptem_spark.models.documents import END_OF_TIME, Documents, TopicState
from ptem_spark.models.lineage import PreviousRun
from ptem_spark.models.ranking import Order
from ptem_spark.models.summary import Chains, Convergence, Diagnostics, Entry, FitSummary
from ptem_spark.settings import Settings

NO_VALUES = np.zeros(0)


@dataclass(frozen=True)
class Problem:
    corpus: Corpus
    settings: Settings
    topic_count: int
    share: float = 1.0
    """Documents whose `hash_fraction` is at least this are held out."""
    is_trial: bool = False
    """Fit only as far as is needed to compare numbers of topics."""
    before: int = END_OF_TIME
    """An author model also holds out the threads from this time on."""

    @property
    def seed(self) -> int:
        """The number of topics is a fact about the site, so the seed has no say in it."""
        return 0 if self.is_trial and self.settings.choose_by == "heldout" else self.settings.seed


@dataclass(frozen=True)
class Stage:
    """Where a part of a chain runs."""

    engine: Engine
    problem: Problem
    name: str
    """It keys the stage's random streams."""
    progress: Progress = field(default_factory=Progress)
    previous: PreviousRun | None = None
    """The run whose topic ids are kept."""

    def begin(self, title: str, sweeps: int | None) -> None:
        self.progress.begin(f"{self.problem.topic_count} topics: {title}", sweeps)


@dataclass(frozen=True, kw_only=True)
class Round:
    """The driver's record of a chain after its start, or after a round of sweeps."""

    sweeps: int
    """Since the chain began."""
    alpha: float
    gamma: float
    """The mean over words."""
    seeded_topics: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    """The topic of each of the settings' seeds."""
    anchors: Array = field(default_factory=lambda: np.zeros((0, 2), np.int64))
    """Each seed word and its topic."""
    start_agreement: float = math.nan
    next_number: int = 0
    log_joints: Array = field(default_factory=NO_VALUES.copy)
    """One for each measured draw."""
    moved: float = 1.0
    """The share of documents that the round moved to another topic."""
    word_probabilities: Array = field(default_factory=NO_VALUES.copy)
    """φ, (D, K). Only a chain's last round keeps it."""
    sweep_seconds: float = 0.0
    converged: bool = False

    def convergence(self, **more: Any) -> Convergence:
        return Convergence(
            moved_share=self.moved,
            moved_share_limit=MAX_MOVED,
            trend=trend_of(self.log_joints),
            trend_limit=None,
            measured_draws=len(self.log_joints),
            **more,
        )


@dataclass(frozen=True, kw_only=True)
class Assessment:
    loss: float
    """The paper's measure. The chain with the lowest is chosen, and under the preset the trial too."""
    criterion: float
    """As `selection` shows it."""
    heldout_log_likelihood: float
    """Per token. NaN when no token was held out."""
    completion: float
    """NaN but for a trial."""
    coherence: Array
    """(K,)"""


@dataclass(frozen=True)
class FittedChain[R: Round, S: Assessment]:
    problem: Problem
    stage: str
    """The stage that holds the shards' estimates."""
    last: R
    assessment: S
    rounds: int


@dataclass(frozen=True)
class Fit[R: Round, S: Assessment]:
    chains: list[FittedChain[R, S]]
    agreements: list[float]
    """The NMI of each pair of chains' topics."""
    trials: dict[int, S]
    """By number of topics. There are none if one number was given."""

    @property
    def chosen(self) -> FittedChain[R, S]:
        return min(self.chains, key=lambda chain: (not chain.last.converged, chain.assessment.loss))

    def summary(self, **more: Any) -> FitSummary:
        problem, last = self.chosen.problem, self.chosen.last
        own: dict[str, Any] = {
            "sweeps": last.sweeps,
            "converged": last.converged,
            "sweep_seconds": last.sweep_seconds,
            "start_agreement": None if math.isnan(last.start_agreement) else last.start_agreement,
        }
        return FitSummary(
            topics=problem.topic_count, alpha=last.alpha, gamma=last.gamma, **own | more
        )

    def chains_entry(self, **more: Any) -> Chains | None:
        if len(self.chains) == 1:
            return None
        return Chains(
            count=len(self.chains),
            published=[chain.stage for chain in self.chains].index(self.chosen.stage),
            converged=[chain.last.converged for chain in self.chains],
            topic_nmi=float(np.mean(self.agreements)),
            topic_nmi_by_pair=self.agreements,
            **more,
        )


class Part(NamedTuple):
    """Some rows of a table."""

    table: str
    rows: pa.Table
    piece: int | None = None


@dataclass(frozen=True)
class Result:
    summary: FitSummary
    diagnostics: Diagnostics
    entries: dict[str, Entry | None]
    """Further ones for the manifest."""
    topic_columns: dict[str, Array]
    """Each topic's `tokens` and `share`, and whatever the model adds."""
    parts: Iterable[Part]
    """The tables that the driver has."""
    stage: str
    shard_arguments: dict[str, Shared]
    """The state and the arguments from which `shard_parts` makes the shards' own tables."""
    rankings: dict[str, Order]
    """Of these tables, only each topic's leading rows over all parts are kept."""


@dataclass(frozen=True)
class ShardCode:
    """The part of a model that runs where the shards are."""

    open: Callable[[int, pa.Table, pa.Array | None], Documents]
    """From a shard's number, its documents, and the ids of the corpus's people if it has them."""
    state: type[TopicState]
    steps: tuple[Step, ...]
    shard_parts: Callable[..., Iterable[Part]]


class Model[R: Round, S: Assessment](ABC):
    round_type: type[R]
    assessment_type: type[S]
    round_name: str
    trial_rounds: int

    def __init__(self, corpus: Corpus, settings: Settings) -> None:
        self.corpus, self.settings = corpus, settings

    @property
    @abstractmethod
    def shard_code(self) -> ShardCode: ...

    @abstractmethod
    def start(self, stage: Stage, trial: R | None, is_warm: bool) -> R:
        """Assigns the topics. The shards have the state of `trial`, if it is to be continued.

        With `is_warm`, the previous run has this model and this number of topics.
        """

    @abstractmethod
    def advance(self, stage: Stage, last: R) -> R:
        """A round of sweeps. The shards keep its running sums until `end_round`."""

    @abstractmethod
    def end_round(self, stage: Stage, done: R, is_last: bool) -> None: ...

    @abstractmethod
    def assess(self, stage: Stage, last: R) -> S: ...

    @abstractmethod
    def summarize(self, fit: Fit[R, S], stages: Stages, progress: Progress) -> Result: ...


def measured_draws(draws: int, measurements: int) -> set[int]:
    """Evenly spaced, with the last among them."""
    return {draws - 1 - draws * place // measurements for place in range(measurements)}
