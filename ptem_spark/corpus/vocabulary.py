"""Which spellings share a lemma, and which lemmas are frequent enough, and rare enough, to keep."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ptem_spark.common.arrays import Array, offsets_of
from ptem_spark.corpus.lemmas import load_lemmatizer
from ptem_spark.corpus.text import TextRules, stop_words
from ptem_spark.errors import InputError
from ptem_spark.settings import Settings

TAG_MARK = "#"
"""Starts a tag where it counts as a word."""
FEWEST_DOCUMENTS = 5


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]
    """Each lemma as its commonest spelling, in alphabetical order."""
    spellings: pa.Table
    """`spelling`, and the `number` of its word."""

    @classmethod
    def from_table(cls, table: pa.Table) -> Vocabulary:
        words = pc.unique(table["word"]).sort()
        numbers = pc.index_in(table["word"], words)
        return cls(words.to_pylist(), pa.table({"spelling": table["spelling"], "number": numbers}))

    def to_table(self) -> pa.Table:
        """As the store has it: each `spelling` and its `word`."""
        words = pa.array(self.words, pa.string()).take(self.spellings["number"])
        return pa.table({"spelling": self.spellings["spelling"].cast(pa.string()), "word": words})

    def numbers_of(self, spellings: pa.Array) -> Array:
        """-1 for a spelling of no word here."""
        known = self.spellings["spelling"].cast(spellings.type).combine_chunks()
        return np.asarray(
            self.spellings["number"].take(pc.index_in(spellings, known)).fill_null(-1)
        )

    def count(self, texts: pa.ListArray, repeats: Array | None = None) -> sparse.csr_array:
        """Texts from `coded_words`, by words. `repeats` tells how often each token counts."""
        numbers = self.numbers_of(texts.values.dictionary)[texts.values.indices.to_numpy()]
        starts = offsets_of(numbers >= 0)[texts.offsets.to_numpy()].astype(np.int32)
        amounts = np.ones(starts[-1], np.float32) if repeats is None else repeats[numbers >= 0]
        parts = amounts.astype(np.float32, copy=False), numbers[numbers >= 0], starts
        counts = sparse.csr_array(parts, shape=(len(texts), len(self.words)))
        counts.sum_duplicates()
        return counts

    def count_unknown(self, texts: pa.ListArray) -> Array:
        """For each text, its distinct spellings that are of no word here."""
        codes = texts.values.indices.to_numpy()
        is_unknown = self.numbers_of(texts.values.dictionary)[codes] < 0
        owners = np.repeat(np.arange(len(texts)), np.diff(texts.offsets.to_numpy()))
        distinct = np.unique(owners[is_unknown] << 32 | codes[is_unknown])
        return np.bincount(distinct >> 32, minlength=len(texts))

    def by_topic(self, topic_words: pa.Table) -> Array:
        """A run's probabilities, by word and topic."""
        topics = topic_words["topic"].to_numpy()
        words = pc.index_in(topic_words["word"], pa.array(self.words, pa.string())).to_numpy()
        probabilities = np.zeros((len(self.words), topics.max() + 1))
        probabilities[words, topics] = topic_words["probability"].to_numpy()
        return probabilities

    def only(self, kept: Array) -> Vocabulary:
        old = self.spellings["number"].to_numpy()
        new = (np.cumsum(kept, dtype=np.int32) - 1)[old]
        spellings = self.spellings.set_column(1, "number", pa.array(new)).filter(kept[old])
        return Vocabulary([self.words[number] for number in np.flatnonzero(kept)], spellings)


def with_lemmas(spellings: pa.Table, rules: TextRules) -> pa.Table:
    """Adds the `lemma` of each `spelling`, and leaves out those of stop words."""
    lemmatize = load_lemmatizer(rules.language, keeps_names=rules.finds_terms)
    stopped = set(map(lemmatize, rules.stop_words))
    # A stem, unlike a lemma, can be spelled like a stop word that it has nothing to do with.
    if rules.language == "english":
        stopped |= stop_words("english")
    found = spellings["spelling"].to_pylist()
    lemmas = (own if own.startswith(TAG_MARK) else lemmatize(own) for own in found)
    column = pa.array((None if lemma in stopped else lemma for lemma in lemmas), pa.string())
    return spellings.append_column("lemma", column).drop_null()


def group_by_lemma(spellings: pa.Table) -> Vocabulary:
    """From each `spelling`, its `count` and its `lemma`."""
    rows = spellings.sort_by([("count", "descending"), ("spelling", "ascending")])
    spelling, lemma = (rows[name].combine_chunks() for name in ("spelling", "lemma"))
    shown = spelling.take(pc.index_in(lemma, lemma))
    words = pc.unique(shown).sort()
    columns = {"spelling": spelling.cast(pa.large_string()), "number": pc.index_in(shown, words)}
    return Vocabulary(words.to_pylist(), pa.table(columns))


def frequency_bounds(answers: int, settings: Settings) -> tuple[int, int]:
    """The fewest and the most answers that may contain a word."""
    # The floor rises slowly, so that a large site's vocabulary stays in the tens of thousands.
    fewest = min(max(FEWEST_DOCUMENTS, math.sqrt(answers) / 16), answers / 20)
    if settings.min_df is not None:
        fewest = settings.min_df * answers
    # Rounding first keeps 7% of 100 answers at 7.
    return math.ceil(round(fewest, 6)), math.floor(round(settings.max_df * answers, 6))


def filter_by_frequency(
    lemmas: Vocabulary, documents_by_lemma: Array, answers: int, settings: Settings
) -> Vocabulary:
    fewest, most = frequency_bounds(answers, settings)
    kept = (documents_by_lemma >= fewest) & (documents_by_lemma <= most)
    if not kept.any():
        raise InputError(
            f"The vocabulary is empty: of {len(kept)} distinct words outside stop words, code and "
            f"URLs, none is in at least {fewest} and at most {most} of the {answers} documents. "
            "Check the body column, lower --min-df or raise --max-df."
        )
    return lemmas.only(kept)
