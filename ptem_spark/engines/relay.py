"""Resident tasks form a tree below the driver, so that nobody syncs with more than a few others.

Each passes commands down to its children, and hands up one sum of their results and its own.
"""

import json
from contextlib import ExitStack, closing
from dataclasses import dataclass

import pyarrow as pa

from ptem_spark.common.arrays import Arrays
from ptem_spark.engines import messages
from ptem_spark.engines.base import (
    NoRelay,
    Program,
    Results,
    Shared,
    Step,
    Sums,
    Unreachable,
    by_job,
)
from ptem_spark.engines.channel import Address, Hub, Link
from ptem_spark.engines.local import LocalEngine

DRIVER = -1


@dataclass(frozen=True)
class Tree:
    tasks: int
    fan_out: int

    def parent(self, task: int) -> int:
        return task // self.fan_out - 1

    def children(self, task: int) -> range:
        return range(self.tasks)[(task + 1) * self.fan_out :][: self.fan_out]


class Root:
    """The driver's end of the tree."""

    def __init__(self, hub: Hub, tree: Tree) -> None:
        self.hub, self.tree, self._writer = hub, tree, messages.CommandWriter()

    def introduce(self) -> None:
        """All tasks join the driver, learn where their parents listen, and move to them."""
        joined = self.hub.gather(self.hub.address.timeout)
        addresses = json.dumps([address.to_pybytes().decode() for address in joined])
        self.hub.send(pa.py_buffer(addresses.encode()), len(self.tree.children(DRIVER)))
        self.hub.gather(self.hub.address.timeout)

    def _ask(self, command: messages.Command) -> Results:
        self.hub.send(self._writer.encode(command))
        return Sums.total(map(messages.decode_sums, self.hub.gather(self.hub.address.timeout)))

    def run(self, step: Step, /, **shared: Shared) -> Results:
        return self._ask(messages.Command(step.__name__, shared))

    def share_out(self, job: Step, count: int, /, **shared: Shared) -> list[Arrays]:
        return by_job(self._ask(messages.Command(job.__name__, shared, count)), count)

    def close(self) -> None:
        self.hub.close()


def serve(
    task: int, tree: Tree, engine: LocalEngine, program: Program, driver: Address, host: str
) -> None:
    """`host` is where the other tasks can reach this one."""
    steps, reader = {step.__name__: step for step in program.steps}, messages.CommandReader()
    with ExitStack() as opened:
        link, hub = opened.enter_context(closing(Link(driver, task))), None
        if children := len(tree.children(task)):
            hub = opened.enter_context(closing(Hub.below(driver, children, host)))
        if (addresses := link.exchange(hub.address.to_json().encode() if hub else b"")) is None:
            return
        if (parent := tree.parent(task)) != DRIVER:
            address = Address.from_json(json.loads(addresses.to_pybytes())[parent])
            link = opened.enter_context(closing(Link(address, task % tree.fan_out)))
        if hub:
            hub.gather(driver.timeout)
        try:
            message = link.exchange()
        except Unreachable:
            raise NoRelay(f"A task cannot reach another on {address.host}.") from None
        while message is not None:
            if hub:
                hub.send(message)
            name, shared, jobs = reader.decode(message)
            own = None if jobs is None else range(task, jobs, tree.tasks)
            parts = engine.partial_sums(steps[name], shared, own)
            if hub:
                parts += map(messages.decode_sums, hub.gather(driver.timeout))
            message = link.exchange(messages.encode_sums(Sums.merged(parts)))
