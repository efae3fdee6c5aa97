"""Finds the tables that an input holds, and their formats."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import unquote

from wcmatch import fnmatch

from ptem_spark.errors import InputError, UnknownFileSystem
from ptem_spark.files.location import Location
from ptem_spark.files.run_ids import RUN_ID
from ptem_spark.settings import Format, Parsing, Reading

# Both are in order of preference. A dump with both posts files has the same live posts in each.
FORMATS: dict[str, Format] = {
    "xml": "xml",
    "parquet": "parquet",
    "orc": "orc",
    **dict.fromkeys(("jsonl", "ndjson", "json"), "jsonl"),
    **dict.fromkeys(("csv", "tsv", "txt"), "csv"),
}
ROLES = {
    "posts": ("posts", "postswithdeleted"),
    "answers": ("answers", "posts_answers"),
    "questions": ("questions", "posts_questions"),
    "votes": ("votes",),
    "users": ("users",),
}
Logged = Literal["delta", "iceberg", "hudi"]
LOGS: dict[Logged, tuple[str, str]] = {
    "delta": ("_delta_log", "*"),
    "iceberg": ("metadata", "*.metadata.json"),
    "hudi": (".hoodie", "*"),
}
"""By these a folder is known to be a table, whose data files also hold rows that were deleted."""
TEXT_FORMATS = ("xml", "csv", "jsonl")
COMPRESSED = re.compile(r"(?i)\.(gz|bz2|zst)$")
GLOB = re.compile(r"[*?\[{]")
IN_STORE = re.compile(rf"(.+/)(runs|jobs)/{RUN_ID.pattern}(/|$)")
NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
TABLE_NAME = re.compile(r"[A-Za-z_]\w*(\.\w+){1,3}")


def unpacked_size(file: Location) -> int:
    """A guess, if it is compressed."""
    return int(file.info().size * (5 if COMPRESSED.search(file.name) else 1))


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


def _split_name(name: str) -> tuple[str, str]:
    path = PurePosixPath(COMPRESSED.sub("", name).lower())
    # A large site has an archive for each table, such as stackoverflow.com-Posts.7z.
    return path.stem.rpartition("-")[2] if path.suffix == ".7z" else path.stem, path.suffix[1:]


def _by_role(names: list[str]) -> dict[str, str]:
    endings, found = [*FORMATS, "", "7z"], {}
    for role, stems in ROLES.items():
        ranked = sorted(
            ((endings.index(ending), stems.index(stem), bool(COMPRESSED.search(name))), name)
            for name in names
            for stem, ending in [_split_name(name)]
            if stem in stems and ending in endings
        )
        if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
            raise InputError(
                f"The input has both {ranked[0][1]} and {ranked[1][1]}. Give one site."
            )
        if ranked:
            found[role] = ranked[0][1]
    if "posts" in found:
        return {role: name for role, name in found.items() if role not in ("answers", "questions")}
    return {"posts" if role == "answers" else role: name for role, name in found.items()}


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


def _has_file(folder: Location, pattern: str) -> bool:
    try:
        return any(_matches(child.name, pattern) for child in folder.children())
    except OSError:
        # A user may be allowed to read a file, and not to list the folders around it.
        return False


def logged_format(
    folder: Location, has_file: Callable[[Location, str], bool] = _has_file
) -> Logged | None:
    return next((kind for kind, (log, file) in LOGS.items() if has_file(folder / log, file)), None)


def _format_of(paths: list[Location], name: str) -> Format:
    if (logged := logged_format(paths[0])) and logged != "hudi":
        return logged
    files = [file for path in paths for file in data_files(path)]
    formats = {FORMATS[end] for file in files if (end := _split_name(file.name)[1]) in FORMATS}
    if len(formats) > 1:
        raise InputError(
            f"{name} mixes {' and '.join(sorted(formats))} files, and none is named as a table of "
            "posts. Give one file, or a pattern such as '*.csv'."
        )
    if not formats and paths[0].is_folder() and not any("part-" in file.name for file in files):
        raise InputError(f"{name} holds neither a Posts.xml nor Parquet, ORC, CSV or JSON files.")
    return formats.pop() if formats else "parquet"


def _table_at(paths: list[Location], root: Location, name: str, given: Format | None) -> Table:
    is_file = len(paths) == 1 and not paths[0].is_folder()
    found = given or (
        FORMATS.get(_split_name(paths[0].name)[1], "parquet")
        if is_file
        else _format_of(paths, name)
    )
    if found in TEXT_FORMATS:
        files = [file for path in paths for file in data_files(path)]
        paths = [f for f in files if FORMATS.get(_split_name(f.name)[1]) == found] or files
        if not paths:
            raise InputError(f"{name} holds no files.")
    if found in ("delta", "iceberg") and len(paths) > 1:
        raise InputError(f"{name} matches {len(paths)} {found.title()} tables. Give one.")
    return Table(name, found, tuple(paths), root, is_guessed=not given)


def _matches(name: str, pattern: str) -> bool:
    # To Spark, and not to a shell, {a} is a list of one.
    return fnmatch.fnmatch(name, re.sub(r"\{([^{},]*)\}", r"\1", pattern), flags=fnmatch.BRACE)


def _expand(pattern: Location) -> tuple[Location, list[Location]]:
    """The folder above a pattern's first wildcard, and the paths that match."""
    parts: list[str] = []
    while GLOB.search(pattern.uri) and not pattern.exists():
        pattern, parts = pattern.parent, [pattern.name, *parts]
    matches = [pattern] if parts else []
    for part in parts:
        matches = [
            child
            for folder in matches
            if folder.is_folder()
            for child in folder.children()
            if not child.name.startswith(("_", ".")) and _matches(child.name, part)
        ]
    return pattern, matches


