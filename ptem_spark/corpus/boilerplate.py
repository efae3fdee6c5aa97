"""Signatures, notices and templates: passages that many threads of a site have word for word.

They are found in a sample of tokenized posts, and then removed from every post. A passage is a whole
line or a run of five words. Where a site has few words, short runs also repeat by chance, but then
they come in every order. So a passage counts only if its words keep to one order.
"""

import math
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptem_spark.common.arrays import Array, Row
from ptem_spark.corpus.text import joined

RUN = 5
FEWEST_THREADS, LEAST_SHARE = 5, 0.001
CHANCE = 1e-7
"""Of a passage's order being so common if each order were as likely."""
HEADING_THREADS, HEADING_SHARE = 25, 0.05
"""A line of one word has no order to test, so it has to be far commoner."""
LEAST_LEFT = 0.1
"""If a smaller share of the posts would keep a word, what they repeat is all that the site says."""
ODD = np.uint64(0x9E3779B97F4A7C15)


class _Words:
    def __init__(self, texts: pa.Array) -> None:
        lines = pc.split_pattern(texts.fill_null(""), "\n")
        words = pc.split_pattern(lines.flatten(), " ")
        self.spellings, self.line_starts = words.flatten(), words.offsets.to_numpy()
        self.text_starts = self.line_starts[lines.offsets.to_numpy()]
        self.text_of = np.repeat(np.arange(len(texts), dtype=np.int32), np.diff(self.text_starts))
        coded = self.spellings.dictionary_encode()
        crcs = map(zlib.crc32, coded.dictionary.cast(pa.binary()).to_pylist())
        hashes = np.fromiter(crcs, np.uint64) * ODD
        self.hashes = (hashes ^ hashes >> np.uint64(32))[coded.indices.to_numpy()]

    def starts(self, length: int) -> Array:
        """Of every run, or of the lines of a shorter length that are not a text's only one."""
        if length == RUN:
            return np.flatnonzero(self.text_of[: 1 - RUN] == self.text_of[RUN - 1 :])
        starts = self.line_starts[:-1][np.diff(self.line_starts) == length]
        return np.asarray(starts[np.diff(self.text_starts)[self.text_of[starts]] > length])

    def keys(self, starts: Array, length: int, in_order: bool = True) -> Array:
        """A hash of each passage, which is the same in any batch."""
        keys = np.zeros(len(starts), np.uint64)
        for place in range(length):
            keys = (keys * ODD if in_order else keys) + self.hashes[starts + place]
        return keys


def _is_in(keys: Array, wanted: Array) -> Array:
    """Arrow looks keys up in a table, where numpy would sort them."""
    return np.asarray(pc.is_in(pa.array(keys), pa.array(wanted)))


@dataclass(frozen=True)
class Boilerplate:
    passages: tuple[str, ...] = ()
    """Runs of five words, and shorter lines."""

    @classmethod
    def from_rows(cls, rows: list[Row]) -> Boilerplate:
        return cls(tuple(row["passage"] for row in rows))

    def to_table(self) -> pa.Table:
        return pa.table({"passage": pa.array(self.passages, pa.string())})

    def removed_from(self, texts: pa.Array) -> pa.Array:
        """Each text's other words, on one line."""
        if not self.passages:
            return pc.replace_substring(texts, "\n", " ")
        words, known = _Words(texts), _Words(pa.array(self.passages, pa.string()))
        kept, lengths = np.ones(len(words.hashes), bool), np.diff(known.text_starts)
        for length in np.unique(lengths):
            wanted = known.keys(known.text_starts[:-1][lengths == length], length)
            starts = words.starts(length)
            found = starts[_is_in(words.keys(starts, length), wanted)]
            kept[found[:, None] + np.arange(length)] = False
        return joined(words.text_starts, words.spellings, pa.array(kept), " ")


def _keeps_its_order(passage: list[str], threads: int, in_any_order: int) -> bool:
    from scipy.special import bdtrc

    orders = math.factorial(len(passage)) / math.prod(
        map(math.factorial, Counter(passage).values())
    )
    is_usual = threads > in_any_order / 2
    return is_usual and bool(bdtrc(threads - 2, in_any_order - 1, 1 / orders) < CHANCE)


def _holds_together(words: _Words, starts: Array, uses: Array) -> Array:
    """Whether each run is mostly whole. A notice's last four words and the author's next are not."""
    parts = words.keys(np.concatenate((starts, starts + 1)), RUN - 1)
    everywhere = words.keys(np.arange(len(words.hashes) - RUN + 2), RUN - 1)
    distinct, counts = np.unique(everywhere[_is_in(everywhere, parts)], return_counts=True)
    return np.asarray(2 * uses > counts[np.searchsorted(distinct, parts)].reshape(2, -1).max(0))


def _repeated(words: _Words, thread_of: Array, length: int, fewest: float) -> Iterator[str]:
    starts = words.starts(length)
    bags = words.keys(starts, length, in_order=False)
    distinct, counts = np.unique(bags, return_counts=True)
    is_common = _is_in(bags, distinct[counts >= fewest])
    starts = starts[is_common]
    uses = pa.table(
        {
            "bag": bags[is_common],
            "key": words.keys(starts, length),
            "thread": thread_of[words.text_of[starts]],
            "start": starts,
        }
    )
    passages = uses.group_by(["bag", "key"]).aggregate(
        [("thread", "count_distinct"), ("start", "min"), ("start", "count")]
    )
    threads = passages["thread_count_distinct"].to_numpy()
    _, bag_of = np.unique(passages["bag"].to_numpy(), return_inverse=True)
    in_any_order = np.bincount(bag_of, threads).astype(np.int64)[bag_of]
    rows, firsts = np.flatnonzero(threads >= fewest), passages["start_min"].to_numpy()
    if length == RUN:
        rows = rows[_holds_together(words, firsts[rows], passages["start_count"].to_numpy()[rows])]
    for row in rows:
        passage = words.spellings.slice(firsts[row], length).to_pylist()
        if length == 1 or _keeps_its_order(passage, threads[row], in_any_order[row]):
            yield " ".join(passage)


def find_boilerplate(texts: pa.Array, threads: pa.Array) -> Boilerplate:
    """A thread counts once, since its answers may all repeat their question."""
    coded = threads.dictionary_encode()
    words, thread_of, count = _Words(texts), coded.indices.to_numpy(), len(coded.dictionary)
    passages = list(_repeated(words, thread_of, 1, max(HEADING_THREADS, HEADING_SHARE * count)))
    for length in range(2, RUN + 1):
        passages += _repeated(words, thread_of, length, max(FEWEST_THREADS, LEAST_SHARE * count))
    found = Boilerplate(tuple(sorted(passages)))
    left = pc.not_equal(found.removed_from(texts), "").true_count
    return found if left >= LEAST_LEFT * len(texts) else Boilerplate()
