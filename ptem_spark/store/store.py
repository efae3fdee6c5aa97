"""A store of runs. A run exists once its manifest does, and is the latest once LATEST names it."""

import json
import os
import re
import secrets
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import pyarrow as pa

from ptem_spark.errors import InputError
from ptem_spark.files import Location
from ptem_spark.locks import holding
from ptem_spark.settings import Settings
from ptem_spark.store.tables import read_table

FORMAT_VERSION = 1
RUN_ID = re.compile(r"\d{8}T\d{6}\.\d{3}Z-[0-9a-f]{6}")
PUBLISHING_TIME = timedelta(hours=1)
"""Where there are no locks, a run this fresh may be about to become the latest."""

Status = Literal["published", "unchanged", "not converged", "failed"]


def new_run_id() -> str:
    """Ids sort by when their jobs started."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%dT%H%M%S}.{now.microsecond // 1000:03d}Z-{secrets.token_hex(3)}"


def started_at(run_id: str) -> datetime:
    return datetime.strptime(run_id.partition("-")[0], "%Y%m%dT%H%M%S.%f%z")


def _write_json(location: Location, content: dict[str, Any]) -> None:
    location.write((json.dumps(content, indent=2, allow_nan=False) + "\n").encode(), durable=True)


@dataclass(frozen=True)
class Run:
    folder: Location
    manifest: dict[str, Any]

    def __hash__(self) -> int:
        return hash(self.folder)

    @property
    def settings(self) -> Settings:
        return Settings(**self.manifest["settings"])

    @property
    def table_names(self) -> list[str]:
        return [child.name for child in self.folder.children() if "." not in child.name]

    @property
    def id(self) -> str:
        return self.folder.name

    def has_table(self, name: str) -> bool:
        return (self.folder / name).exists()

    def require_table(self, name: str) -> None:
        if not self.has_table(name):
            raise InputError(
                f"Run {self.id} has no table {name}. It has: {', '.join(self.table_names)}."
            )

    def rows(self, name: str) -> list[dict[str, Any]]:
        """Of a small table. There are none if the run lacks it."""
        return list(self.table(name).to_pylist()) if self.has_table(name) else []

    def table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        self.require_table(name)
        return read_table(self.folder / name, columns)


@dataclass(frozen=True)
class Store:
    root: Location

    def locked(self) -> AbstractContextManager[bool | None]:
        return holding(self.root / ".lock")

    def run_folder(self, run_id: str) -> Location:
        return self.root / "runs" / run_id

    def run_ids(self) -> list[str]:
        """Oldest first, complete or not."""
        names = (folder.name for folder in (self.root / "runs").children())
        return [name for name in names if RUN_ID.fullmatch(name)]

    def open_run(self, run_id: str) -> Run | None:
        """None if the run is not complete."""
        manifest_file = self.run_folder(run_id) / "manifest.json"
        if not (RUN_ID.fullmatch(run_id) and manifest_file.exists()):
            return None
        try:
            manifest = json.loads(manifest_file.read())
        except ValueError as error:
            raise InputError(f"{manifest_file} is damaged: {error}") from error
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"Run {run_id} has format {manifest['format_version']}, which is newer than this "
                "release reads. Upgrade ptem-spark."
            )
        return Run(self.run_folder(run_id), manifest)

    def latest(self) -> Run | None:
        pointer = self.root / "LATEST"
        named = pointer.read().decode(errors="replace").strip() if pointer.exists() else ""
        if named and (run := self.open_run(named)):
            return run
        runs = map(self.open_run, reversed(self.run_ids()))
        return next((run for run in runs if run and run.manifest["published"]), None)

    def publish(
        self, run_id: str, manifest: dict[str, Any], converged: bool, latest_at_start: str | None
    ) -> Run:
        """Completes a run whose tables are written, and makes it the latest if it deserves to be.

        An unconverged run leads only an empty store, and no run displaces a converged one from a
        job that started after its own.
        """
        with self.locked():
            latest = self.latest()
            overtaken = (
                latest is not None
                and latest.id != latest_at_start
                and latest.id > run_id
                and latest.manifest["fit"]["converged"]
            )
            leads = latest is None or (converged and not overtaken)
            header = {"format_version": FORMAT_VERSION, "run_id": run_id, "published": leads}
            run = Run(self.run_folder(run_id), header | manifest)
            _write_json(run.folder / "manifest.json", run.manifest)
            try:
                if leads:
                    (self.root / "LATEST").write(f"{run_id}\n".encode(), durable=True)
            except OSError:
                (run.folder / "manifest.json").delete()
                raise
        return run

    def adopt(self, run: Run) -> None:
        """Copies in a run from another store, and makes it the latest."""
        folder = self.run_folder(run.id)
        for name in run.folder.files():
            if name != "manifest.json":
                (folder / name).write((run.folder / name).map(), durable=True)
        _write_json(folder / "manifest.json", run.manifest | {"published": True})
        (self.root / "LATEST").write(f"{run.id}\n".encode(), durable=True)

    def keep_newest(self, count: int) -> None:
        """Deletes complete runs but for the latest and the newest others, `count` in all."""
        with self.locked() as has_lock:
            latest = self.latest()
            runs = filter(None, map(self.open_run, reversed(self.run_ids())))
            others = [run for run in runs if latest is None or run.id != latest.id]
            for run in others[count - 1 :]:
                age = datetime.now(UTC) - datetime.fromisoformat(run.manifest["created_at"])
                if has_lock or age > PUBLISHING_TIME:
                    # Without its manifest, a half-deleted run is no run to any reader.
                    (run.folder / "manifest.json").delete()
                    run.folder.delete()

    def record_status(self, status: Status, run_id: str | None, cause: str | None = None) -> None:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        content = {"status": status, "run_id": run_id, "cause": cause, "time": time}
        file = self.root / "STATUS.json"
        try:
            _write_json(file, content)
        except OSError:
            # On a full disk the old status makes room, and must not pass for this attempt's.
            file.delete()
            _write_json(file, content)


def open_run(store: str | os.PathLike[str], run_id: str | None = None) -> Run:
    """A store's latest run, or the one named. Its tables are Arrow, and need no JVM."""
    opened = Store(Location.of(store))
    if run := opened.open_run(run_id) if run_id else opened.latest():
        return run
    if run_id:
        raise InputError(f"There is no complete run {run_id} in {store}.")
    raise InputError(f"There is no published run in {store}. Make one with `ptem fit`.")
