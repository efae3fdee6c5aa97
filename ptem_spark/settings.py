"""Every setting of a fit, defined once for flags, TOML files and manifests."""

import os
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import webencodings
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    field_validator,
    model_validator,
)

from ptem_spark.common.lists import parse_seeds, read_text, spelled_seeds
from ptem_spark.errors import refuse_credentials

MAX_TOPICS = 1000

Share = Annotated[float, Field(ge=0, le=1)]
Prior = Annotated[float, Field(ge=1e-6, le=1e4)]
Points = Annotated[float, Field(ge=0, le=1e6)]

PAPER_PRESET = {
    "tokens": "paper",
    "min_df": 0.01,
    "max_df": 0.25,
    "min_answers": 5,
    "context": False,
    "priors": "paper",
    "splits": False,
    "skip_settled": False,
    "choose_by": "paper",
    "whole_days": True,
    "burn_in": 10,
    "draws": 100,
    "start": "random",
}

Format = Literal["xml", "csv", "jsonl", "parquet", "orc", "delta", "iceberg", "table"]
ModelName = Literal["ptem", "cat", "art", "at"]
Language = Literal[
    "arabic", "azerbaijani", "bengali", "danish", "dutch", "english", "finnish", "french", "german",
    "greek", "hungarian", "indonesian", "italian", "kazakh", "nepali", "norwegian", "portuguese",
    "romanian", "russian", "slovene", "spanish", "swedish", "tajik", "turkish",
]  # fmt: skip


def _assume_utc(given: datetime) -> datetime:
    return given if given.tzinfo else given.replace(tzinfo=UTC)


def _read_compact(given: object) -> object:
    """pydantic would take 20240131 for seconds since 1970."""
    if parts := re.fullmatch(r"((?:19|20)\d{6})T?(\d{4}(?:\d\d)?Z?)?", str(given)):
        return datetime.fromisoformat("T".join(filter(None, parts.groups())))
    return given


Time = Annotated[datetime, BeforeValidator(_read_compact), AfterValidator(_assume_utc)]
Assignment = Annotated[str, Field(pattern=r"^[^=]+=.")]
WEB_ADDRESS = r"^https?://[^\s@]+$"


class Parsing(BaseModel, frozen=True, extra="forbid", use_attribute_docstrings=True):
    """How a table of posts is read, and which of its rows count."""

    format: Format | None = None
    """The input's format. Default: by its name and contents. table: a name in Spark's catalog."""
    column: tuple[Assignment, ...] = ()
    """FIELD=COLUMN or FIELD=SQL, for a forum with other names. May be repeated."""
    encoding: str = "utf-8"
    """Of text files that have no byte-order mark."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """For dates such as 01/02/2024. Default: the only order that fits every row."""
    since: Time | None = None
    """Model only posts from this date on. Earlier answers still count toward popularity."""
    until: Time | None = None
    """Read only posts from before this date."""
    where: str | None = None
    """Model only answers that meet this SQL condition. The others still count toward popularity."""
    latest_by: str | None = None
    """Of rows that share an id, keep the one with the highest value in this column."""
    allow_bad_rows: bool = False
    """Set malformed rows aside, in the table bad_rows, and go on."""
    placeholder_owner: tuple[str, ...] = ()
    """An owner id that stands for missing users, as [deleted] does. May be repeated."""
    real_owner: tuple[str, ...] = ()
    """An owner id, such as 0, that is one person though it looks like a placeholder."""

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, given: str) -> str:
        for label in (given, given.replace("-", ""), given.removesuffix("-sig")):
            if webencodings.lookup(label):
                return label
        raise ValueError("give a name such as utf-8, windows-1252, koi8-r or utf-16le")

    @model_validator(mode="after")
    def _check_dates(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise ValueError("--since must be before --until")
        return self


class Reading(Parsing, frozen=True):
    """How a whole site is read, with the tables that go with its posts."""

    keep_stray_dates: bool = False
    """Keep posts that are dated in the future, or years away from the site's others."""
    questions: str | None = None
    """A table of questions, if the input holds only the answers."""
    votes: str | None = None
    """A table of votes. Default: the one beside the posts in a dump or folder."""
    users: str | None = None
    """A table of display names. Default: the one beside the posts in a dump or folder."""

    @field_validator("questions", "votes", "users")
    @classmethod
    def _refuse_credentials(cls, given: str | None) -> str | None:
        return given and refuse_credentials(given)

    @property
    def other_tables(self) -> dict[str, str]:
        given = {"questions": self.questions, "votes": self.votes, "users": self.users}
        return {role: source for role, source in given.items() if source}


