"""Counts that are mostly zero, at a cost that follows the ones that are not."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ptem_spark.common.arrays import Array, offsets_of
from ptem_spark.kernels import lanes
from ptem_spark.kernels.compiling import kernel

WINDOW = 2**15
"""Runs are merged this many cells at a time, which the processor's cache holds."""


class Run(NamedTuple):
    cells: Array
    """Rising places in the flattened table."""
    counts: Array


@kernel
def _merge(cells: Array, counts: Array, starts: Array) -> tuple[Array, Array]:
    """Of runs that lie end to end."""
    merged_cells, merged_counts, size = np.empty_like(cells), np.empty_like(counts), 0
    sums, marks = np.zeros(WINDOW, counts.dtype), np.zeros(WINDOW // 64, np.int64)
    heads, ends = starts[:-1].copy(), starts[1:]
    while (heads < ends).any():
        low = cells[heads[heads < ends]].min()
        for run in range(len(heads)):
            head = heads[run]
            while head < ends[run] and cells[np.uint64(head)] < low + WINDOW:
                place = cells[np.uint64(head)] - low
                sums[np.uint64(place)] += counts[np.uint64(head)]
                marks[np.uint64(place >> 6)] |= 1 << (place & 63)
                head += 1
            heads[run] = head
        for group in range(len(marks)):
            bits, marks[group] = marks[group], 0
            while bits:
                place, bits = group * 64 + trailing_zeros(bits), bits & (bits - 1)
                count, sums[np.uint64(place)] = sums[np.uint64(place)], 0
                merged_cells[np.uint64(size)], merged_counts[np.uint64(size)] = low + place, count
                size += count != 0
    return merged_cells[:size].copy(), merged_counts[:size].copy()


@kernel
def _add(flat: Array, cells: Array, counts: Array) -> None:
    for place in range(len(cells)):
        flat[np.uint64(cells[place])] += counts[place]


@kernel
def _add_by_column(sums: Array, cells: Array, counts: Array) -> None:
    row_start = 0
    for place in range(len(cells)):
        if cells[place] >= row_start + len(sums):
            row_start = cells[place] - cells[place] % len(sums)
        sums[np.uint64(cells[place] - row_start)] += counts[place]


@dataclass
class Tally:
    """A table of integers, as a sum of runs."""

    shape: tuple[int, int]
    runs: list[Run] = field(default_factory=list)

    @classmethod
    def of(cls, shape: tuple[int, int], rows: Array, columns: Array, counts: Array) -> Tally:
        """A cell may be given more than once, in any order."""
        cells = rows.astype(np.int64) * shape[1] + columns
        order = np.argsort(cells)
        return cls(shape, [Run(*_merge(cells[order], counts[order], np.array([0, len(cells)])))])

    @classmethod
    def from_dense(cls, table: Array) -> Tally:
        cells = np.flatnonzero(table != 0)
        return cls((len(table), table.shape[1]), [Run(cells, table.ravel()[cells])])

    def __len__(self) -> int:
        return sum(len(run.cells) for run in self.runs)

    def __iadd__(self, other: Tally) -> Self:
        self.runs = self.runs + other.runs
        # Merging waits until it is sure to free memory.
        if len(self) > len(self.runs[0].cells) + math.prod(self.shape):
            self.merged()
        return self

    def merged(self) -> Run:
        if len(self.runs) > 1:
            cells, counts = map(np.concatenate, zip(*self.runs, strict=True))
            starts = offsets_of(np.array([len(run.cells) for run in self.runs]))
            self.runs = [Run(*_merge(cells, counts, starts))]
        return self.runs[0]

    def add_to(self, table: Array) -> None:
        for run in self.runs:
            _add(table.reshape(-1), *run)

    def column_sums(self) -> Array:
        sums = np.zeros(self.shape[1], np.int64)
        for run in self.runs:
            _add_by_column(sums, *run)
        return sums

    def dense(self) -> Array:
        self.add_to(table := np.zeros(self.shape, self.runs[0].counts.dtype))
        return table


@kernel
def _take_differences(
    changed: Array, changed_rows: Array, table: Array, rows: Array, cells: Array, counts: Array
) -> int:
    size, width = 0, table.shape[1]
    gaps = np.empty(lanes.WIDTH, np.int32)
    for place in range(len(rows)):
        for block in range(0, width, lanes.WIDTH):
            own, cell = changed_rows[place] * width + block, rows[place] * width + block
            before = lanes.load(table, cell)
            differences = lanes.load(changed, own) - before
            bits = lanes.bits_where_not_zero(differences)
            if bits:
                lanes.store(gaps, 0, differences)
                lanes.store(changed, own, before)
                while bits:
                    lane = trailing_zeros(bits)
                    cells[np.uint64(size)] = cell + lane
                    counts[np.uint64(size)] = gaps[np.uint64(lane)]
                    size, bits = size + 1, bits & (bits - 1)
    return size


def take_differences(
    changed: Array, changed_rows: Array, table: Array, rows: Array, most: int
) -> Tally:
    """What some rows of `changed` have over some rising `rows` of `table`, which they equal afterwards.

    The two are as wide as each other, in whole blocks of lanes, and differ in `most` cells or fewer.
    """
    most = min(most, len(rows) * table.shape[1])
    cells, counts = np.empty(most, np.int64), np.empty(most, np.int32)
    size = _take_differences(changed, changed_rows, table, rows, cells, counts)
    return Tally((len(table), table.shape[1]), [Run(cells[:size], counts[:size])])
