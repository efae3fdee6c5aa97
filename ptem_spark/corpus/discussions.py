"""Questions with their answers: who asked, who responded, and who responded best."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptem_spark.common.arrays import Array
from ptem_spark.common.ids import distinct_ids, in_id_order, places_of

NOBODY = -1


@dataclass(frozen=True)
class Discussions:
    rows: pa.Table
    """`id`, `question_id`, `user_id`, `is_question`, `time`, `votes` and `accepted_answer_id`, in
    order of thread, with its question first. Ids are text."""
    others: pa.Table | None = None
    """The `user_id` and `display_name` of more users, who need not have a row."""

    @classmethod
    def of(cls, rows: pa.Table) -> Discussions:
        # An answer with no parent is a thread of its own.
        own = pc.binary_join_element_wise("answer ", rows["id"], "")
        rows = rows.set_column(
            rows.column_names.index("question_id"),
            "question_id",
            pc.coalesce(rows["question_id"], own),
        )
        return cls(
            in_id_order(
                rows, rows["question_id"], pc.invert(rows["is_question"]), rows["time"], rows["id"]
            )
        )

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def starts(self) -> Array:
        """The first row of each thread."""
        runs = pc.run_end_encode(self.rows["question_id"].combine_chunks()).run_ends.to_numpy()
        return np.append(0, runs)[:-1]

    @cached_property
    def thread(self) -> Array:
        """Of each row."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts, append=len(self.rows)))

    def _of_everyone(self, column: str) -> pa.Array:
        tables = (table for table in (self.rows, self.others) if table is not None)
        return pa.concat_arrays([table[column].combine_chunks() for table in tables])

    @cached_property
    def user_ids(self) -> pa.Array:
        return distinct_ids(self._of_everyone("user_id"))

    @cached_property
    def user(self) -> Array:
        """Of each row, as a place in `user_ids`."""
        return places_of(self.rows["user_id"], self.user_ids)

    @cached_property
    def is_question(self) -> Array:
        return np.asarray(self.rows["is_question"].to_numpy(), bool)

    @cached_property
    def time(self) -> Array:
        """Of each row. A question with no date takes its first answer's, or else the newest."""
        times = self.rows["time"].fill_null(pc.max(self.rows["time"]).as_py() or 0).to_numpy()
        first = np.minimum.reduceat(times, self.starts) if len(self) else times
        return np.where(self.rows["time"].is_null().to_numpy(), first[self.thread], times)

    @cached_property
    def votes(self) -> Array:
        return np.asarray(self.rows["votes"].to_numpy())

    @cached_property
    def asker(self) -> Array:
        """Of each thread."""
        return np.where(self.is_question[self.starts], self.user[self.starts], NOBODY)

    @cached_property
    def is_response(self) -> Array:
        """An answer by someone other than the asker."""
        return np.asarray(~self.is_question & (self.user != self.asker[self.thread]))

    @cached_property
    def _is_accepted(self) -> Array:
        accepted = self.rows["accepted_answer_id"].take(self.starts[self.thread])
        return np.asarray(pc.equal(accepted, self.rows["id"]).fill_null(False).to_numpy(), bool)

    def best_responses(self, among: Array | bool = True) -> Array:
        """For each row, whether it is its thread's accepted answer, or else its top positive one.

        Ties go to the earlier answer. Where the asker's own answer is the best, no row is.
        """
        rows = np.flatnonzero(~self.is_question & among & (self._is_accepted | (self.votes > 0)))
        rows = rows[np.lexsort((-self.votes[rows], ~self._is_accepted[rows], self.thread[rows]))]
        best = np.zeros(len(self.rows), bool)
        best[rows[np.diff(self.thread[rows], prepend=-1) > 0]] = True
        return np.asarray(best & self.is_response)

    def display_names(self) -> pa.Array:
        """Of each user, where the rows have `display_name`."""
        names = self._of_everyone("display_name")
        owners = self._of_everyone("user_id").filter(names.is_valid())
        return names.drop_null().take(pc.index_in(self.user_ids, owners))
