"""Which terms one vote model has."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import BaseModel

from ptem_spark.common.arrays import Array
from ptem_spark.models.votes.history import History
from ptem_spark.models.votes.terms import OF_CAREER, Basis, Form, shaped

UNREPORTED = -1
VAGUE = 10.0
"""This matters only where the likelihood has no maximum."""
LOG_EFFECT = 0.3
"""At this slope, ten times the points give twice the votes."""
BEND = 0.05
"""Free bends would follow a small site's few regulars, and take the place of their skill."""
CAREER_BENDS = OF_CAREER.keys() - {"experience"}


class Design(BaseModel, frozen=True):
    basis: Basis
    terms: tuple[str, ...]
    topic_count: int
    has_unreported: bool
    """Answers that the settings leave out inform skill, but have a level and an effect of their own."""
    form: Form | None = None
    is_as_of: bool = False
    discounts_viral: bool = False
    split: Literal["time", "topic"] | None = None
    """Gives each group of answers a level and an effect of its own."""
    late_from: int = 0
    known_effect: dict[str, float] | None = None
    """For the placebo: the terms of popularity, which it takes as given."""

    def with_(self, **changes: object) -> Design:
        return self.model_copy(update=changes)

    @property
    def suffixes(self) -> dict[int, str]:
        """Of each group's terms."""
        count = {"time": 2, "topic": self.topic_count, None: 0}[self.split]
        groups = {group: f"_{group}" for group in range(count)} or {0: ""}
        return groups | ({UNREPORTED: "_unreported"} if self.has_unreported else {})

    @property
    def names(self) -> list[str]:
        own = list(shaped(self.form, np.zeros(0), np.zeros(0))) if self.form else []
        names = self.basis.names(self.terms)
        for group, suffix in self.suffixes.items():
            names += [name + suffix for name in own + ["level"] * (group != 0)]
        return names + (["later_answers", "later_points"] if self.known_effect else [])

    @property
    def prior_deviations(self) -> Array:
        """Of each term's normal prior."""
        effect = VAGUE if self.form == "points_a_day" else LOG_EFFECT
        return np.array(
            [
                effect if name.startswith("popularity") else BEND if name in CAREER_BENDS else VAGUE
                for name in self.names
            ]
        )

    def _groups(self, history: History, topics: Array) -> Array:
        is_late = np.asarray(history.table["time"]) >= self.late_from
        groups = {"time": is_late, "topic": topics, None: 0}[self.split]
        return np.where(history.is_reported, np.asarray(groups), UNREPORTED)

    def columns(self, history: History, topics: Array) -> Iterator[Array]:
        """One for each of `names`."""
        yield from self.basis.columns(self.terms, history)
        # An unmodelled answer from before the origin has no sound popularity.
        names = (name + "_as_of" * self.is_as_of for name in ("points", "popularity"))
        facts = (np.fmax(history[name], 0) for name in names)
        own, groups = shaped(self.form, *facts) if self.form else {}, self._groups(history, topics)
        for group in self.suffixes:
            yield from (values * (groups == group) for values in own.values())
            if group != 0:
                yield groups == group
        if known := self.known_effect:
            # An answer's luck would otherwise reach later points through a true effect.
            slopes = (
                np.where(history.is_reported, known[name], known.get(f"{name}_unreported", 0))
                for name in own
            )
            effect = sum(slope * values for slope, values in zip(slopes, own.values(), strict=True))
            yield np.log1p(history.later_answers)
            yield np.log1p(history.sum_of_later(history["votes"] * np.exp(-np.clip(effect, -5, 5))))
