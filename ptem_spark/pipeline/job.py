"""One attempt to add a run to a store."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from ptem_spark.errors import describe
from ptem_spark.files import Location
from ptem_spark.progress import Progress
from ptem_spark.settings import Execution
from ptem_spark.store.jobs import claiming
from ptem_spark.store.store import Run, Status, Store, new_run_id


@dataclass(frozen=True)
class Outcome:
    status: Status
    run: Run
    cause: str | None = None


@dataclass(frozen=True)
class Job:
    store: Store
    run_id: str
    claim: Location
    """A file in the store that marks this job as alive."""
    scratch: Location
    execution: Execution
    progress: Progress
    latest_at_start: Run | None

    @property
    def shared(self) -> dict[str, Location]:
        """Files that executors must be able to see."""
        return {"the store": self.claim, "scratch": self.scratch / "started"}

    def finish(self, outcome: Outcome) -> Outcome:
        self.store.record_status(outcome.status, outcome.run.id, outcome.cause)
        return outcome


@contextmanager
def attempt(output: str, execution: Execution) -> Iterator[Job]:
    """A failure in the block is recorded in STATUS.json, and leaves the store's runs as they were."""
    store, run_id = Store(Location.of(output)), new_run_id()
    scratch_root = Location.of(execution.scratch) if execution.scratch else store.root / "scratch"
    try:
        with claiming(store, run_id, scratch_root) as claim:
            yield Job(
                store, run_id, claim, scratch_root / run_id, execution, Progress(), store.latest()
            )
    except BaseException as error:
        with suppress(OSError):
            store.record_status("failed", None, describe(error))
        raise
