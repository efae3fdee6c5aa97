"""From post bodies to words, an Arrow batch at a time. Needs neither Spark nor NLTK."""

import html
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib import resources

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from ptem_spark.common.arrays import Array, offsets_of
from ptem_spark.corpus import markup, terms, unspaced
from ptem_spark.settings import Settings

URL = regex.compile(
    r"\b(?:[a-z]{2,10}://|www\.|mailto:).*|(?<![\w.+-])[\w.+-]++(?:@\w+\.|(?<=\w\.[a-z]{2,3})/).*"
)
WORD = {
    "terms": terms.TERM,
    "unicode": regex.compile(terms.PLAIN_WORD),
    "paper": regex.compile(r"[a-z]+(?:-[a-z]+)*"),
}
LETTER = regex.compile(r"\p{L}")
LONGEST_WORD = 40
MOST_CACHED, LONGEST_CACHED = 2**19, 64
"""Where a script has no spaces, a run between two of them is a whole paragraph."""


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
    def of(cls, settings: Settings) -> TextRules:
        paper = settings.tokens == "paper"
        added = tuple(_folded(word, settings.language) for word in settings.stop_words)
        keep_code, keep_urls = settings.keep_code or paper, settings.keep_urls or paper
        return cls(settings.tokens, keep_code, keep_urls, settings.language, added)

    @property
    def finds_terms(self) -> bool:
        return self.tokens == "terms"


class _Remembered(dict[str, str]):
    """Unlike `lru_cache`, it keeps no order, and leaves out long chunks without a call in Python."""

    def __init__(self, words_of: Callable[[str], str]) -> None:
        self._words_of = words_of

    def __missing__(self, chunk: str) -> str:
        if len(self) == MOST_CACHED:
            self.clear()
        words = self._words_of(chunk)
        return self.setdefault(chunk, words) if len(chunk) <= LONGEST_CACHED else words


@cache
def _known_chunks(rules: TextRules) -> _Remembered:
    """The words of each run between two spaces."""
    word, stopped = WORD[rules.tokens], stop_words(rules.language) | set(rules.stop_words)
    unescape, url, shortest = (
        (terms.as_typed, terms.URL, 1) if rules.finds_terms else (html.unescape, URL, 2)
    )

    def words_of(chunk: str) -> str:
        text = _folded(unescape(chunk), rules.language)
        if rules.finds_terms and not text.isascii():
            text = unspaced.with_spaces(text)
        parts = text.split()
        if not rules.keep_urls and ("." in text or ":" in text):
            parts = [url.sub("", part) for part in parts]
            if rules.finds_terms:
                parts = [terms.SUFFIX.sub("", part) for part in parts]
        return " ".join(
            found
            for part in parts
            for found in word.findall(part)
            if shortest <= len(found) <= LONGEST_WORD
            and found not in stopped
            and LETTER.search(found)
        )

    return _Remembered(words_of)


def _words(texts: pa.Array, rules: TextRules) -> pa.Array:
    chunks = pc.ascii_split_whitespace(texts)
    # Text repeats itself, so Python sees each distinct run between spaces once.
    coded = chunks.flatten().dictionary_encode()
    by_code = pa.array(
        map(_known_chunks(rules).__getitem__, coded.dictionary.to_pylist()), pa.string()
    )
    has_words = np.asarray(pc.not_equal(by_code, ""))[coded.indices.to_numpy()]
    starts = offsets_of(has_words)[offsets_of(pc.list_value_length(chunks).to_numpy())]
    words = by_code.take(coded.indices.filter(has_words))
    return pc.binary_join(pa.ListArray.from_arrays(starts.astype(np.int32), words), " ")


def _lines(texts: pa.Array, rules: TextRules) -> pa.Array:
    if not rules.finds_terms:
        return _words(texts, rules)
    lines = pc.split_pattern(terms.without_stray_letters(texts, stop_words(rules.language)), "\n")
    spelled = _words(lines.flatten(), rules)
    return joined(lines.offsets.to_numpy(), spelled, pc.not_equal(spelled, ""), "\n")


def joined(starts: Array, parts: pa.Array, kept: pa.Array, separator: str) -> pa.Array:
    """A text for each run of `parts`, of those that are `kept`."""
    starts = offsets_of(np.asarray(kept))[starts].astype(np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(starts, parts.filter(kept)), separator)


def tokenize(bodies: pa.Array, rules: TextRules) -> pa.Array:
    """Each body's words in order, in lower case and without stop words.

    A space parts two words, or with `--tokens terms` a line break where the post has one.
    """
    bodies = bodies.fill_null("")
    if not rules.finds_terms:
        return _lines(markup.without_tags(bodies, rules.keep_code), rules)
    own_text = partial(markup.own_text, keep_code=rules.keep_code, keep_urls=rules.keep_urls)
    texts = _lines(own_text(bodies, keep_quotes=False), rules)
    # Whoever answers with a quotation alone has made it their answer.
    is_empty = pc.and_(pc.equal(texts, ""), pc.not_equal(bodies, ""))
    if not is_empty.true_count:
        return texts
    quoted = _lines(own_text(bodies.filter(is_empty), keep_quotes=True), rules)
    return pc.replace_with_mask(texts, is_empty, quoted)


def tokenize_titles(titles: pa.Array, rules: TextRules) -> pa.Array:
    """A title is plain text, in which "<div>" is a word. Sites do render its formulas."""
    if not rules.finds_terms:
        return tokenize(titles, rules)
    return _lines(markup.without_tex(titles.fill_null("")), rules)


def coded_words(texts: pa.ChunkedArray | pa.Array) -> pa.ListArray:
    """The words of texts that are already tokenized, as codes into a list of their spellings."""
    texts = texts.cast(pa.large_string())
    whole = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    trimmed = pc.ascii_trim_whitespace(whole)
    words = pc.ascii_split_whitespace(pc.if_else(pc.equal(trimmed, ""), None, trimmed))
    starts = offsets_of(pc.list_value_length(words).fill_null(0).to_numpy()).astype(np.int32)
    return pa.ListArray.from_arrays(starts, words.flatten().dictionary_encode())
