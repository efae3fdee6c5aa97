"""A store's runs over time: what they are, and going back to one."""

from contextlib import suppress
from dataclasses import dataclass

from ptem_spark.errors import DamagedRun, InputError
from ptem_spark.results.run import Run
from ptem_spark.store.jobs import runs_in_use
from ptem_spark.store.status import Status, record_status
from ptem_spark.store.store import Store


@dataclass(frozen=True)
class Listed:
    id: str
    status: str
    size: int
    """In bytes."""
    is_latest: bool
    run: Run | None


def _status(store: Store, run_id: str, in_use: set[str]) -> tuple[str, Run | None]:
    try:
        if not (run := store.open_run(run_id)):
            return "running" if run_id in in_use else "unfinished", None
        for name in run.table_names:
            run.parts(name)
    except DamagedRun:
        return "damaged", None
    if not run.converged:
        return "not converged", run
    return "published" if run.record.published else "set aside", run


def list_runs(store: Store) -> list[Listed]:
    """Oldest first."""
    latest, in_use, listed = store.latest_id(), runs_in_use(store), []
    for run_id in store.run_ids():
        status, run = _status(store, run_id, in_use)
        listed.append(
            Listed(run_id, status, store.run_folder(run_id).size(), run_id == latest, run)
        )
    return listed


def _whole(run: Run) -> Run:
    run.check(run.table_names)
    return run


def rollback_target(store: Store, run_id: str | None) -> Run:
    """The one named, or the newest before the latest that was published, converged and is whole."""
    if run_id:
        if not (run := store.open_run(run_id)):
            raise InputError(f"There is no complete run {run_id} in {store.root}. See `ptem runs`.")
        return _whole(run)
    latest = store.latest_id() or ""
    for earlier in reversed([own for own in store.run_ids() if own < latest]):
        with suppress(DamagedRun):
            if (run := store.open_run(earlier)) and run.converged and run.record.published:
                return _whole(run)
    raise InputError(f"There is no good run before the latest in {store.root}. See `ptem runs`.")


def roll_back(store: Store, run: Run) -> None:
    """Later runs stay, but no longer count as published, so nothing falls back to them."""
    with store.locked():
        before = store.latest_id()
        store.mark_published(store.open_published(run.id).id, True)
        store.point_to(run.id)
        for later in (own for own in store.run_ids() if own > run.id):
            with suppress(FileNotFoundError, ValueError, TypeError):
                store.mark_published(later, False)
        status: Status = "published" if run.converged else "not converged"
        cause = f"The store was rolled back from run {before}." if before != run.id else None
        record_status(store.root, status, run.id, cause)
