"""A store of runs. A run exists once its manifest does, and is the latest once LATEST names it."""

import json
import re
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

import pyarrow as pa

from ptem_spark.errors import InputError
from ptem_spark.files import Location
from ptem_spark.store.tables import read_table

FORMAT_VERSION = 1
RUN_ID = re.compile(r"\d{8}T\d{6}\.\d{3}Z-[0-9a-f]{6}")

Status = Literal["published", "unchanged", "not converged", "failed"]


def new_run_id() -> str:
    """Ids sort by when their jobs started."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%dT%H%M%S}.{now.microsecond // 1000:03d}Z-{secrets.token_hex(3)}"


def _write_json(location: Location, content: dict[str, Any]) -> None:
    location.write((json.dumps(content, indent=2, allow_nan=False) + "\n").encode(), durable=True)


@dataclass(frozen=True)
class Run:
    folder: Location
    manifest: dict[str, Any]

    @property
    def id(self) -> str:
        return self.folder.name

    def table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        return read_table(self.folder / name, columns)


@dataclass(frozen=True)
class Store:
    root: Location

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

    def publish(self, run_id: str, manifest: dict[str, Any], converged: bool) -> Run:
        """Completes a run whose tables are written. Unconverged, it leads only an empty store."""
        leads = converged or self.latest() is None
        manifest = {
            "format_version": FORMAT_VERSION,
            "run_id": run_id,
            "published": leads,
        } | manifest
        _write_json(self.run_folder(run_id) / "manifest.json", manifest)
        if leads:
            (self.root / "LATEST").write(f"{run_id}\n".encode(), durable=True)
        return Run(self.run_folder(run_id), manifest)

    def record_status(self, status: Status, run_id: str | None, cause: str | None = None) -> None:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        content = {"status": status, "run_id": run_id, "cause": cause, "time": time}
        _write_json(self.root / "STATUS.json", content)
