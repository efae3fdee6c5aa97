"""Which jobs are at work on a store, and what dead ones left behind."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta

from ptem_spark.errors import InputError
from ptem_spark.files import Location
from ptem_spark.locks import holding
from ptem_spark.store.store import RUN_ID, Store, started_at

LONGEST_JOB = timedelta(days=7)
"""Where there are no locks, a job counts as alive until it is this old."""


def _claims(store: Store) -> list[Location]:
    return [claim for claim in (store.root / "jobs").children() if RUN_ID.fullmatch(claim.name)]


def _is_dead(claim: Location) -> bool:
    with holding(claim, wait=False) as held:
        return datetime.now(UTC) - started_at(claim.name) > LONGEST_JOB if held is None else held


def _clear(store: Store, run_id: str, scratch_root: Location) -> None:
    for root in {scratch_root, store.root / "scratch"}:
        (root / run_id).delete()
    if not (store.run_folder(run_id) / "manifest.json").exists():
        store.run_folder(run_id).delete()
    (store.root / "jobs" / run_id).delete()
    for name in ("scratch", "jobs", "runs"):
        (store.root / name).delete_if_empty()


def is_only_job(store: Store, run_id: str) -> bool:
    return all(claim.name == run_id for claim in _claims(store))


@contextmanager
def claiming(store: Store, run_id: str, scratch_root: Location) -> Iterator[Location]:
    """Yields the job's claim. Afterwards the store has none of its working files and no part of a run."""
    claim = store.root / "jobs" / run_id
    with ExitStack() as alive:
        try:
            with store.locked():
                for other in filter(_is_dead, _claims(store)):
                    _clear(store, other.name, scratch_root)
                claim.write(b"")
                alive.enter_context(holding(claim))
                (scratch_root / run_id / "started").write(b"")
        except OSError as error:
            raise InputError(f"Cannot write to the store or scratch: {error}") from error
        try:
            yield claim
        finally:
            with suppress(OSError), store.locked():
                _clear(store, run_id, scratch_root)
