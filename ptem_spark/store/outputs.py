"""A command's output folder. It keeps its old content until all of the new is in place."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ptem_spark.errors import InputError, describe
from ptem_spark.files.location import Location
from ptem_spark.files.locks import holding
from ptem_spark.files.run_ids import RUN_ID, new_run_id
from ptem_spark.store.claims import claimed, is_abandoned
from ptem_spark.store.drafts import Draft

RECORD = "_ptem"
"""Lists what was written. Readers of Parquet skip names that start with an underscore."""
WORKING = re.compile(rf"_working-{RUN_ID.pattern}")
CLAIM, DRAFT, BACKUP, UNDO = "started", "draft", "old", "undo"


def _listed(file: Location) -> list[str]:
    return file.read().decode(errors="replace").splitlines() if file.exists() else []


def _write_list(file: Location, names: list[str]) -> None:
    file.write("\n".join(sorted(set(names))).encode(), durable=True)


def earlier_output(folder: Location) -> list[str]:
    if folder.exists() and not folder.is_folder():
        raise InputError(f"{folder} is a file. Give --output a folder, which gets Parquet tables.")
    present = {name for name in folder.files() if not WORKING.match(name)} - {RECORD}
    if others := present.difference(_listed(folder / RECORD)):
        raise InputError(
            f"{folder} has content that ptem did not write there, such as {min(others)}. "
            "Give --output a new folder."
        )
    return sorted(present)


def _undo(folder: Location, working: Location) -> None:
    """Puts back the old content, if `working` holds a swap that was not finished."""
    if not (working / UNDO).exists():
        return
    old, placed = (working / BACKUP).files(), _listed(working / UNDO)
    folder.delete_files(set(folder.files()).intersection(placed).difference(old))
    for name in old:
        (working / BACKUP / name).copy_to(folder / name)
    _write_list(folder / RECORD, old)
    (working / UNDO).delete()


def _swap(folder: Location, working: Location) -> None:
    old, new = earlier_output(folder), (working / DRAFT).files()
    for name in old:
        (folder / name).copy_to(working / BACKUP / name)
    _write_list(folder / RECORD, old + new)
    _write_list(working / UNDO, new)
    try:
        for name in new:
            (working / DRAFT / name).move_to(folder / name)
        folder.delete_files(set(old).difference(new))
        _write_list(folder / RECORD, new)
        (working / UNDO).delete()
    except BaseException as error:
        try:
            _undo(folder, working)
        except OSError:
            raise OSError(
                f"Cannot replace {folder} ({describe(error)}). Its old content is safe in "
                f"{working / BACKUP}, and the next command with this --output puts it back."
            ) from error
        raise


def _clear_dead_jobs(folder: Location) -> None:
    """A swap runs under the folder's lock, so one that is found unfinished has ended."""
    for working in (child for child in folder.children() if WORKING.fullmatch(child.name)):
        claim, was_swapping = working / CLAIM, (working / UNDO).exists()
        _undo(folder, working)
        if is_abandoned(claim) if claim.exists() else was_swapping:
            working.delete()


@contextmanager
def replacing(output: str, scratch_root: str | None) -> Iterator[Draft]:
    folder, name = Location.of(output), new_run_id()
    earlier_output(folder)
    working = folder / f"_working-{name}"
    scratch = Location.of(scratch_root) / name if scratch_root else working / "scratch"
    try:
        with claimed(working / CLAIM):
            with holding(folder):
                _clear_dead_jobs(folder)
            (scratch / "started").write(b"")
            yield (draft := Draft(working / DRAFT, scratch, working / CLAIM))
            with holding(folder):
                draft.check_claim()
                _clear_dead_jobs(folder)
                _swap(folder, working)
    finally:
        with suppress(OSError):
            scratch.delete()
            if not (working / UNDO).exists():
                working.delete()
            folder.delete_if_empty()
