"""The author models' shards, in which a document is a thread.

Rows are ordered by asker and id, and have `question_id`, `asker_id`, `time`, `responder_ids` and
`best_id`. Ids are text. Beside the shards is one table of everyone who is in them.
"""

from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptem_spark.common.arrays import Array, offsets_of
from ptem_spark.common.ids import in_id_order
from ptem_spark.corpus.discussions import Discussions
from ptem_spark.files.ipc import read_table, write_table
from ptem_spark.files.location import Location

TALLIES = ("questions", "answers", "best_answers")
OF_THE_QUESTION = ("hash_fraction", "title", "tags", "title_text")


def people_file(folder: Location) -> Location:
    return folder / "people.arrow"


@lru_cache(maxsize=1)
def read_user_ids(folder: Location) -> pa.Array:
    return read_table(people_file(folder))["user_id"].combine_chunks()


def _shard_people_file(folder: Location, shard: int) -> Location:
    return folder / f"people-{shard:05d}.arrow"


def threads_of(posts: Discussions) -> pa.Table:
    """A row for each thread, without its text."""
    users, best = len(posts.user_ids), posts.best_responses()
    pairs = np.unique((posts.thread * users + posts.user)[posts.is_response])
    responders = pa.ListArray.from_arrays(
        offsets_of(np.bincount(pairs // users, minlength=len(posts))).astype(np.int32),
        posts.user_ids.take(pairs % users),
    )
    best_user = np.full(len(posts), -1)
    best_user[posts.thread[best]] = posts.user[best]
    return pa.table(
        {
            "question_id": posts.rows["question_id"].take(posts.starts),
            "asker_id": posts.user_ids.take(pa.array(posts.asker, mask=posts.asker < 0)),
            "time": posts.time[posts.starts],
            "responder_ids": responders,
            "best_id": posts.user_ids.take(pa.array(best_user, mask=best_user < 0)),
        }
    )


def joined_text(posts: Discussions, rows: Array | bool = True) -> pa.Array:
    """Of each thread's posts, or of those among `rows`."""
    texts = pc.if_else(rows, posts.rows["text"].cast(pa.large_string()), None)
    texts = texts.fill_null("").combine_chunks()
    by_thread = pa.LargeListArray.from_arrays(np.append(posts.starts, len(texts)), texts)
    return pc.binary_join(by_thread, pa.scalar(" ", pa.large_string()))


def arrange_threads(shard: int, rows: pa.Table, folder: Location) -> pa.Table:
    posts = Discussions.of(rows)
    counted = (posts.is_question, ~posts.is_question, posts.best_responses())
    people = {"user_id": posts.user_ids, "display_name": posts.display_names()} | {
        name: np.bincount(posts.user[chosen], minlength=len(posts.user_ids))
        for name, chosen in zip(TALLIES, counted, strict=True)
    }
    write_table(_shard_people_file(folder, shard), pa.table(people))
    threads = threads_of(posts).append_column("text", joined_text(posts, ~posts.is_question))
    threads = threads.append_column("opening_text", joined_text(posts, posts.is_question))
    for name in (name for name in OF_THE_QUESTION if name in rows.column_names):
        threads = threads.append_column(name, posts.rows[name].take(posts.starts))
    return in_id_order(threads, threads["asker_id"], threads["question_id"])


def gather_people(folder: Location, shards: int) -> pa.Table:
    """Writes the table of everyone, whose row numbers stand for them."""
    parts = [read_table(_shard_people_file(folder, shard)) for shard in range(shards)]
    sums = [("display_name", "min"), *((name, "sum") for name in TALLIES)]
    grouped = pa.concat_tables(parts).group_by("user_id").aggregate(sums)
    people = pa.table(
        {"user_id": grouped["user_id"]} | {n: grouped[f"{n}_{how}"] for n, how in sums}
    )
    write_table(people_file(folder), people := in_id_order(people, people["user_id"]))
    return people
