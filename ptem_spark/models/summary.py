"""What a model says of its fit, as the manifest has it. A field that a model lacks is left out."""

from typing import Literal

from pydantic import BaseModel


class Entry(BaseModel, frozen=True, extra="allow", defer_build=True):
    """A part of the manifest."""


class FitSummary(Entry, frozen=True):
    topics: int
    alpha: float
    gamma: float | None = None
    sweeps: int
    em_iterations: int | None = None
    converged: bool
    sweep_seconds: float
    start_agreement: float | None = None
    """The NMI between the topics of independent starts. A warm start has none."""
    eaic: float | None = None


class Effect(Entry, frozen=True):
    effect: Literal["positive", "negative", "none", "unknown"]
    percent_more_votes: float
    ci_low: float
    ci_high: float
    median_popularity: float
    popularity_90th_percentile: float
    # Runs from before 0.3.0 lack the rest.
    percent_per_tenfold: float | None = None
    tenfold_ci_low: float | None = None
    tenfold_ci_high: float | None = None
    median_points: float | None = None
    points_90th_percentile: float | None = None


class Verdict(Effect, frozen=True):
    text: str
    form: str = "points_a_day"
    is_conclusive: bool | None = None
    as_of: Effect | None


class Prediction(Entry, frozen=True):
    """The part of the prediction model that is not in the tables `users` and `expertise`."""

    period_starts: list[int]
    means: dict[str, float]
    ranges: dict[str, tuple[float, float]]
    coefficients: dict[str, float]
    levels: list[float]
    """Of each topic, with the mean of an answer's luck."""
    newcomer: float
    """An unseen author's `log_vote_factor`."""


class VoteModel(Entry, frozen=True):
    has_topical_expertise: bool
    prediction: Prediction


class CheckedGroup(Entry, frozen=True):
    answers: int
    predicted: float
    observed: float
    low: float
    high: float


class VoteCheck(Entry, frozen=True):
    conclusion: Literal["fits", "close", "poor"]
    text: str
    groups: list[CheckedGroup]


class Convergence(Entry, frozen=True):
    moved_share: float | None = None
    moved_share_limit: float | None = None
    trend: float | None
    trend_limit: float | None
    """Only runs of releases that tested the trend have one."""
    measured_draws: int
    remaining_step: float | None = None
    remaining_step_limit: float | None = None
    adjusted_converged: bool | None = None
    adjusted_change: float | None = None
    adjusted_change_limit: float | None = None
    draws: int | None = None


class Precision(Entry, frozen=True):
    effective_sample_size: float | None = None
    monte_carlo_error: float | None = None


class LogJoint(Precision, frozen=True):
    mean: float
    trace: list[float]


class Chains(Entry, frozen=True):
    count: int
    published: int | None = None
    converged: list[bool] = []
    topic_nmi: float | None = None
    topic_nmi_by_pair: list[float] = []
    log_joints: list[float] = []
    eaic: list[float] = []
    range_in_std_errors: dict[str, float] = {}


class VoteBin(Entry, frozen=True):
    expected_from: int
    expected_to: int | None
    answers: int
    expected_mean: float
    observed_mean: float
    expected_variance: float
    observed_variance: float


class Diagnostics(Entry, frozen=True):
    convergence: Convergence
    log_joint: LogJoint
    parameters: dict[str, Precision] = {}
    mean_variance: list[VoteBin] = []
    vote_check: VoteCheck | None = None
    chains: Chains | None
