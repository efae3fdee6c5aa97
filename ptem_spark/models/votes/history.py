"""A shard's answers, modelled or not, in order of user and time. There are H of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array, offsets_of
from ptem_spark.common.units import MICROS_PER_DAY
from ptem_spark.models.documents import UNASSIGNED

LATER_ANSWERS = 25
"""The placebo counts the points of this many. Skill that drifts shows best in the nearest ones."""


@dataclass(frozen=True)
class Facts:
    """Of some answers. What is not known is NaN."""

    table: pa.Table | pa.RecordBatch

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, name: str) -> Array:
        return np.asarray(self.table[name].cast(pa.float64(), safe=False))


@dataclass(frozen=True)
class History(Facts):
    answers_by_user: Array

    @classmethod
    def of(cls, histories: pa.ChunkedArray) -> History:
        lengths = histories.chunk(0).value_lengths().to_numpy()
        return cls(
            pa.RecordBatch.from_struct_array(histories.chunk(0).flatten()), lengths[lengths > 0]
        )

    def __getitem__(self, name: str) -> Array:
        return super().__getitem__(name) if name in self.table.column_names else getattr(self, name)

    @cached_property
    def user(self) -> Array:
        return np.repeat(np.arange(len(self.answers_by_user), dtype=np.int32), self.answers_by_user)

    @cached_property
    def is_reported(self) -> Array:
        return np.asarray(self.table["is_modelled"])

    @property
    def _first(self) -> Array:
        """The place of the user's first answer."""
        return offsets_of(self.answers_by_user)[self.user]

    @property
    def career(self) -> Array:
        """The user's number of answers."""
        return np.asarray(self.answers_by_user[self.user], np.float64)

    @property
    def experience(self) -> Array:
        """Their earlier answers. As with points, one at the same time is not earlier."""
        places = np.arange(len(self))
        is_new = (places == self._first) | (np.diff(self.table["time"], prepend=0) != 0)
        return np.asarray(np.maximum.accumulate(places * is_new) - self._first, np.float64)

    @property
    def tenure(self) -> Array:
        """Days since their first answer."""
        return np.asarray((self["time"] - self["time"][self._first]) / MICROS_PER_DAY)

    @property
    def later_answers(self) -> Array:
        left = self._first + self.career - 1 - np.arange(len(self))
        return np.asarray(np.minimum(left, LATER_ANSWERS))

    def sum_of_later(self, values: Array) -> Array:
        """Over `later_answers`."""
        totals, following = np.append(0, np.cumsum(values)), np.arange(1, len(self) + 1)
        ends = following + self.later_answers.astype(np.int64)
        return np.asarray(np.maximum(totals[ends] - totals[following], 0))

    def topics(self, of_modelled: Array) -> Array:
        topics = np.full(len(self), UNASSIGNED, np.int16)
        topics[self.is_reported] = of_modelled
        return topics
