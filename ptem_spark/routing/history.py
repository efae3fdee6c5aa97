"""A site's newest posts and its users' records from before them, with text as counts of terms.

Terms are every word that two posts share, and tags. The topics' vocabulary leaves out the rare
words that best tell similar threads.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ptem_spark.common.arrays import Array, offsets_of
from ptem_spark.common.ids import as_published, places_of
from ptem_spark.corpus.discussions import Discussions
from ptem_spark.corpus.record_layout import no_records
from ptem_spark.corpus.text import TextRules, coded_words, tokenize_titles
from ptem_spark.corpus.vocabulary import TAG_MARK, Vocabulary, group_by_lemma, with_lemmas
from ptem_spark.files.location import Location
from ptem_spark.files.parquet import parts_of, read_part
from ptem_spark.results.run import Run
from ptem_spark.results.table_names import ROUTING_UPDATE
from ptem_spark.routing.bots import find_bots

STORED_COLUMNS = (
    *("id", "question_id", "user_id", "display_name", "is_question", "time", "votes"),
    *("accepted_answer_id", "title"),
)
COUNT_COLUMNS = ["terms", "counts"]


def terms_of(rows: pa.Table, rules: TextRules) -> pa.ListArray:
    """From `text`, `title` and `tags`. The text already has the title's words, so they count twice."""
    title = tokenize_titles(rows["title"].combine_chunks(), rules)
    tags = pc.replace_substring_regex(pc.utf8_lower(rows["tags"]), r"(\S+)", rf"{TAG_MARK}\1")
    parts = (part.cast(pa.large_string()).fill_null("") for part in (rows["text"], title, tags))
    return coded_words(pc.binary_join_element_wise(*parts, pa.scalar(" ", pa.large_string())))


def _with_counts(rows: pa.Table, counts: sparse.csr_array) -> pa.Table:
    starts = counts.indptr.astype(np.int64)
    for name, values in (("terms", counts.indices), ("counts", counts.data)):
        rows = rows.append_column(
            name, pa.LargeListArray.from_arrays(starts, values.astype(np.int32))
        )
    return rows


def _counts_in(rows: pa.Table, terms: Vocabulary) -> sparse.csr_array:
    numbers, counts = (rows[name].combine_chunks() for name in COUNT_COLUMNS)
    parts = (
        counts.flatten().to_numpy().astype(np.float32),
        np.asarray(numbers.flatten(), np.int32),
        offsets_of(pc.list_value_length(numbers).to_numpy()).astype(np.int32),
    )
    return sparse.csr_array(parts, shape=(len(rows), len(terms.words)))


def _keys(rows: pa.Table) -> pa.Array:
    """A question and an answer may share an id."""
    return pc.binary_join_element_wise(rows["is_question"].cast(pa.string()), rows["id"], " ")


def posts_parts(run: Run) -> list[Location]:
    return parts_of(run.folder / ROUTING_UPDATE) or run.parts("routing_posts")


def _uses(texts: pa.ListArray) -> pa.Table:
    spellings = texts.values.dictionary.cast(pa.large_string())
    counts = np.bincount(texts.values.indices.to_numpy(), minlength=len(spellings))
    return pa.table({"spelling": spellings, "count": counts})


@dataclass(frozen=True)
class History:
    posts: Discussions
    terms: Vocabulary
    counts: sparse.csr_array
    """Posts by terms."""
    records: pa.Table
    """As `record_layout` has them."""
    record_counts: sparse.csr_array
    """Records by the terms of the questions that were answered."""

    @classmethod
    def of(cls, posts: Discussions, records: pa.Table, rules: TextRules) -> History:
        texts = terms_of(posts.rows, rules)
        listed, repeats = (records[name].combine_chunks() for name in COUNT_COLUMNS)
        starts = offsets_of(pc.list_value_length(listed).to_numpy()).astype(np.int32)
        subjects = pa.ListArray.from_arrays(starts, listed.flatten().dictionary_encode())
        uses = pa.concat_tables(map(_uses, (texts, subjects))).group_by("spelling")
        uses = uses.aggregate([("count", "sum")]).rename_columns({"count_sum": "count"})
        lemmas = group_by_lemma(with_lemmas(uses, rules))
        counts, older = lemmas.count(texts), lemmas.count(subjects, repeats.flatten().to_numpy())
        shared = np.bincount(counts.indices, minlength=counts.shape[1]) + older.sum(axis=0) > 1
        records = records.drop_columns(COUNT_COLUMNS)
        kept = Discussions(posts.rows.select(STORED_COLUMNS), records)
        return cls(kept, lemmas.only(shared), counts[:, shared], records, older[:, shared])

    def with_posts(self, new: pa.Table, gone: pa.Table, rules: TextRules) -> History:
        """New posts replace their older states. Their words count if they are among the terms."""
        old = _with_counts(self.posts.rows, self.counts)
        old = old.filter(
            pc.invert(
                pc.is_in(
                    _keys(old),
                    pa.chunked_array([*_keys(new).chunks, *_keys(gone).chunks], pa.string()),
                )
            )
        )
        users = places_of(new["user_id"], self.posts.user_ids)
        known = self.posts.display_names().take(pa.array(users, mask=users < 0))
        rows = new.drop_columns("display_name").append_column(
            "display_name", pc.coalesce(new["display_name"], known)
        )
        counted = _with_counts(rows.select(STORED_COLUMNS), self.terms.count(terms_of(new, rules)))
        both = Discussions.of(pa.concat_tables([old, counted], promote_options="default")).rows
        posts = Discussions(both.select(STORED_COLUMNS), self.records)
        return replace(self, posts=posts, counts=_counts_in(both, self.terms))

    @cached_property
    def is_bot(self) -> Array:
        return find_bots(self.posts, self.counts)

    @property
    def has_text_user_ids(self) -> bool:
        return bool(as_published(self.posts.user_ids).type == pa.string())

    def tables(self) -> dict[str, pa.Table]:
        tables = {
            "routing_posts": _with_counts(self.posts.rows, self.counts),
            "routing_terms": self.terms.to_table(),
        }
        if self.records:
            tables["routing_users"] = _with_counts(self.records, self.record_counts)
        return tables

    @classmethod
    def open(cls, run: Run) -> History:
        terms = Vocabulary.from_table(run.table("routing_terms"))
        rows = pa.concat_tables(map(read_part, posts_parts(run)))
        users = run.table("routing_users") if run.has_table("routing_users") else no_records()
        records = users.drop_columns(COUNT_COLUMNS)
        posts = Discussions(rows.select(STORED_COLUMNS).combine_chunks(), records)
        return cls(posts, terms, _counts_in(rows, terms), records, _counts_in(users, terms))


@dataclass(frozen=True)
class Questions:
    counts: sparse.csr_array
    """Questions by terms."""
    askers: Array
    """Places in the history's `user_ids`, or -1."""

    def __len__(self) -> int:
        return len(self.askers)

    def take(self, rows: Array | slice) -> Questions:
        return Questions(self.counts[rows], self.askers[rows])
