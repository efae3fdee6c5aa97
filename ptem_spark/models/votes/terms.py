"""The terms of the vote models, and their values for some answers."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel

from ptem_spark.common.arrays import Array
from ptem_spark.models.votes.history import Facts

Form = Literal["log_points", "points_a_day", "curve"]
Term = Callable[[Facts], Array]
FEW_POINTS, MANY_POINTS = 10, 100
"""`percent_per_tenfold` compares these, and the curve bends at them."""


def _log(fact: str, beyond: float = 0, unit: float = 1) -> Term:
    """log(1 + fact), as far as that is beyond some value."""
    return lambda facts: np.log1p(np.maximum(facts[fact], beyond) / unit) - np.log1p(beyond / unit)


def _plain(fact: str) -> Term:
    return lambda facts: facts[fact]


HOUR = 1 / 24
OF_AUTHOR: dict[str, Term] = {"activity": lambda facts: np.log(facts["career"])}
# Points grow with experience, so any way of improving that these cannot follow looks like fame.
OF_CAREER: dict[str, Term] = {
    "experience": _log("experience"),
    **{f"experience_above_{count}": _log("experience", count) for count in (3, 15, 75)},
    "career_share": lambda facts: facts["experience"] / facts["career"],
    "tenure": _log("tenure"),
    "tenure_above_90": _log("tenure", 90),
}
OF_TIMING: dict[str, Term] = {
    "order": lambda facts: np.log(facts["order"]),
    "first": lambda facts: np.maximum(2 - facts["order"], 0),
    "delay": _log("delay", unit=HOUR),
    "delay_above_day": _log("delay", 1, HOUR),
}
OF_KIND: dict[str, Term] = {"wiki": _plain("is_wiki"), "own_question": _plain("is_asker")}
OF_AUDIENCE: dict[str, Term] = {"thread_answers": _log("thread_answers"), "views": _log("views")}
OF_THREAD_VOTES: dict[str, Term] = {
    "question_votes": _log("question_votes"),
    "other_votes": lambda facts: np.log1p(
        facts["other_votes"] / np.maximum(facts["thread_answers"] - 1, 1)
    ),
    "only_answer": lambda facts: np.maximum(2 - facts["thread_answers"], 0),
}
OF_TEXT: dict[str, Term] = {"length": _log("length")}
TERMS = OF_AUTHOR | OF_CAREER | OF_TIMING | OF_KIND | OF_AUDIENCE | OF_THREAD_VOTES | OF_TEXT


def shaped(form: Form, points: Array, points_a_day: Array) -> dict[str, Array]:
    """The terms of popularity in one form. Between the curve's bends, only the first one moves."""
    if form == "points_a_day":
        return {"popularity": points_a_day}
    logs, (few, many) = np.log1p(points), np.log1p([FEW_POINTS, MANY_POINTS])
    bends = {
        f"popularity_below_{FEW_POINTS}": np.minimum(logs - few, 0),
        f"popularity_above_{MANY_POINTS}": np.maximum(logs - many, 0),
    }
    return {"popularity": logs} | (bends if form == "curve" else {})


class Basis(BaseModel, frozen=True):
    """What the terms take from the whole corpus. A run keeps it for `score`."""

    period_starts: list[int]
    means: dict[str, float]
    """Of the TERMS that vary. Each is measured from its mean, which also stands for a missing value."""
    ranges: dict[str, tuple[float, float]]
    """A new answer's values are kept within those that the fit saw."""

    def names(self, wanted: Sequence[str]) -> list[str]:
        periods = (f"period_{number + 2}" for number in range(len(self.period_starts)))
        return ["intercept", *periods, *(name for name in wanted if name in self.means)]

    def columns(self, wanted: Sequence[str], facts: Facts) -> Iterator[Array]:
        """One for each of `names`. The first period is the intercept."""
        period = np.searchsorted(self.period_starts, facts.table["time"], side="right")
        yield np.ones(len(facts))
        yield from (period == number + 1 for number in range(len(self.period_starts)))
        for name in filter(self.means.__contains__, wanted):
            values = np.clip(TERMS[name](facts), *self.ranges[name]) - self.means[name]
            yield np.where(np.isnan(values), 0, values)
