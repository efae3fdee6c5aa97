"""Users' display names, where a run has them."""

from typing import Any

import pyarrow as pa

from ptem_spark.store.run import Run
from ptem_spark.store.tables import read_part

LEADER_TABLES = ("experts", "best_interactions", "top_authors")
ROLES = ("user", "asker", "responder")


class Names:
    """Those of the users who lead some topic. Called with an id, it gives the name and the id."""

    def __init__(self, run: Run) -> None:
        tables = (run.table(name) for name in LEADER_TABLES if run.has_table(name))
        ids = [t[f"{role}_id"] for t in tables for role in ROLES if f"{role}_id" in t.column_names]
        wanted = {user for column in ids for user in column.to_pylist()}
        self._names: dict[str, str] = {}
        for part in run.parts("users"):
            users = read_part(part, ["user_id", "display_name"])
            if "display_name" in users.column_names and users["display_name"].null_count < len(
                users
            ):
                self._add(users.drop_null(), wanted)

    def _add(self, users: pa.Table, wanted: set[Any]) -> None:
        for row, user in enumerate(users["user_id"].to_pylist()):
            if user in wanted:
                self._names[str(user)] = users["display_name"][row].as_py()

    def __call__(self, user_id: object) -> str:
        return labelled(user_id, self._names.get(str(user_id)))

    def added_to(self, row: dict[str, Any]) -> dict[str, Any]:
        return row | {role: self(row[f"{role}_id"]) for role in ROLES if f"{role}_id" in row}


def labelled(user_id: object, name: str | None) -> str:
    return f"{name} ({user_id})" if name else str(user_id)
