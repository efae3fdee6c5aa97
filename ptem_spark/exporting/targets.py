"""Where exported files go. Only what an earlier export wrote is ever replaced."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.report.charts import CREATOR
from ptem_spark.store.outputs import replacing

FORMATS = ("csv", "xlsx", "tex", "svg", "pdf")


def format_of(output: str) -> str | None:
    """None for a folder."""
    suffix = PurePosixPath(output).suffix.removeprefix(".").lower()
    is_folder = output.endswith("/") or Location.of(output).is_folder()
    return suffix if suffix in FORMATS and not is_folder else None


def check_file(output: str, header: bytes | None = None) -> Location:
    """A CSV file is known by its `header`, and any other by naming its creator."""
    target = Location.of(output)
    old = target.read() if target.exists() else b""
    if old and not (old.startswith(header) if header else CREATOR.encode() in old):
        raise InputError(
            f"{output} exists, and is not an earlier copy of this output. Give another name."
        )
    return target


def write_file(output: str, content: bytes) -> None:
    header = content[: content.find(b"\n") + 1] if format_of(output) == "csv" else None
    check_file(output, header).write(content, durable=True)


def write_folder(output: str, files: Iterable[tuple[str, bytes]]) -> list[str]:
    with replacing(output, None) as draft:
        for name, content in files:
            (draft.folder / name).write(content)
        return draft.folder.files()
