"""Which spellings share a lemma, and which lemmas are frequent enough, and rare enough, to keep."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ptem_spark.arrays import Array
from ptem_spark.corpus.lemmas import load_lemmatizer
from ptem_spark.corpus.text import stop_words
from ptem_spark.errors import InputError
from ptem_spark.settings import Settings

DEFAULT_MIN_SHARE, DEFAULT_MIN_CAP = 0.01, 250


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]
    """Each lemma as its commonest spelling, in alphabetical order."""
    spellings: pa.Table
    """`spelling`, and the `number` of its word."""


def group_by_lemma(spelling_counts: dict[str, int]) -> Vocabulary:
    lemmatize = load_lemmatizer()
    shown: dict[str, str] = {}
    word_of: dict[str, str] = {}
    for spelling in sorted(spelling_counts, key=lambda found: (-spelling_counts[found], found)):
        if (lemma := lemmatize(spelling)) not in stop_words():
            word_of[spelling] = shown.setdefault(lemma, spelling)
    words = sorted(shown.values())
    numbers = {word: number for number, word in enumerate(words)}
    spellings = {
        "spelling": pa.array(list(word_of), pa.large_string()),
        "number": pa.array([numbers[word] for word in word_of.values()], pa.int32()),
    }
    return Vocabulary(words, pa.table(spellings))


def frequency_bounds(answers: int, settings: Settings) -> tuple[int, int]:
    """The fewest and the most answers that may contain a word."""
    fewest = min(DEFAULT_MIN_SHARE * answers, DEFAULT_MIN_CAP)
    if settings.min_df is not None:
        fewest = settings.min_df * answers
    # Rounding first keeps 7% of 100 answers at 7.
    return math.ceil(round(fewest, 6)), math.floor(round(settings.max_df * answers, 6))


def filter_by_frequency(
    lemmas: Vocabulary, answers_by_lemma: Array, answers: int, settings: Settings
) -> Vocabulary:
    fewest, most = frequency_bounds(answers, settings)
    kept = (answers_by_lemma >= fewest) & (answers_by_lemma <= most)
    if not kept.any():
        raise InputError(
            f"The vocabulary is empty: of {len(kept)} distinct words outside stop words, code and "
            f"URLs, none is in at least {fewest} and at most {most} of the {answers} answers. "
            "Check the body column, lower --min-df or raise --max-df."
        )
    old = lemmas.spellings["number"].to_numpy()
    new = (np.cumsum(kept, dtype=np.int32) - 1)[old]
    spellings = lemmas.spellings.set_column(1, "number", pa.array(new)).filter(kept[old])
    return Vocabulary([lemmas.words[number] for number in np.flatnonzero(kept)], spellings)
