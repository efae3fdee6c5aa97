"""Finds the tables that an input holds, and their formats."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Literal

from wcmatch import fnmatch

from ptem_spark.errors import InputError, UnknownFileSystem
from ptem_spark.files.location import Location
from ptem_spark.settings import Format, Parsing, Reading
from ptem_spark.sources.names import key_of
from ptem_spark.sources.pieces import COMPRESSED, Piece
from ptem_spark.sources.recognition import find_export
from ptem_spark.sources.tables import TEXT_FORMATS, Layout, Table, data_files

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
ARCHIVES = (".7z", ".zip")
OPENINGS: dict[bytes, Format] = {b"{": "jsonl", b"[": "jsonl", b"<": "xml"}
BY_HAND = ("posttypeid", "parentid", "owneruserid", "body")
"""A `--column` for one of these maps a whole table, so no layout is looked for."""
GLOB = re.compile(r"[*?\[{]")
TABLE_NAME = re.compile(r"[A-Za-z_]\w*(\.\w+){1,3}")


def _split_name(name: str) -> tuple[str, str]:
    path = PurePosixPath(COMPRESSED.sub("", name).lower())
    # A large site has an archive for each table, such as stackoverflow.com-Posts.7z.
    return path.stem.rpartition("-")[2] if path.suffix in ARCHIVES else path.stem, path.suffix[1:]


def _by_role(names: list[str]) -> dict[str, str]:
    endings, found = [*FORMATS, "", "7z", "zip"], {}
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


def _file_format(file: Location) -> Format | None:
    """By its ending. A compressed file may have none, as Pushshift's have not, and shows it by its start."""
    if (named := FORMATS.get(_split_name(file.name)[1])) or not COMPRESSED.search(file.name):
        return named
    start = next(Piece(file, "utf-8").chunks(), b"").lstrip()
    return None if b"\0" in start[:1024] else OPENINGS.get(start[:1], "csv")


def _format_of(paths: list[Location], name: str) -> Format:
    if (logged := logged_format(paths[0])) and logged != "hudi":
        return logged
    files = [file for path in paths for file in data_files(path)]
    formats = set(filter(None, map(_file_format, files)))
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
    found = given or (_file_format(paths[0]) or "parquet" if is_file else _format_of(paths, name))
    if found in TEXT_FORMATS:
        files = [file for path in paths for file in data_files(path)]
        paths = [f for f in files if _file_format(f) == found] or files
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


def _is_data(name: str) -> bool:
    return _split_name(name)[1] in FORMATS or bool(COMPRESSED.search(name))


def _unpacked(archive: Location, scratch: Location, role: str | None = None) -> Location:
    from ptem_spark.sources.archives import unpack, unzip

    if archive.name.lower().endswith(".zip"):
        folder = unzip(archive, scratch, _is_data)
        while len(inside := folder.children()) == 1 and inside[0].is_folder():
            folder = inside[0]
        return folder
    folder = unpack(archive, scratch, partial(_members_to_unpack, archive=archive.name, role=role))
    return folder.children()[0] if role else folder


def _is_table_name(source: str) -> bool:
    return bool(TABLE_NAME.fullmatch(source)) and _split_name(source)[1] not in (
        *FORMATS,
        "7z",
        "zip",
    )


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
    if len(matches) == 1 and matches[0].name.lower().endswith(ARCHIVES):
        matches = [root := _unpacked(matches[0], scratch, role)]
    return _table_at(matches, root, path.name if len(matches) > 1 else matches[0].name, given)


def _opened(source: str, scratch: Location) -> str:
    """An archive's folder in place of the archive, also where a folder holds nothing else."""
    path = Location.of(source)
    inside = [own for own in path.children() if own.name[0] != "."] if path.is_folder() else []
    if len(inside) == 1 and inside[0].name.lower().endswith(".zip"):
        path = inside[0]
    is_archive = path.name.lower().endswith(ARCHIVES) and path.exists()
    return _unpacked(path, scratch).qualified if is_archive else source


def _by_name(source: str) -> dict[str, str]:
    path = Location.of(source)
    named = _by_role([child.name for child in path.children()]) if path.is_folder() else {}
    if named.keys() & {"posts", "questions"}:
        # Questions alone are all that routing needs.
        named = named if "posts" in named else {"posts": named["questions"]}
        return {role: (path / name).qualified for role, name in named.items()}
    return {"posts": source}


def _export_in(sources: list[str], parsing: Parsing) -> Table | None:
    by_hand = (key_of(entry.partition("=")[0].rpartition(".")[2]) for entry in parsing.column)
    if parsing.format not in (None, "jsonl", "csv", "parquet") or set(by_hand) & set(BY_HAND):
        return None
    found = [
        (path, [path]) if path.exists() else _expand(path) for path in map(Location.of, sources)
    ]
    paths = [path for _, matches in found for path in matches]
    if not paths or logged_format(paths[0]):
        return None
    files = (file for path in paths for file in data_files(path))
    formats = {file: own for file in files if (own := _file_format(file) or parsing.format)}
    return find_export(formats, found[0][0], Location.of(sources[0]).name, parsing.encoding)


def find_tables(source: str, scratch: Location, parsing: Parsing) -> Layout:
    """Archives are unpacked into `scratch`."""
    given = parsing.other_tables if isinstance(parsing, Reading) else {}
    sources, export, name = {"posts": source}, None, Location.of(source).name
    with suppress(UnknownFileSystem):
        source = _opened(source, scratch)
        export = _export_in([source, *filter(None, [given.get("questions")])], parsing)
        sources = {} if export else _by_name(source)
    if export:
        layout = Layout(replace(export, name=name))
        given = {role: other for role, other in given.items() if role != "questions"}
    else:
        layout = Layout(find_table(sources.pop("posts"), "posts", scratch, parsing.format))
    for role, other in (sources | given).items():
        if isinstance(parsing, Reading) or role == "questions":
            layout = replace(layout, **{role: find_table(other, role, scratch, None)})
    return layout
