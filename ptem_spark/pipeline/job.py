"""One attempt to add a run to a store."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from ptem_spark.common.progress import Progress
from ptem_spark.errors import CatalogFailed, describe
from ptem_spark.files.location import Location
from ptem_spark.files.run_ids import new_run_id
from ptem_spark.results.run import Run
from ptem_spark.settings import Execution
from ptem_spark.store.checkpoints import KEY_LENGTH, Checkpoint
from ptem_spark.store.drafts import Draft
from ptem_spark.store.forgotten import forgotten_users
from ptem_spark.store.jobs import archives_of, claim_of, claiming, is_only_fit
from ptem_spark.store.status import Status, record_status
from ptem_spark.store.store import Store


@dataclass(frozen=True)
class Outcome:
    status: Status
    run: Run
    cause: str | None = None


@dataclass(frozen=True)
class Job:
    store: Store
    run_id: str
    draft: Draft
    execution: Execution
    progress: Progress
    latest_id: str | None
    """Of the latest run when the job started."""
    allow_shrink: bool
    archives: Location
    forgotten: frozenset[str]
    """When the job started."""

    def open_latest(self) -> Run | None:
        return self.store.open_published(self.latest_id) if self.latest_id else None

    def checkpoint(self, key: str, stages: Location) -> Checkpoint:
        checkpoint = Checkpoint(self.store.root / "checkpoints", key[:KEY_LENGTH], stages)
        if is_only_fit(self.store, self.run_id):
            checkpoint.discard_others()
        return checkpoint

    def publish(self, run: Run) -> Outcome:
        seconds = {stage: round(seconds, 3) for stage, seconds in self.progress.seconds.items()}
        run = run.updated(
            created_at=datetime.now(UTC).isoformat(timespec="seconds"), seconds=seconds
        )
        self.draft.check_claim()
        run = self.store.publish(run, self.latest_id)
        if (forgotten := forgotten_users(self.store.root)) != self.forgotten or (
            forgotten and run.has_table("bad_rows")
        ):
            from ptem_spark.pipeline.forget import erase

            erase(self.store, [run.id])
        return Outcome("published" if run.converged else "not converged", run, run.why_unconverged)

    def finish(self, outcome: Outcome) -> Outcome:
        record_status(self.store.root, outcome.status, outcome.run.id, outcome.cause)
        return outcome


def _record_failure(store: Store, run_id: str, error: BaseException) -> None:
    """`failed` always means that the store's runs are as they were."""
    if isinstance(error, CatalogFailed):
        record_status(store.root, "catalog failed", error.run_id, describe(error))
    elif run := store.open_run(run_id):
        cause = f"The job failed after its run was complete. {describe(error)}"
        record_status(store.root, "published" if run.converged else "not converged", run_id, cause)
    else:
        record_status(store.root, "failed", None, describe(error))


@contextmanager
def attempt(output: str, execution: Execution, allow_shrink: bool = False) -> Iterator[Job]:
    """STATUS.json says `running` until the job finishes, or the block fails."""
    store, run_id = Store(Location.of(output)), new_run_id()
    scratch_root = Location.of(execution.scratch) if execution.scratch else store.root / "scratch"
    store.refuse_other_folder()
    try:
        with claiming(store, run_id, scratch_root) as latest_id:
            record_status(store.root, "running", run_id)
            draft = Draft(store.run_folder(run_id), scratch_root / run_id, claim_of(store, run_id))
            archives = archives_of(store, scratch_root)
            yield Job(
                store,
                run_id,
                draft,
                execution,
                Progress(),
                latest_id,
                allow_shrink,
                archives,
                forgotten_users(store.root),
            )
    except BaseException as error:
        with suppress(OSError):
            _record_failure(store, run_id, error)
        raise