def _members_to_unpack(names: list[str], archive: str, role: str | None) -> list[str]:
    found = _by_role(names)
    if (role or "posts") not in found:
        wanted = (role or "posts").title()
        raise InputError(f"{archive} has no {wanted}.xml. It has: {', '.join(names[:20])}.")
    return [found[role]] if role else list(found.values())


def _unpacked(archive: Location, scratch: Location, role: str | None = None) -> Location:
    from ptem_spark.sources.archives import unpack

    folder = unpack(archive, scratch, partial(_members_to_unpack, archive=archive.name, role=role))
    return folder.children()[0] if role else folder


def _is_table_name(source: str) -> bool:
    return bool(TABLE_NAME.fullmatch(source)) and _split_name(source)[1] not in (*FORMATS, "7z")


def find_table(source: str, role: str, scratch: Location, given: Format | None) -> Table:
    path = Location.of(source)
    if given == "table" or (_is_table_name(source) and not path.exists()):
        return Table(source, "table")
    try:
        root, matches = (path, [path]) if path.exists() else _expand(path)
    except UnknownFileSystem:
        # Spark may have a connector that only its --packages bring, and lists these formats by itself.
        found = given or FORMATS.get(_split_name(path.name)[1], "parquet")
        if found in TEXT_FORMATS:
            raise
        return Table(path.name, found, (path,), is_guessed=not given)
    if not matches:
        is_here = not path.is_local and (here := Location.of(Path(source))).exists()
        hint = f" For the one on this machine, give {here.qualified}." if is_here else ""
        raise InputError(f"The input {path} does not exist.{hint}")
    if len(matches) == 1 and matches[0].name.lower().endswith(".7z"):
        matches = [root := _unpacked(matches[0], scratch, role)]
    return _table_at(matches, root, path.name if len(matches) > 1 else matches[0].name, given)


def _sources_in(source: str, scratch: Location) -> dict[str, str]:
    try:
        path = Location.of(source)
        if path.name.lower().endswith(".7z") and path.exists():
            path = _unpacked(path, scratch)
        named = _by_role([child.name for child in path.children()]) if path.is_folder() else {}
    except UnknownFileSystem:
        named = {}
    if named.keys() & {"posts", "questions"}:
        # Questions alone are all that routing needs.
        named = named if "posts" in named else {"posts": named["questions"]}
        return {role: (path / name).qualified for role, name in named.items()}
    return {"posts": source}


def find_tables(source: str, scratch: Location, parsing: Parsing) -> Layout:
    """Archives are unpacked into `scratch`."""
    sources = _sources_in(source, scratch)
    layout = Layout(find_table(sources.pop("posts"), "posts", scratch, parsing.format))
    if isinstance(parsing, Reading):
        for role, other in (sources | parsing.other_tables).items():
            layout = replace(layout, **{role: find_table(other, role, scratch, None)})
    elif "questions" in sources:
        layout = replace(
            layout, questions=find_table(sources["questions"], "questions", scratch, None)
        )
    return layout
