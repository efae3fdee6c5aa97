"""A table of counts that every shard reads and changes. A sync costs what changed, not its size."""

import secrets
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ptem_spark.common.arrays import Array
from ptem_spark.kernels.lanes import aligned_zeros
from ptem_spark.kernels.tally import Tally, take_differences

COPYING_SHARE = 1 / 8
"""Once more than this share of the cells has changed, a new copy is quicker than the changes."""


class Version(NamedTuple):
    lineage: str
    number: int

    def follows(self, other: Version | None) -> bool:
        return other == (self.lineage, self.number - 1)


@dataclass
class SharedCounts:
    """It changes only through `add`, and never during a step."""

    table: Array
    column_sums: Array
    version: Version
    last_changes: Tally | None = None
    _spares: list[tuple[Version, Array]] = field(default_factory=list)

    @classmethod
    def zeros(cls, rows: int, width: int) -> SharedCounts:
        """`width` is in whole blocks of lanes."""
        version = Version(secrets.token_hex(8), 0)
        return cls(aligned_zeros(rows, width), np.zeros(width, np.int64), version)

    def add(self, changes: Tally) -> SharedCounts:
        changes.add_to(self.table)
        self.column_sums = self.column_sums + changes.column_sums()
        self.version = self.version._replace(number=self.version.number + 1)
        self.last_changes = changes
        return self

    def borrow(self) -> Array:
        """A copy to work on. There are only as many as there are threads that `give_back` theirs."""
        try:
            version, copy = self._spares.pop()
        except IndexError:
            version, copy = None, aligned_zeros(*self.table.shape)
        changes = self.last_changes if self.version.follows(version) else None
        if changes is not None and len(changes) < COPYING_SHARE * copy.size:
            changes.add_to(copy)
        elif version != self.version:
            copy[:] = self.table
        return copy

    def give_back(self, copy: Array, rows: Array, most: int) -> Tally:
        """Takes out of it what a shard changed: at most `most` cells, all in these rising rows."""
        changes = take_differences(copy, rows, self.table, rows, most)
        self._spares.append((self.version, copy))
        return changes
