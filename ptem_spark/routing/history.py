"""A site's newest posts, with their text as counts of terms.

Terms are every word that two posts share, and tags. The topics' vocabulary leaves out the rare
words that best tell similar threads.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ptem_spark.common.arrays import Array
from ptem_spark.common.ids import as_published
from ptem_spark.corpus.discussions import Discussions
from ptem_spark.corpus.text import TextRules, coded_words, tokenize_titles
from ptem_spark.corpus.vocabulary import TAG_MARK, Vocabulary, group_by_lemma

STORED_COLUMNS = (
    *("id", "question_id", "user_id", "display_name", "is_question", "time", "votes"),
    *("accepted_answer_id", "title"),
)


def terms_of(rows: pa.Table, rules: TextRules) -> pa.ListArray:
    """From `text`, `title` and `tags`. The text already has the title's words, so they count twice."""
    title = tokenize_titles(rows["title"].combine_chunks(), rules)
    tags = pc.replace_substring_regex(pc.utf8_lower(rows["tags"]), r"(\S+)", rf"{TAG_MARK}\1")
    parts = (part.cast(pa.large_string()).fill_null("") for part in (rows["text"], title, tags))
    return coded_words(pc.binary_join_element_wise(*parts, pa.scalar(" ", pa.large_string())))


@dataclass(frozen=True)
class History:
    posts: Discussions
    terms: Vocabulary
    counts: sparse.csr_array
    """Posts by terms."""

    @classmethod
    def of(cls, posts: Discussions, rules: TextRules) -> "History":
        texts = terms_of(posts.rows, rules)
        spellings = texts.values.dictionary.to_pylist()
        uses = np.bincount(texts.values.indices.to_numpy(), minlength=len(spellings))
        lemmas = group_by_lemma(dict(zip(spellings, uses.tolist(), strict=True)), rules)
        counts = lemmas.count(texts)
        shared = np.bincount(counts.indices, minlength=counts.shape[1]) > 1
        return cls(
            Discussions(posts.rows.select(STORED_COLUMNS)), lemmas.only(shared), counts[:, shared]
        )

    @property
    def has_text_user_ids(self) -> bool:
        return bool(as_published(self.posts.user_ids).type == pa.string())

    def tables(self) -> dict[str, pa.Table]:
        rows, starts = self.posts.rows, self.counts.indptr.astype(np.int64)
        for name, values in (("terms", self.counts.indices), ("counts", self.counts.data)):
            rows = rows.append_column(
                name, pa.LargeListArray.from_arrays(starts, values.astype(np.int32))
            )
        return {"routing_posts": rows, "routing_terms": self.terms.to_table()}

    @classmethod
    def from_tables(cls, rows: pa.Table, spellings: pa.Table) -> "History":
        terms = Vocabulary.from_table(spellings)
        numbers, counts = (rows[name].combine_chunks() for name in ("terms", "counts"))
        matrix = sparse.csr_array(
            (
                counts.flatten().to_numpy().astype(np.float32),
                numbers.flatten().to_numpy(),
                numbers.offsets.to_numpy().astype(np.int32),
            ),
            shape=(len(rows), len(terms.words)),
        )
        return cls(Discussions(rows.select(STORED_COLUMNS).combine_chunks()), terms, matrix)


@dataclass(frozen=True)
class Questions:
    counts: sparse.csr_array
    """Questions by terms."""
    askers: Array
    """Places in the history's `user_ids`, or -1."""

    def __len__(self) -> int:
        return len(self.askers)

    def take(self, rows: Array | slice) -> "Questions":
        return Questions(self.counts[rows], self.askers[rows])
