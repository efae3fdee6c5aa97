"""Removes users from every run of a store. Doing it again finishes what a killed job began."""

from contextlib import suppress

from ptem_spark.errors import DamagedRun, InputError
from ptem_spark.files.location import Location, undrafted
from ptem_spark.files.parquet import open_part, parts_of, read_part, write_file
from ptem_spark.report.digest import renumbered_cells
from ptem_spark.report.run_page import refresh_report
from ptem_spark.results.erasure import DECIDING, Erasure
from ptem_spark.results.run import RUN_FILE
from ptem_spark.results.table_names import EVERY_TABLE, ROUTING_UPDATE, SHOWN_CELLS, SHOWN_USERS
from ptem_spark.store.forgotten import forgotten_users, keep_out
from ptem_spark.store.jobs import working_in
from ptem_spark.store.store import Store

ASKERS = {
    "threads": ["question_id", "asker_id"],
    **dict.fromkeys(("routing_posts", ROUTING_UPDATE), ["question_id", "user_id", "is_question"]),  # noqa: RUF024
}
# The titles of their questions go before the tables that tell which those were.
IN_ORDER = sorted(EVERY_TABLE, key=ASKERS.__contains__)


def erasure_of(store: Store, run_ids: list[str], users: frozenset[str]) -> Erasure:
    questions: set[str] = set()
    for folder in map(store.run_folder, run_ids):
        for table, columns in ASKERS.items():
            for part in parts_of(folder / table):
                with suppress(DamagedRun):
                    questions |= Erasure(users).asked_in(read_part(part, columns))
    return Erasure(users, frozenset(questions))


def erase_part(part: Location, erasure: Erasure) -> int:
    """Returns the number of rows that went."""
    with open_part(part) as file:
        if not set(DECIDING).intersection(file.schema_arrow.names):
            return 0
        rows = file.read()
    kept = erasure.applied(part.parent.name, rows)
    nulls = [[column.null_count for column in own.columns] for own in (rows, kept)]
    if len(kept) == len(rows) and nulls[0] == nulls[1]:
        return 0
    if part.parent.name == SHOWN_USERS:
        for cells in parts_of(part.parent.parent / SHOWN_CELLS):
            write_file(cells, renumbered_cells(read_part(cells), rows["user_id"], kept["user_id"]))
    write_file(part, kept)
    return len(rows) - len(kept)


def _erase_run(store: Store, folder: Location, erasure: Erasure, faults: list[str]) -> int:
    hidden = set(folder.files(hidden=True)).difference(folder.files())
    folder.delete_files(name for name in hidden if RUN_FILE.fullmatch(undrafted(name)))
    removed = 0
    for part in (part for table in IN_ORDER for part in parts_of(folder / table)):
        try:
            removed += erase_part(part, erasure)
        except DamagedRun:
            faults.append(str(part))
    try:
        refresh_report(store.open_published(folder.name))
    except DamagedRun:
        (folder / "report.html").delete()
    return removed


def erase(store: Store, run_ids: list[str]) -> int:
    """All whom the store keeps out. Returns the number of rows that went."""
    folders, faults = list(map(store.run_folder, run_ids)), list[str]()
    erasure = erasure_of(store, run_ids, forgotten_users(store.root))
    removed = sum(_erase_run(store, folder, erasure, faults) for folder in folders)
    if faults:
        raise InputError(
            f"All else is done, but these files are damaged, and may still hold the user's rows: "
            f"{', '.join(faults[:5])}. Delete their runs' folders."
        )
    return removed


def forget(store: Store, users: frozenset[str], scratch: str | None) -> int:
    """A fit that is running finds the list longer when it ends, and erases its own run."""
    # Like any job, it clears what killed ones left, which has posts and ids in it.
    with working_in(store, scratch):
        keep_out(store.root, users)
        with store.locked():
            return erase(store, store.complete_runs())
