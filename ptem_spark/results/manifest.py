"""manifest.json, typed. The entries on the fit itself are in `models/summary.py`."""

from datetime import datetime
from typing import Any

from pydantic import field_serializer

from ptem_spark.common.run_warnings import RunWarning, warning
from ptem_spark.models.summary import Diagnostics, Entry, FitSummary, Verdict, VoteModel
from ptem_spark.settings import Settings

FORMAT_VERSION = 1


class InputEntry(Entry, frozen=True):
    rows: int
    fingerprint: str
    digest: str | None
    placeholder_owners: list[str]
    tables: dict[str, dict[str, Any]]


class CorpusEntry(Entry, frozen=True):
    answers: int
    threads: int | None = None
    users: int
    words: int
    tokens: int
    shards: int
    shard_tokens: list[int]
    origin: str | None
    min_word_answers: int
    max_word_answers: int


class Lineage(Entry, frozen=True):
    previous_run: str | None
    answers_when_topics_chosen: int
    advice: str | None
    topic_keys: list[str] | None = None
    """Of a refit: by these its topics find their names. See `labels.py`."""
    previous_labels: list[str] | None = None
    previous_end: datetime | None = None
    """The time of the previous run's newest document."""


class TopicQuality(Entry, frozen=True):
    largest_share: float
    start_agreement: float | None
    tag_agreement: float | None
    """The AMI of the documents' topics with their subjects. See `models/tag_agreement.py`."""
    tagged: int
    """The documents that have a subject."""
    subjects: float
    """The number of equally common subjects that would vary as much as theirs."""
    tags_in_fit: bool


class RoutingCheck(Entry, frozen=True):
    questions: int
    mrr: float | None
    answer_count_mrr: float | None
    loses: bool
    wins: bool | None = None
    """Runs from before 0.5.0 do not say."""


class Calibration(Entry, frozen=True):
    """See `routing/chances.py`. The defaults serve a site with no past, and runs from before 0.5.0."""

    level: float = 0.0
    slope: float = 0.9
    reach: float = 0.7
    """The share of questions that any candidate answers."""


class RoutingEntry(Entry, frozen=True):
    posts: int
    candidates: int
    text_user_ids: bool
    as_of: str
    weights: dict[str, float]
    check: RoutingCheck
    calibration: Calibration = Calibration()


class Manifest(Entry, frozen=True):
    format_version: int
    run_id: str
    published: bool
    community: str | None = None
    settings: Settings
    versions: dict[str, str]
    input: InputEntry
    corpus: CorpusEntry
    dropped: dict[str, int]
    lineage: Lineage
    resumed: bool
    fit: FitSummary
    topic_quality: TopicQuality | None = None
    verdict: Verdict | None = None
    vote_model: VoteModel | None = None
    diagnostics: Diagnostics
    warnings: list[RunWarning]
    routing: RoutingEntry | None
    engine: str
    created_at: str
    seconds: dict[str, float]
    tables: dict[str, int]
    """The number of files of each."""
    is_upgraded: bool = False
    """Set when a run of an earlier release is opened. No file has it."""

    @field_serializer("settings")
    def _with_defaults(self, settings: Settings) -> dict[str, Any]:
        return settings.model_dump(mode="json")

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True, exclude={"is_upgraded"})


def fit_warnings(converged: bool, advice: str | None) -> list[RunWarning]:
    stalled = warning("not_converged", "This fit did not converge. Do not rely on its estimates.")
    return [*[stalled] * (not converged), *([warning("corpus_grew", advice)] if advice else [])]
