"""Progress on standard error: bars on a terminal, plain log lines elsewhere."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from ptem_spark.common.run_warnings import RunWarning

log = logging.getLogger("ptem_spark")
console = Console(stderr=True)

SECONDS_BETWEEN_LINES = 30


def log_warnings(warnings: list[RunWarning]) -> None:
    """For a command that writes no manifest."""
    for warning in warnings:
        log.warning("Warning: %s", warning["text"])


class Progress:
    """Times the stages of a job and shows where it is."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._bars = bars.Progress(
            bars.SpinnerColumn(),
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            console=console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )
        self._bar: bars.TaskID | None = None
        self._last_line = time.monotonic()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        self.begin(name)
        if console.is_terminal:
            self._bars.start()
        try:
            yield
        finally:
            self._bars.live.stop()
            self.seconds[name] += time.monotonic() - started
        log.info("%s: %.1f s", name, time.monotonic() - started)

    def begin(self, description: str, sweeps: int | None = None) -> None:
        if self._bar is not None:
            self._bars.remove_task(self._bar)
        self._bar = self._bars.add_task(description, total=sweeps)

    def advance(self) -> None:
        if self._bar is None:
            return
        self._bars.advance(self._bar)
        if not console.is_terminal and time.monotonic() - self._last_line > SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            (task,) = self._bars.tasks
            total = f" of {task.total:.0f}" if task.total else ""
            log.info("%s: sweep %d%s", task.description, task.completed, total)