class Settings(Reading, frozen=True):
    """What decides a fit's result. Where it runs is in `Execution`."""

    model: ModelName = "ptem"
    """ptem, or an author model: cat (Correlated Author-Topic), art or at."""
    topics: str = "auto"
    """One number, a list such as 5,10,20, or auto for a search."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 1
    """One seed gives the same tables on any number of cores and on every engine."""
    seed_topics: str | None = None
    """A file with a line for each topic that you want, such as `storage: cellar, fridge, #aging`."""
    preset: Literal["paper"] | None = None
    """Take the settings of the paper's section 6. Other flags override them."""

    min_answers: Annotated[int, Field(ge=1)] = 1
    """Users with fewer answers are left out of PTEM."""
    context: bool = True
    """Count a question's title and first words among the words of each of its answers."""
    fit_tags: bool = False
    """Count a question's tags as words. Otherwise they only label the topics and judge them."""
    min_df: Share | None = None
    """Keep words in at least this share of answers. Default: 5 answers, and more on a large site."""
    max_df: Share = 1.0
    """Keep words in at most this share of answers."""
    language: Language = "english"
    """Picks the stop words, and how a word's forms are joined."""
    stop_words: tuple[str, ...] = ()
    """More words to leave out, with commas between them, or @FILE for a file of them."""
    tokens: Literal["terms", "unicode", "paper"] = "terms"
    """terms: words and names such as C++, without markup, quotations or boilerplate. unicode: every
    run of letters and digits outside HTML tags. paper: a to z, with URLs and code left in."""
    keep_code: bool = False
    """Count the words of code blocks."""
    keep_urls: bool = False
    """Count the words of URLs and e-mail addresses."""

    origin: Time | None = None
    """The paper's T0, as an ISO date. Default: 30 days before the earliest question or answer."""
    whole_days: bool = False
    """Count time in whole days, as the paper does."""
    upvote_points: Points = 1.0
    """Popularity gained for each vote."""
    accepted_points: Points = 0.0
    """Popularity gained for each accepted answer."""

    effect_by_topic: bool = False
    """Add popularity's effect on each topic to the table robustness."""

    priors: Literal["learned", "paper"] = "learned"
    """learned: from the corpus, with frequent words likely in every topic. paper: 50 / topics and 0.01."""
    alpha: Prior | None = None
    """The prior weight of each topic in a user's interests. Default: set by --priors."""
    gamma: Prior | None = None
    """One prior weight for every word in a topic. Default: set by --priors."""
    splits: bool = True
    """Split a large topic to replace one that is nearly empty, or two that are alike."""
    choose_by: Literal["heldout", "paper"] = "heldout"
    """Picks the number of topics. heldout: completing unseen threads. paper: eAIC or perplexity."""
    eta: Prior = 10.0
    """For cat: the prior weight of an answer, in tokens. A best answer has ten times as much."""
    start: Literal["clustered", "annealed", "random"] = "clustered"
    """clustered: from groups of similar threads (annealed means the same). random: the paper's."""
    burn_in: Annotated[int, Field(ge=0, le=10_000)] = 10
    """Sweeps discarded at the start of each E-step (the paper's G0)."""
    draws: Annotated[int, Field(ge=40, le=10_000)] = 100
    """Sweeps used in each E-step (the paper's G - G0)."""
    skip_settled: bool = True
    """Between an E-step's measured draws, visit only the answers whose topic is in doubt."""
    max_sweeps: Annotated[int, Field(ge=1)] = 10_000
    """Stop a fit after this many sweeps, converged or not."""
    chains: Annotated[int, Field(ge=1, le=16)] = 1
    """Fit from this many starts, report how well their topics agree, and publish the best."""
    shards: Annotated[int, Field(ge=1, le=4096)] | None = None
    """The number of groups of users sampled side by side. Default: set by the corpus's size."""

    all_cells: bool = False
    """Give the table expertise a row for every user and topic, also where there is no answer."""
    routing_posts: Annotated[int, Field(ge=0, le=5_000_000)] = 250_000
    """route keeps this many of the newest posts, and a summary of the rest. 0 leaves it out."""
    min_candidate_answers: Annotated[int, Field(ge=1)] = 5
    """route suggests users who have this many answers, and newcomers."""
    newcomer_best_answers: Annotated[int, Field(ge=0)] = 1
    """A user with fewer answers is suggested if this many lately were the best. 0: none is."""
    site_url: Annotated[str, Field(pattern=WEB_ADDRESS)] | None = None
    """The site's address, for links in the report. {id} stands for a question. Default path: /q/{id}."""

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

    @field_validator("stop_words")
    @classmethod
    def _list_stop_words(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        texts = [read_text(Path(word[1:])) if word.startswith("@") else word for word in given]
        return tuple(sorted(set(" ".join(texts).lower().replace(",", " ").split())))

    @field_validator("seed_topics")
    @classmethod
    def _read_seeds(cls, given: str | None) -> str | None:
        """A manifest has the lines themselves, so that a refit does not need the file."""
        return given and spelled_seeds(given if "\n" in given else read_text(Path(given)))

    @model_validator(mode="after")
    def _check_seeds(self) -> Self:
        if len(self.seeds) > min(self.topic_counts, default=MAX_TOPICS):
            raise ValueError(f"--seed-topics has {len(self.seeds)} topics, more than --topics")
        return self

    @model_validator(mode="after")
    def _check_frequencies(self) -> Self:
        if self.min_df is not None and self.min_df > self.max_df:
            raise ValueError(f"--min-df {self.min_df} is above --max-df {self.max_df}")
        if self.tokens == "paper" and self.language != "english":
            raise ValueError(
                f"--tokens paper keeps only a to z, which does not suit {self.language}"
            )
        return self

    @property
    def seeds(self) -> dict[str, list[str]]:
        """The words and tags of each seeded topic, by its name."""
        return parse_seeds(self.seed_topics or "")

    @property
    def topic_counts(self) -> list[int]:
        """The numbers of topics to try, in rising order. Empty for `auto`."""
        return [] if self.topics == "auto" else [int(part) for part in self.topics.split(",")]


class Execution(BaseModel, frozen=True, extra="forbid", use_attribute_docstrings=True):
    """Where a job runs. None of these changes its result."""

    master: str | None = None
    """The Spark master. Default: Spark's own setting, else all local cores."""
    remote: str | None = Field(default_factory=lambda: os.environ.get("SPARK_REMOTE"), repr=False)
    """A Spark Connect server, such as sc://HOST:15002. Default: $SPARK_REMOTE."""
    conf: tuple[Annotated[str, Field(pattern=r"^[^=]+=")], ...] = ()
    """A Spark setting, as KEY=VALUE. May be repeated."""
    engine: Literal["auto", "local", "resident", "staged"] = "auto"
    """local: threads in the driver. resident: tasks that keep their shards. staged: a job a sweep."""
    scratch: str | None = None
    """A folder for working files that every executor can reach. Default: inside the store."""
    timeout: Annotated[float, Field(gt=0)] = 600.0
    """Seconds to wait for the cluster to give executors, or for them to load or sweep shards."""

    @model_validator(mode="after")
    def _check_place(self) -> Self:
        if self.master and self.remote:
            raise ValueError("give --master or a Connect server (--remote, SPARK_REMOTE), not both")
        return self

    @property
    def spark_settings(self) -> dict[str, str]:
        given = dict(setting.split("=", 1) for setting in self.conf)
        return given | ({"spark.master": self.master} if self.master else {})


class Publishing(BaseModel, frozen=True, extra="forbid", use_attribute_docstrings=True):
    """Where a run's tables are copied once it is in the store."""

    publish_to: Annotated[str, Field(pattern=r"^\w+(\.\w+)*$")] | None = None
    """A catalog's database, such as analytics or lake.ptem. Each table gets a run_id column."""
    publish_format: Literal["parquet", "delta", "iceberg"] = "parquet"
    """Of the tables that have to be created."""


class Routing(BaseModel, frozen=True, extra="forbid", use_attribute_docstrings=True):
    top: Annotated[int, Field(ge=1, le=1000)] = 10
    """Suggestions for each question."""
    active_within: Annotated[float, Field(ge=0)] | None = None
    """Suggest only users who answered within this many days before the run's newest post."""
    exclude: Path | None = None
    """A file of user ids, one a line, who are never suggested."""
    only: Path | None = None
    """A file of user ids, one a line. Nobody else is suggested."""
    unanswered: bool = False
    """Route only the questions that have no answer, in the input or in the index."""
    max_per_user: Annotated[int, Field(ge=1)] | None = None
    """Suggest nobody for more than this many of the questions."""


class Evaluation(BaseModel, frozen=True, extra="forbid", use_attribute_docstrings=True):
    split: Literal["time", "random"] = "time"
    """Hold out the newest tenth of the questions, or the paper's random tenth. Routing takes the newest."""
    sweeps: Annotated[int, Field(ge=1, le=10_000)] = 200
    """Of each author model."""
