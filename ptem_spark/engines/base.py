"""The one interface between models and engines."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.common.balance import balance

Shared = Array | int | float | str
Step = Callable[..., Arrays]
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


class Engine(Protocol):
    def run(self, step: Step, /, **shared: Shared) -> Arrays:
        """Runs a step on every shard, and adds up the results."""

    def close(self) -> None: ...


class Sums:
    """Results of some shards. Integers are added at once; floats wait, to be added in shard order."""

    def __init__(self) -> None:
        self.integers: Arrays = {}
        self.floats: dict[int, Arrays] = {}

    def add(self, shard: int, result: Arrays) -> None:
        for name, array in result.items():
            if array.dtype.kind == "f":
                self.floats.setdefault(shard, {})[name] = array
            else:
                _add_to(self.integers, name, array)

    @classmethod
    def merged(cls, parts: Iterable["Sums"]) -> "Sums":
        whole = cls()
        for part in parts:
            whole.floats |= part.floats
            for name, array in part.integers.items():
                _add_to(whole.integers, name, array)
        return whole

    @classmethod
    def total(cls, parts: Iterable["Sums"]) -> Arrays:
        whole = cls.merged(parts)
        for shard in sorted(whole.floats):
            for name, array in whole.floats[shard].items():
                _add_to(whole.integers, name, array)
        return whole.integers


def _add_to(totals: Arrays, name: str, array: Array) -> None:
    if name in totals:
        totals[name] += array
    else:
        totals[name] = array
