"""Deletes old runs, for `--keep`."""

from ptem_spark.common.progress import log
from ptem_spark.errors import DamagedRun
from ptem_spark.files.location import Location
from ptem_spark.files.locks import unless_in_use
from ptem_spark.results.run import MANIFEST, RUN_FILE
from ptem_spark.store.jobs import runs_in_use
from ptem_spark.store.store import Store


def _is_good(store: Store, run_id: str) -> bool:
    try:
        run = store.open_run(run_id)
    except DamagedRun:
        return False
    return run is not None and run.converged


def _delete(folder: Location) -> bool:
    """Whatever else someone has put in the folder stays. False if the run is open."""
    with unless_in_use(folder / MANIFEST) as is_free:
        if not is_free:
            return False
        # Without its manifest, a half-deleted run is no run to any reader.
        (folder / MANIFEST).delete()
    folder.delete_files(filter(RUN_FILE.fullmatch, folder.files()))
    folder.delete_if_empty()
    return True


def keep_newest(store: Store, count: int) -> None:
    """Leaves `count` runs: the latest, then the newest that converged, then the newest others."""
    with store.locked():
        complete = store.complete_runs()
        # Locks may not reach other hosts. A job that publishes meanwhile is in the first look at
        # the claims, and one that opens the latest run meanwhile is in the second.
        in_use, latest = runs_in_use(store), store.latest_id()
        in_use |= runs_in_use(store)
        others = sorted(
            set(complete) - {latest}, key=lambda i: (_is_good(store, i), i), reverse=True
        )
        for run_id in others[count - 1 :]:
            if run_id in in_use or not _delete(store.run_folder(run_id)):
                log.info("Run %s stays for now, since it is in use.", run_id)
