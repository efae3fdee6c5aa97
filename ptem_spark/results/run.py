"""One run: its manifest and its tables. What is missing or damaged is named, never skipped."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from ptem_spark.common.units import MIB
from ptem_spark.errors import DamagedRun, InputError
from ptem_spark.files.location import Location
from ptem_spark.files.parquet import PART, open_part, parts_of, read_part
from ptem_spark.models.kinds import KINDS, ModelKind
from ptem_spark.results.labels import LABEL_COLUMNS, new_keys, read_names, with_names
from ptem_spark.results.manifest import FORMAT_VERSION, Manifest
from ptem_spark.results.table_names import EVERY_TABLE, TIMELINE
from ptem_spark.results.upgrade import upgraded, with_added_columns
from ptem_spark.settings import Settings

MANIFEST = "manifest.json"
RUN_FILE = re.compile(rf"manifest\.json|report\.html|({'|'.join(EVERY_TABLE)})/{PART.pattern}")
LARGEST_READ_WHOLE = 64 * MIB
"""A check decodes a table of up to this size, and reads only the footers of a larger one."""


def _ends(part: Location) -> list[int]:
    times = read_part(part, ["created_at"])[0].drop_null().cast(pa.int64()).to_numpy()
    return [int(times.min()), int(times.max())] if len(times) else []


@dataclass(frozen=True)
class Run:
    folder: Location
    record: Manifest
    names: dict[int, str] = field(default_factory=dict)
    """What people had called its topics when it was opened."""

    @classmethod
    def open(cls, folder: Location) -> Run:
        try:
            manifest = (folder / MANIFEST).read_json()
            if (version := manifest["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"Run {folder.name} has format {version}, which is newer than this release "
                    "reads. Upgrade ptem-spark."
                )
            run = cls(folder, Manifest.model_validate(upgraded(manifest, folder)))
        except (ValueError, KeyError, TypeError) as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split("\n")[:2])
            raise DamagedRun.at(folder / MANIFEST, f"is damaged ({cause})") from error
        return run.renamed()

    def renamed(self) -> Run:
        """With the names that its store has now."""
        return replace(self, names=read_names(self.store, self.topic_keys))

    def updated(self, **entries: Any) -> Run:
        """Of a draft: with these entries in its manifest, and the tables that are written by now."""
        tables = {
            child.name: len(parts_of(child))
            for child in self.folder.children()
            if child.is_folder()
        }
        return replace(self, record=self.record.model_copy(update=entries | {"tables": tables}))

    def __hash__(self) -> int:
        return hash(self.folder)

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """`record`, as manifest.json spells it."""
        return self.record.as_json()

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def store(self) -> Location:
        return self.folder.parent.parent

    @property
    def settings(self) -> Settings:
        return self.record.settings

    @property
    def kind(self) -> ModelKind:
        return KINDS[self.settings.model]

    @property
    def converged(self) -> bool:
        return self.record.fit.converged

    @property
    def why_unconverged(self) -> str | None:
        if self.converged:
            return None
        if (sweeps := self.record.fit.sweeps) >= (limit := self.settings.max_sweeps):
            return f"The fit did not converge in {sweeps} sweeps (--max-sweeps is {limit})."
        return "The adjusted model did not converge."

    @property
    def topic_keys(self) -> list[str]:
        return self.record.lineage.topic_keys or new_keys(self.id, self.record.fit.topics)

    @cached_property
    def labels(self) -> list[str]:
        """By topic, with the names that people gave."""
        rows = self._as_written(self.parts("topics")[0], ["label", "auto_label"]).to_pylist()
        return with_names([row["auto_label"] or row["label"] for row in rows], self.names)

    def check_topic(self, topic: int) -> None:
        if not 0 <= topic < (count := self.record.fit.topics):
            raise InputError(f"There is no topic {topic}. Topics run from 0 to {count - 1}.")

    @property
    def table_names(self) -> list[str]:
        return sorted(self.record.tables)

    def has_table(self, name: str) -> bool:
        return name in self.record.tables

    def parts(self, name: str) -> list[Location]:
        if not self.has_table(name):
            raise InputError(
                f"Run {self.id} has no table {name}. It has: {', '.join(self.table_names)}."
            )
        parts, written = parts_of(self.folder / name), self.record.tables[name]
        if len(parts) >= written:
            return parts
        if not (self.folder / MANIFEST).exists():
            raise InputError(
                f"Run {self.id} was deleted after it was opened. Open the store again."
            )
        raise DamagedRun.at(
            self.folder / name, f"has lost files ({len(parts)} of {written} are left)"
        )

    def _as_written(self, part: Location, columns: list[str] | None) -> pa.Table:
        return with_added_columns(part.parent.name, read_part(part, columns), columns)

    def read(self, part: Location, columns: list[str] | None = None) -> pa.Table:
        table, column = self._as_written(part, columns), LABEL_COLUMNS.get(part.parent.name)
        if column not in table.column_names:
            return table
        labels = [
            self.labels[row["topic"]]
            if row.get("kind", "topic") == "topic" and row["topic"] is not None
            else row[column]
            for row in read_part(part).to_pylist()
        ]
        # Making an array imports pandas, which takes as long as `show` does.
        if labels == table[column].to_pylist():
            return table
        return table.set_column(table.column_names.index(column), column, pa.array(labels))

    def table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        return pa.concat_tables(self.read(part, columns) for part in self.parts(name))

    def rows(self, name: str) -> list[dict[str, Any]]:
        """Of a small table. There are none if the run lacks it."""
        return list(self.table(name).to_pylist()) if self.has_table(name) else []

    def time_span(self, map_parts: Callable[..., Iterable[Any]] = map) -> tuple[int, int]:
        """Of its documents."""
        if timeline := self.rows(TIMELINE):
            return timeline[0]["first"], timeline[0]["last"]
        ends = [end for own in map_parts(_ends, self.parts(self.kind.documents)) for end in own]
        return min(ends), max(ends)

    def check(self, names: Iterable[str]) -> None:
        """Raises DamagedRun unless these tables are whole, as far as the run has them."""
        for name in filter(self.has_table, names):
            parts = self.parts(name)
            is_small = sum(part.info().size for part in parts) <= LARGEST_READ_WHOLE
            for part in parts:
                with open_part(part) as file:
                    if is_small:
                        file.read()
