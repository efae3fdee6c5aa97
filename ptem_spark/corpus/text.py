"""From post bodies to words, an Arrow batch at a time. Needs neither Spark nor NLTK."""

import html
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import resources

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from ptem_spark.common.arrays import offsets_of
from ptem_spark.settings import Settings

HIDDEN = r"<!--.*?-->|<script\b.*?</script>|<style\b.*?</style>"
CODE_BLOCK = r"<pre\b.*?</pre>|<code\b[^>]*>[^<]*\n[^<]*</code>|```.*?```"
TAG = r"""</?[a-z](?:[^<>"']|"[^"<]*"|'[^'<]*')*>|</?[a-z][^<>]*>"""
URL = regex.compile(
    r"\b(?:[a-z]{2,10}://|www\.|mailto:).*|(?<![\w.+-])[\w.+-]++(?:@\w+\.|(?<=\w\.[a-z]{2,3})/).*"
)
WORD = {
    "terms": regex.compile(r"[\p{L}\p{M}\p{N}]+(?:-[\p{L}\p{M}\p{N}]+)*"),
    "unicode": regex.compile(r"[\p{L}\p{M}\p{N}]+(?:-[\p{L}\p{M}\p{N}]+)*"),
    "paper": regex.compile(r"[a-z]+(?:-[a-z]+)*"),
}
LETTER = regex.compile(r"\p{L}")
SHORTEST_WORD, LONGEST_WORD = 2, 40


def _folded(text: str, language: str) -> str:
    if language in ("turkish", "azerbaijani"):
        text = text.replace("I", "ı").replace("İ", "i")
    text = unicodedata.normalize("NFKC", text).lower().replace("\u2010", "-")
    return text.replace("ё", "е") if language == "russian" else text


@cache
def stop_words(language: str) -> frozenset[str]:
    """English ones too, since sites in every language quote English."""
    folder = resources.files(__package__) / "data" / "stopwords"
    listings = ((folder / name).read_text(encoding="utf-8") for name in {language, "english"})
    return frozenset(_folded(" ".join(listings), language).split())


@dataclass(frozen=True)
class TextRules:
    tokens: str = "terms"
    keep_code: bool = False
    keep_urls: bool = False
    language: str = "english"
    stop_words: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Settings) -> "TextRules":
        paper = settings.tokens == "paper"
        added = tuple(_folded(word, settings.language) for word in settings.stop_words)
        keep_code, keep_urls = settings.keep_code or paper, settings.keep_urls or paper
        return cls(settings.tokens, keep_code, keep_urls, settings.language, added)


@cache
def _splitter(rules: TextRules) -> Callable[[str], tuple[str, ...]]:
    word, stopped = WORD[rules.tokens], stop_words(rules.language) | set(rules.stop_words)

    @lru_cache(maxsize=2**18)
    def words_of(chunk: str) -> tuple[str, ...]:
        text = _folded(html.unescape(chunk), rules.language)
        if not rules.keep_urls:
            text = " ".join(URL.sub("", part) for part in text.split())
        return tuple(
            found
            for found in word.findall(text)
            if SHORTEST_WORD <= len(found) <= LONGEST_WORD
            and found not in stopped
            and LETTER.search(found)
        )

    return words_of


def tokenize(bodies: pa.Array, rules: TextRules) -> pa.ListArray:
    """Each body's words in order, in lower case and without stop words."""
    markup = [HIDDEN, TAG] if rules.keep_code else [HIDDEN, CODE_BLOCK, TAG]
    plain = pc.replace_substring_regex(bodies.fill_null(""), "(?is)" + "|".join(markup), " ")
    chunks = pc.ascii_split_whitespace(plain)
    # Text repeats itself, so Python sees each distinct run between spaces once.
    coded = chunks.flatten().dictionary_encode()
    words_by_code = pa.array(
        list(map(_splitter(rules), coded.dictionary.to_pylist())), pa.list_(pa.string())
    )
    words_by_chunk = words_by_code.take(coded.indices)
    first_chunk = offsets_of(pc.list_value_length(chunks).to_numpy())
    first_word = words_by_chunk.offsets.to_numpy()[first_chunk].astype(np.int32)
    return pa.ListArray.from_arrays(first_word, words_by_chunk.flatten())


def coded_words(texts: pa.ChunkedArray | pa.Array) -> pa.ListArray:
    """The words of texts that are already tokenized, as codes into a list of their spellings."""
    texts = texts.cast(pa.large_string())
    whole = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    trimmed = pc.ascii_trim_whitespace(whole)
    words = pc.ascii_split_whitespace(pc.if_else(pc.equal(trimmed, ""), None, trimmed))
    starts = offsets_of(pc.list_value_length(words).fill_null(0).to_numpy()).astype(np.int32)
    return pa.ListArray.from_arrays(starts, words.flatten().dictionary_encode())
