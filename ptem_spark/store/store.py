"""A store of runs. A run exists once its manifest does, and is the latest once LATEST names it."""

import os
import re
import weakref
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass

from ptem_spark.errors import DamagedRun, InputError
from ptem_spark.files.location import Location
from ptem_spark.files.locks import holding, sharing
from ptem_spark.files.run_ids import RUN_ID
from ptem_spark.results.labels import NAMES_FOLDER, TOPIC_KEY, write_name
from ptem_spark.results.run import MANIFEST, RUN_FILE, Run
from ptem_spark.store.forgotten import FORGOTTEN_FILE, FORGOTTEN_FOLDER, forgotten_users, keep_out
from ptem_spark.store.status import has_own_status

WORKING_FOLDERS = ("runs", "jobs", "scratch", "checkpoints")
SAVED_FILE = re.compile(
    rf"LATEST|STATUS\.json|metadata/(part-.*|_SUCCESS)|runs/{RUN_ID.pattern}/({RUN_FILE.pattern})"
    rf"|{NAMES_FOLDER}/{TOPIC_KEY.pattern}|{FORGOTTEN_FOLDER}/{FORGOTTEN_FILE.pattern}"
)


@dataclass(frozen=True)
class Store:
    root: Location

    def locked(self) -> AbstractContextManager[None]:
        return holding(self.root / ".lock")

    def run_folder(self, run_id: str) -> Location:
        return self.root / "runs" / run_id

    def _ids_in(self, name: str) -> list[str]:
        children = (self.root / name).children() if (self.root / name).is_folder() else []
        return [child.name for child in children if RUN_ID.fullmatch(child.name)]

    def run_ids(self) -> list[str]:
        """Oldest first, complete or not."""
        return self._ids_in("runs")

    def refuse_other_folder(self) -> None:
        """A job writes only in an empty folder, or in one where a job has left its mark."""
        if self.root.exists() and not self.root.is_folder():
            raise InputError(f"{self.root} is a file. A store needs a new or empty folder.")
        content = [
            child.name
            for child in self.root.children()
            if not (child.name.startswith(".") or child.name == "lost+found")
            and (child.name not in WORKING_FOLDERS or not child.is_folder() or child.files())
        ]
        # LATEST is written after a run, so without one it is someone else's.
        has_mark = "LATEST" not in content and (self._ids_in("jobs") or has_own_status(self.root))
        if content and not (has_mark or self.run_ids()):
            raise InputError(
                f"{self.root} is not a store, and has other content, such as {content[0]}. "
                "Nothing in it was changed. A store needs a new or empty folder."
            )

    def other_files(self) -> list[str]:
        """What would be lost with the folder, besides runs, topics' names and a saved model's metadata."""
        self.refuse_other_folder()
        return [name for name in self.root.files() if not SAVED_FILE.fullmatch(name)]

    def open_run(self, run_id: str) -> Run | None:
        """None if the run is not complete."""
        with suppress(FileNotFoundError, NotADirectoryError):
            return Run.open(self.run_folder(run_id)) if RUN_ID.fullmatch(run_id) else None
        return None

    def _newest_published(self) -> Run | None:
        for run_id in reversed(self.run_ids()):
            with suppress(DamagedRun):
                if (run := self.open_run(run_id)) and run.record.published:
                    return run
        return None

    def latest_id(self) -> str | None:
        """The run may be damaged. One whose whole folder is gone has been given up."""
        pointer = self.root / "LATEST"
        named = pointer.read().decode(errors="replace").strip() if pointer.exists() else ""
        if RUN_ID.fullmatch(named) and self.run_folder(named).exists():
            return named
        return run.id if (run := self._newest_published()) else None

    def open_published(self, run_id: str) -> Run:
        if run := self.open_run(run_id):
            return run
        raise DamagedRun.at(self.run_folder(run_id) / MANIFEST, "is missing")

    def latest(self) -> Run | None:
        return self.open_published(run_id) if (run_id := self.latest_id()) else None

    def point_to(self, run_id: str) -> None:
        (self.root / "LATEST").write(f"{run_id}\n".encode(), durable=True)

    def mark_published(self, run_id: str, published: bool) -> None:
        """The rest of the manifest stays as its own release wrote it."""
        file = self.run_folder(run_id) / MANIFEST
        if (manifest := file.read_json()).get("published") != published:
            file.write_json(manifest | {"published": published})

    def complete_runs(self) -> list[str]:
        return [own for own in self.run_ids() if (self.run_folder(own) / MANIFEST).exists()]

    def publish(self, run: Run, latest_at_start: str | None) -> Run:
        """Completes a run whose tables are written, and makes it the latest if it deserves to be.

        An unconverged run leads only a store with no other, and no run displaces a converged one
        from a job that started after its own.
        """
        folder, run_id = run.folder, run.id
        with self.locked():
            try:
                latest = self.latest()
            except DamagedRun:
                latest = self._newest_published()
            overtaken = (
                latest is not None
                and latest.id != latest_at_start
                and latest.id > run_id
                and latest.converged
            )
            leads = latest is None or (run.converged and not overtaken)
            run = run.updated(published=leads)
            (folder / MANIFEST).write_json(run.manifest)
            try:
                if leads:
                    self.point_to(run_id)
            except OSError:
                (folder / MANIFEST).delete()
                raise
        return run

    def adopt(self, run: Run) -> None:
        """Copies in a run from another store, with its topics' names, and makes it the latest."""
        folder = self.run_folder(run.id)
        for name in run.folder.files():
            if name != MANIFEST:
                (folder / name).write((run.folder / name).map(), durable=True)
        for topic, name in run.names.items():
            write_name(self.root, run.topic_keys[topic], name)
        keep_out(self.root, forgotten_users(run.store))
        written = (run.folder / MANIFEST).read_json()
        (folder / MANIFEST).write_json(written | {"published": True})
        self.point_to(run.id)


def open_store(name: str) -> Store:
    if not (store := Store(Location.of(name))).run_ids():
        raise InputError(f"There is no run in {store.root}. Make one with `ptem fit`.")
    return store


def open_run(store: str | os.PathLike[str], run_id: str | None = None) -> Run:
    """A store's latest run, or the one named. It holds a lock on the run for as long as it lives."""
    opened = Store(Location.of(store))
    while wanted := run_id or opened.latest_id():
        with ExitStack() as lock:
            lock.enter_context(sharing(opened.run_folder(wanted) / MANIFEST))
            if not (run := opened.open_run(wanted)):
                if run_id:
                    raise InputError(
                        f"There is no complete run {run_id} in {store}. See `ptem runs`."
                    )
                if opened.latest_id() != wanted:
                    continue
                run = opened.open_published(wanted)
            weakref.finalize(run, lock.pop_all().close)
            return run
    raise InputError(f"There is no published run in {store}. Make one with `ptem fit`.")
