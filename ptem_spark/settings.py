"""Every setting of a fit, defined once for flags, TOML files and manifests."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, field_validator, model_validator

MAX_TOPICS = 1000

Share = Annotated[float, Field(ge=0, le=1)]
Prior = Annotated[float, Field(ge=1e-6, le=1e4)]
Points = Annotated[float, Field(ge=0, le=1e6)]

PAPER_PRESET = {
    "tokens": "paper",
    "min_df": 0.01,
    "max_df": 0.25,
    "min_answers": 5,
    "whole_days": True,
    "burn_in": 10,
    "draws": 100,
    "start": "random",
}


class Settings(BaseModel, frozen=True, extra="forbid", use_attribute_docstrings=True):
    """What decides a fit's result. Where it runs is in `Execution`."""

    model: Literal["ptem"] = "ptem"
    """The model to fit."""
    topics: str = "auto"
    """One number, a list such as 5,10,20, or auto for a search by eAIC."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 1
    """One seed gives the same tables on any number of cores and on every engine."""
    preset: Literal["paper"] | None = None
    """Take the settings of the paper's section 6. Other flags override them."""

    min_answers: Annotated[int, Field(ge=1)] = 5
    """Users with fewer answers are left out."""
    min_df: Share | None = None
    """Keep words in at least this share of answers. Default: 0.01, but at most 250 answers."""
    max_df: Share = 0.25
    """Keep words in at most this share of answers."""
    tokens: Literal["unicode", "paper"] = "unicode"
    """unicode: words in any script, with digits. paper: a to z, with URLs and code left in."""
    keep_code: bool = False
    """Count the words of code blocks."""
    keep_urls: bool = False
    """Count the words of URLs and e-mail addresses."""

    origin: datetime | None = None
    """The paper's T0, as an ISO date. Default: 30 days before the earliest question or answer."""
    whole_days: bool = False
    """Count time in whole days, as the paper does."""
    upvote_points: Points = 1.0
    """Popularity gained for each vote."""
    accepted_points: Points = 0.0
    """Popularity gained for each accepted answer."""

    alpha: Prior | None = None
    """The prior weight of each topic in a user's interests. Default: 50 / topics."""
    gamma: Prior = 0.01
    """The prior weight of each word in a topic."""
    start: Literal["annealed", "random"] = "annealed"
    """annealed: several annealed runs, merged, which escapes poor modes. random: the paper's."""
    burn_in: Annotated[int, Field(ge=0, le=10_000)] = 10
    """Sweeps discarded at the start of each E-step (the paper's G0)."""
    draws: Annotated[int, Field(ge=40, le=10_000)] = 100
    """Sweeps used in each E-step (the paper's G - G0)."""
    max_sweeps: Annotated[int, Field(ge=1)] = 10_000
    """Stop a fit after this many sweeps, converged or not."""
    chains: Annotated[int, Field(ge=1, le=16)] = 1
    """Fit from this many starts, report how well their topics agree, and publish the best."""
    shards: Annotated[int, Field(ge=1, le=4096)] | None = None
    """The number of groups of users sampled side by side. Default: set by the corpus's size."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: dict[str, Any]) -> dict[str, Any]:
        return PAPER_PRESET | given if given.get("preset") == "paper" else given

    @field_validator("topics", mode="before")
    @classmethod
    def _spell_topics(cls, given: object) -> str:
        text = ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
        if text == "auto":
            return text
        parts = [part.strip() for part in text.split(",")]
        if not all(part.isdecimal() and 1 <= int(part) <= MAX_TOPICS for part in parts):
            raise ValueError(f"give auto, a number from 1 to {MAX_TOPICS}, or a list such as 5,10")
        return ",".join(map(str, sorted({int(part) for part in parts})))

    @field_validator("origin")
    @classmethod
    def _assume_utc(cls, given: datetime | None) -> datetime | None:
        return given if given is None or given.tzinfo else given.replace(tzinfo=UTC)

    @model_validator(mode="after")
    def _check_frequencies(self) -> "Settings":
        if self.min_df is not None and self.min_df > self.max_df:
            raise ValueError(f"--min-df {self.min_df} is above --max-df {self.max_df}")
        return self

    @property
    def topic_counts(self) -> list[int]:
        """The numbers of topics to try, in rising order. Empty for `auto`."""
        return [] if self.topics == "auto" else [int(part) for part in self.topics.split(",")]


class Execution(BaseModel, frozen=True, extra="forbid", use_attribute_docstrings=True):
    """Where a job runs. None of these changes its result."""

    master: str | None = None
    """The Spark master. Default: Spark's own setting, else all local cores."""
    conf: tuple[Annotated[str, Field(pattern=r"^[^=]+=")], ...] = ()
    """A Spark setting, as KEY=VALUE. May be repeated."""
    engine: Literal["auto", "local", "resident", "staged"] = "auto"
    """local: threads in the driver. resident: tasks that keep their shards. staged: a job a sweep."""
    scratch: str | None = None
    """A folder for working files that every executor can reach. Default: inside the store."""
    timeout: Annotated[float, Field(gt=0)] = 600.0
    """Seconds to wait for the cluster to give executors, or for them to finish one sweep."""
