"""The tables that an input holds."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from ptem_spark.files.location import Location
from ptem_spark.files.run_ids import RUN_ID
from ptem_spark.settings import Format
from ptem_spark.sources.declarations import Declaration
from ptem_spark.sources.pieces import COMPRESSED

TEXT_FORMATS = ("xml", "csv", "jsonl")
IN_STORE = re.compile(rf"(.+/)(runs|jobs)/{RUN_ID.pattern}(/|$)")
NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def unpacked_size(file: Location) -> int:
    """A guess, if it is compressed."""
    return int(file.info().size * (5 if COMPRESSED.search(file.name) else 1))


@dataclass(frozen=True)
class Export:
    """A forum's posts in its own layout."""

    forum: Declaration
    parts: dict[Table, int | None]
    """Each table's kind of record, by its place in the declaration. JSON's rows tell their own."""
    keys: tuple[str, ...]
    """Those that were seen."""
    link: str


@dataclass(frozen=True)
class Table:
    name: str
    format: Format
    paths: tuple[Location, ...] = ()
    """Every file of a text format, or what Spark is to open. A catalog's table has none."""
    root: Location | None = None
    """Folders named COLUMN=VALUE count from here. None if only Spark can list the table."""
    is_guessed: bool = False
    """Whether its format was told from names, and not given."""
    nested: tuple[str, ...] = ()
    """Where a JSON object holds further rows."""
    export: Export | None = field(default=None, compare=False)

    @property
    def size(self) -> int | None:
        """Its bytes, where that is quick to tell."""
        if not self.paths or not all(path.is_local for path in self.paths):
            return None
        files = [file for path in self.paths for file in data_files(path)]
        return sum(map(unpacked_size, files))


@dataclass(frozen=True)
class Layout:
    posts: Table
    """All posts, or only the answers if there are `questions`."""
    questions: Table | None = None
    votes: Table | None = None
    users: Table | None = None

    @property
    def tables(self) -> dict[str, Table]:
        return {role: table for role, table in vars(self).items() if table}


def data_files(path: Location) -> list[Location]:
    if not path.is_folder():
        return [path]
    names = [name for name in path.files() if not re.search(r"(^|/)[_.][^/=]*(/|$)", name)]
    # A store may lie in the input's folder, as after `fit . --output out`.
    stores = tuple({found[1] for found in map(IN_STORE.match, names) if found})
    return [path / name for name in names if not name.startswith(stores)]


def partition_values(file: Location, root: Location | None) -> dict[str, str | None]:
    folders = file.parent.uri.removeprefix(root.uri).split("/") if root and root != file else []
    pairs = (unquote(folder).split("=", 1) for folder in folders if "=" in folder)
    return {name: None if value == NO_PARTITION else value for name, value in pairs}
