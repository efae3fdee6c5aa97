"""The one interface between models and engines."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.common.balance import balance
from ptem_spark.engines.counts import SharedCounts
from ptem_spark.kernels.tally import Tally

Shared = Array | SharedCounts | int | float | str
Results = dict[str, Any]
"""Arrays, and tallies in place of those that are mostly zero."""
Step = Callable[..., Results]
"""step(shard, state, **shared) -> a result that can be added over shards.

The shard never changes, and the step may change its state. The arrays that it returns become the
engine's.
"""


class ShardState:
    """A shard's arrays, which a subclass declares. Each exists from the step that sets it."""

    def __init__(self, arrays: Arrays | None = None) -> None:
        vars(self).update(arrays or {})

    def keep_only(self, *names: str) -> None:
        for name in vars(self).keys() - set(names):
            delattr(self, name)


@dataclass(frozen=True)
class Program:
    """What a model gives an engine."""

    open_shard: Callable[[int], Any]
    state: type[ShardState]
    shard_costs: list[int]
    steps: tuple[Step, ...]

    def groups(self, most: int) -> list[list[int]]:
        """The shards in up to `most` groups of about equal cost, each with its largest first."""
        return balance(dict(enumerate(self.shard_costs)), min(most, len(self.shard_costs)))


class EngineLost(Exception):
    """The shards' state is gone, through no fault of the model's. A new engine may do better."""


class Unreachable(EngineLost):
    """A task could not connect to the driver's port."""


class NoRelay(EngineLost):
    """Tasks could not connect to each other."""


class Engine(Protocol):
    def run(self, step: Step, /, **shared: Shared) -> Results:
        """Runs a step on every shard, and adds up the results."""

    def share_out(self, job: Step, count: int, /, **shared: Shared) -> list[Arrays]:
        """Calls job(number, **shared) for each number below `count`, side by side."""

    def close(self) -> None: ...


def do_job(job: Step, number: int, /, **shared: Shared) -> Results:
    """Under names that no other job has, its results are added to nothing."""
    return {f"{number}/{name}": array for name, array in job(number, **shared).items()}


def by_job(results: Results, count: int) -> list[Arrays]:
    jobs: list[Arrays] = [{} for _ in range(count)]
    for key, array in results.items():
        number, name = key.split("/", 1)
        jobs[int(number)][name] = array
    return jobs


class Sums:
    """Results of some shards. Integers are added at once; floats wait, to be added in shard order."""

    def __init__(self) -> None:
        self.integers: Results = {}
        self.floats: dict[int, Arrays] = {}

    def add(self, shard: int, result: Results) -> None:
        for name, array in result.items():
            if not isinstance(array, Tally) and array.dtype.kind == "f":
                self.floats.setdefault(shard, {})[name] = array
            else:
                _add_to(self.integers, name, array)

    @classmethod
    def merged(cls, parts: Iterable[Sums]) -> Sums:
        whole = cls()
        for part in parts:
            whole.floats |= part.floats
            for name, array in part.integers.items():
                _add_to(whole.integers, name, array)
        return whole

    @classmethod
    def total(cls, parts: Iterable[Sums]) -> Results:
        whole = cls.merged(parts)
        for shard in sorted(whole.floats):
            for name, array in whole.floats[shard].items():
                _add_to(whole.integers, name, array)
        return whole.integers


def _add_to(totals: Results, name: str, array: Array | Tally) -> None:
    if name in totals:
        totals[name] += array
    else:
        totals[name] = array
