"""The settings of a simulated forum. The defaults are those of the paper's section 5."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, model_validator

from ptem_spark.settings import MAX_TOPICS, Prior
from ptem_spark.simulation.themes import THEMES

Spread = Annotated[float, Field(ge=0, le=3)]
Coefficient = Annotated[float, Field(ge=-20, le=20)]


class Simulation(BaseModel, frozen=True, extra="forbid", use_attribute_docstrings=True):
    seed: Annotated[int, Field(ge=0)] = 1
    """One seed gives the same forum on any number of cores."""
    users: Annotated[int, Field(ge=1, le=10**8)] = 100
    """The number of users."""
    answers_per_user: Annotated[float, Field(gt=0, le=10**5)] = 10.0
    """The mean number of answers."""
    topics: Annotated[int, Field(ge=1, le=MAX_TOPICS)] = 10
    """The number of topics."""
    words: Annotated[int, Field(ge=2, le=10**6)] = 1000
    """The size of the vocabulary."""
    words_per_answer: Annotated[int, Field(ge=1, le=10**4)] = 20
    """The mean length of an answer."""
    days: Annotated[float, Field(gt=0, le=20_000)] = 10.0
    """The forum's age. Answers arrive from a fifth of it onward."""
    vocabulary: Literal["made-up", "readable"] = "made-up"
    """readable: English words on up to eight everyday themes, in place of --words."""

    intercept: Coefficient = -0.5
    """β0."""
    expertise: Annotated[float, Field(ge=0, le=5)] = 0.5
    """β1."""
    popularity: Coefficient = 0.2
    """β2."""
    dispersion: Annotated[float, Field(gt=0)] = 2.0
    """ξ."""
    alpha: Prior | None = None
    """The prior weight of each topic in a user's interests. Default: 50 / topics."""
    gamma: Prior = 0.01
    """The mean prior weight of a word in a topic."""

    shared_skill: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The share of expertise variance that a user has in common across topics."""
    vote_trend: Coefficient = 0.0
    """The change in log mean votes from the first answer's time to the last's."""
    activity_spread: Spread = 0.0
    """The standard deviation of log answers per user. About 1.2 gives a real site's heavy tail."""
    activity_skill_correlation: Annotated[float, Field(ge=-1, le=1)] = 0.0
    """The correlation of log activity with shared skill."""
    length_spread: Spread = 0.0
    """The standard deviation of log words per answer."""
    zipf: Spread = 0.0
    """The exponent by which words' frequencies fall with their rank. Real text has about 1."""
    background: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share of words that follow those frequencies, whatever their topic."""
    busiest_user_answers: Annotated[int, Field(ge=0, le=10**6)] = 0
    """Give the first user this many answers."""

    @model_validator(mode="after")
    def _check_sizes(self) -> Simulation:
        if self.vocabulary == "readable" and self.topics > len(THEMES):
            raise ValueError(f"--vocabulary readable has at most {len(THEMES)} topics")
        if self.words * self.topics > 10**8:
            raise ValueError("--words times --topics is above 100 million")
        return self
