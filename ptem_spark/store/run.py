"""One run: its manifest and its tables. What is missing or damaged is named, never skipped."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ptem_spark.errors import DamagedRun, InputError
from ptem_spark.files import Location
from ptem_spark.run_warnings import RunWarning, fit_warnings
from ptem_spark.settings import Settings
from ptem_spark.store.table_names import BY_MODEL, EVERY_TABLE, OF_EVERY_MODEL
from ptem_spark.store.tables import PART, open_part, parts_of, read_part
from ptem_spark.units import MIB

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
RUN_FILE = re.compile(rf"manifest\.json|report\.html|({'|'.join(EVERY_TABLE)})/{PART.pattern}")
SECTIONS = ("settings", "input", "corpus", "dropped", "lineage", "fit", "diagnostics")
LARGEST_READ_WHOLE = 64 * MIB
"""A check decodes a table of up to this size, and reads only the footers of a larger one."""


def _read_manifest(file: Location) -> dict[str, Any]:
    try:
        manifest = dict(json.loads(file.read()))
        if (version := manifest["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"Run {file.parent.name} has format {version}, which is newer than this release "
                "reads. Upgrade ptem-spark."
            )
        for section in SECTIONS:
            dict(manifest[section])
        Settings(**manifest["settings"]), manifest["fit"]["converged"], manifest["published"]
    except (ValueError, KeyError, TypeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).split("\n")[0]
        raise DamagedRun.at(file, f"is damaged ({cause})") from error
    return manifest


@dataclass(frozen=True)
class Run:
    folder: Location
    manifest: dict[str, Any]

    @classmethod
    def open(cls, folder: Location) -> "Run":
        return cls(folder, _read_manifest(folder / MANIFEST))

    def __hash__(self) -> int:
        return hash(self.folder)

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def settings(self) -> Settings:
        return Settings(**self.manifest["settings"])

    @property
    def converged(self) -> bool:
        return bool(self.manifest["fit"]["converged"])

    @property
    def warnings(self) -> list[RunWarning]:
        if "warnings" in self.manifest:
            return list(self.manifest["warnings"])
        return fit_warnings(self.manifest)

    @property
    def table_names(self) -> list[str]:
        if "tables" in self.manifest:
            return sorted(self.manifest["tables"])
        present = {child.name for child in self.folder.children()}.intersection(EVERY_TABLE)
        return sorted({*present, *OF_EVERY_MODEL, *BY_MODEL[self.manifest["settings"]["model"]]})

    def has_table(self, name: str) -> bool:
        return name in self.table_names

    def parts(self, name: str) -> list[Location]:
        if not self.has_table(name):
            raise InputError(
                f"Run {self.id} has no table {name}. It has: {', '.join(self.table_names)}."
            )
        parts, written = parts_of(self.folder / name), self.manifest.get("tables", {}).get(name, 1)
        if len(parts) >= written:
            return parts
        if not (self.folder / MANIFEST).exists():
            raise InputError(
                f"Run {self.id} was deleted after it was opened. Open the store again."
            )
        raise DamagedRun.at(
            self.folder / name, f"has lost files ({len(parts)} of {written} are left)"
        )

    def rows(self, name: str) -> list[dict[str, Any]]:
        """Of a small table. There are none if the run lacks it."""
        return list(self.table(name).to_pylist()) if self.has_table(name) else []

    def table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        return pa.concat_tables(read_part(part, columns) for part in self.parts(name))

    def check(self, names: Iterable[str]) -> None:
        """Raises DamagedRun unless these tables are whole, as far as the run has them."""
        for name in filter(self.has_table, names):
            parts = self.parts(name)
            is_small = sum(part.info().size for part in parts) <= LARGEST_READ_WHOLE
            for part in parts:
                with open_part(part) as file:
                    if is_small:
                        file.read()
