"""What removing some users means for each of a run's tables."""

import re
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

OWNERS = ("user_id", "asker_id", "responder_id")
"""A row is theirs if one of these names them."""
DECIDING = (*OWNERS, "best_responder_id", "question_id", "best_question_id", "name", "raw")


def _is_in(column: pa.ChunkedArray, ids: frozenset[str]) -> pa.ChunkedArray:
    return pc.is_in(column.cast(pa.string()), pa.array(sorted(ids), pa.string()))


def _blanked(rows: pa.Table, name: str, where: pa.ChunkedArray) -> pa.Table:
    place = rows.column_names.index(name)
    return rows.set_column(place, rows.field(place), pc.if_else(where, None, rows[name]))


@dataclass(frozen=True)
class Erasure:
    users: frozenset[str]
    questions: frozenset[str] = frozenset()
    """Those that they asked, whose titles are their words."""

    def asked_in(self, rows: pa.Table) -> set[str]:
        """Of `threads` or the routing index's posts."""
        if "is_question" in rows.column_names:
            rows = rows.filter(rows["is_question"]).rename_columns({"user_id": "asker_id"})
        own = rows.filter(_is_in(rows["asker_id"], self.users))
        return set(own["question_id"].cast(pa.string()).to_pylist())

    def _are_theirs(self, table: str, rows: pa.Table) -> list[pa.ChunkedArray]:
        if table == "changes":
            return [pc.and_(pc.equal(rows["kind"], "expert"), _is_in(rows["name"], self.users))]
        if table == "topic_threads":
            return [_is_in(rows["question_id"], self.questions)]
        if table == "bad_rows":
            # Its owner could not be read, so any row that has the id goes.
            pattern = rf"(^|[^\pL\pN])({'|'.join(map(re.escape, self.users))})($|[^\pL\pN])"
            return [pc.match_substring_regex(rows[name], pattern) for name in ("raw", "problem")]
        return [_is_in(rows[name], self.users) for name in OWNERS if name in rows.column_names]

    def applied(self, table: str, rows: pa.Table) -> pa.Table:
        if tests := [test.fill_null(False) for test in self._are_theirs(table, rows)]:
            rows = rows.filter(pc.invert(reduce(pc.or_, tests)))
        if (name := "best_responder_id") in rows.column_names:
            rows = _blanked(rows, name, _is_in(rows[name], self.users))
        if "best_title" in rows.column_names:
            rows = _blanked(rows, "best_title", _is_in(rows["best_question_id"], self.questions))
        return rows
