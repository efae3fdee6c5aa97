"""Notices that a site is not in the language that it is read in."""

from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc

from ptem_spark.common.run_warnings import RunWarning, warning
from ptem_spark.corpus.text import coded_words, stop_words
from ptem_spark.settings import Language

LEAST_SHARE, FEWEST_WORDS = 0.05, 5
"""On an English site, another language's stop words are under a hundredth of the words."""


def language_warnings(texts: pa.Array, language: str) -> list[RunWarning]:
    """`texts` are tokenized, so they have lost the stop words of `language` itself."""
    words = coded_words(texts).values
    counted = pc.value_counts(words).to_pylist()
    counts = {found["values"]: found["counts"] for found in counted}
    left = {other: stop_words(other) & counts.keys() for other in get_args(Language)}
    uses = {other: sum(map(counts.__getitem__, found)) for other, found in left.items()}
    likeliest = max(uses, key=uses.__getitem__)
    if len(left[likeliest]) < FEWEST_WORDS or uses[likeliest] < LEAST_SHARE * len(words):
        return []
    examples = sorted(left[likeliest], key=lambda word: (-counts[word], word))[:3]
    text = (
        f"The posts were read as {language.title()}, but {uses[likeliest] / len(words):.0%} of their "
        f"words are {likeliest.title()} stop words, such as {', '.join(examples)}. These blur the "
        f"topics. Fit with --language {likeliest}."
    )
    return [warning("other_language", text)]
