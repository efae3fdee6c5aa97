"""Which jobs are at work on a store, which runs they read, and what dead ones left behind."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256

from ptem_spark.common.units import MIB
from ptem_spark.errors import CatalogFailed, InputError
from ptem_spark.files.location import Location
from ptem_spark.files.run_ids import RUN_ID, new_run_id
from ptem_spark.files.unpacked import keep_finished
from ptem_spark.results.run import MANIFEST, Run
from ptem_spark.store.claims import claimed, is_abandoned
from ptem_spark.store.drafts import Draft
from ptem_spark.store.store import Store, open_run

WORTH_KEEPING = 64 * MIB


def claim_of(store: Store, job_id: str) -> Location:
    return store.root / "jobs" / job_id


def archives_of(store: Store, scratch_root: Location) -> Location:
    """Where its jobs unpack their input. A job that resumes finds it there."""
    return scratch_root / f"unpacked-{sha256(os.fsencode(store.root.uri)).hexdigest()[:16]}"


def _claims(store: Store) -> list[Location]:
    return [claim for claim in (store.root / "jobs").children() if RUN_ID.fullmatch(claim.name)]


def _clear(store: Store, run_id: str, scratch_root: Location) -> None:
    for root in {scratch_root, store.root / "scratch"}:
        (root / run_id).delete()
    if not (store.run_folder(run_id) / MANIFEST).exists():
        store.run_folder(run_id).delete()
    claim_of(store, run_id).delete()
    for name in ("scratch", "jobs", "runs"):
        (store.root / name).delete_if_empty()


def is_only_fit(store: Store, run_id: str) -> bool:
    others = (claim for claim in _claims(store) if claim.name != run_id)
    return all(claim.json_if_sound().get("only_reads") for claim in others)


def runs_in_use(store: Store) -> set[str]:
    """Those that live jobs are writing or reading."""
    live = [claim for claim in _claims(store) if not is_abandoned(claim)]
    return {
        run_id for claim in live for run_id in (claim.name, claim.json_if_sound().get("reads", ""))
    }


@contextmanager
def _claiming_latest(
    store: Store, job_id: str, only_reads: bool, instead: str | None = None
) -> Iterator[str | None]:
    """Yields the latest run's id. That run stays in the store until the block ends."""
    while True:
        latest = instead or store.latest_id()
        with claimed(claim_of(store, job_id), reads=latest or "", only_reads=only_reads):
            # The latest run is never deleted, so a claim on it has come in time.
            if instead or store.latest_id() == latest:
                yield latest
                return


@contextmanager
def claiming(store: Store, run_id: str, scratch_root: Location) -> Iterator[str | None]:
    """For a job that adds a run. Yields the latest run's id.

    Afterwards the store has no part of a run, and none of the job's working files but a large
    archive that an interrupted job had unpacked.
    """
    archives, may_resume = archives_of(store, scratch_root), False
    with ExitStack() as alive:
        try:
            with store.locked():
                for other in filter(is_abandoned, _claims(store)):
                    _clear(store, other.name, scratch_root)
                if is_only_fit(store, run_id):
                    keep_finished(archives)
                latest = alive.enter_context(_claiming_latest(store, run_id, only_reads=False))
                (scratch_root / run_id / "started").write(b"")
        except OSError as error:
            raise InputError(f"Cannot write to the store or scratch: {error}") from error
        try:
            yield latest
        except BaseException as error:
            may_resume = not isinstance(error, InputError | CatalogFailed)
            raise
        finally:
            with suppress(OSError), store.locked():
                if is_only_fit(store, run_id):
                    keep_finished(archives, WORTH_KEEPING) if may_resume else archives.delete()
                _clear(store, run_id, scratch_root)


@contextmanager
def working_in(store: Store, scratch: str | None) -> Iterator[Draft]:
    """For a job that changes runs in place. Its draft is only for working files."""
    job_id, root = new_run_id(), Location.of(scratch) if scratch else store.root / "scratch"
    with claiming(store, job_id, root):
        yield Draft(root / job_id / "draft", root / job_id, claim_of(store, job_id))


@contextmanager
def reading(name: str | os.PathLike[str], run_id: str | None = None) -> Iterator[Run]:
    """The latest run or the one named, which no host deletes until the block ends."""
    run, store = open_run(name, run_id), Store(Location.of(name))

    def tidy() -> None:
        with store.locked():
            (store.root / "jobs").delete_if_empty()

    with ExitStack() as alive:
        # A reader who may not write to the store still has the lock that `open_run` takes.
        with suppress(OSError), store.locked():
            alive.callback(tidy)
            claim = _claiming_latest(store, new_run_id(), only_reads=True, instead=run_id)
            claimed_id = alive.enter_context(claim)
            run = open_run(name, claimed_id) if claimed_id != run.id else run
        yield run
