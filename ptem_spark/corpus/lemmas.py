"""Joins a word's forms: NLTK's noun lemmas for English, and its stemmers for other languages."""

import tempfile
import threading
import warnings
import zipfile
from collections.abc import Callable
from functools import cache, lru_cache
from importlib import resources
from typing import Any

_LOADING = threading.Lock()

NO_PLURALS = frozenset(
    """
    windows rails pandas teams sheets redis postgres jenkins kubernetes macos iaas paas saas cors nats
    aids arms cans wills mars news media series species means goods odds lens bias alias canvas atlas
    """.split()  # noqa: SIM905
)
"""Each means something else without its ending, or is then a stop word."""
SHORT_PLURALS = ("ads", "ids", "cds", "pcs", "tvs", "vcs")


@cache
def _wordnet_nouns() -> Any:
    """Loading them takes a second or two."""
    import nltk
    from nltk.corpus.reader.wordnet import WordNetCorpusReader

    class Nouns(WordNetCorpusReader):  # type: ignore[misc]
        def map_wn(self, version: str = "wordnet") -> None:
            """Skip the map to an installed WordNet, which would look for a download."""

    archive = resources.files(__package__) / "data" / "wordnet-nouns.zip"
    # NLTK refuses hard-linked or group-writable files, which installers make: give it a copy.
    with tempfile.TemporaryDirectory() as folder, archive.open("rb") as packed:
        zipfile.ZipFile(packed).extractall(folder)
        nltk.data.path.append(folder)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The multilingual functions")
                nouns = Nouns(folder, None)
        finally:
            nltk.data.path.remove(folder)
    return nouns


def _shortest_noun(word: str) -> str:
    """The function that NLTK's `WordNetLemmatizer.lemmatize` is."""
    return str(min(_wordnet_nouns()._morphy(word, "n"), key=len, default=word))


def _likeliest_noun(word: str) -> str:
    """The shortest would make "us" of "uses", "serf" of "serves" and "discus" of "discuss"."""
    nouns = _wordnet_nouns()
    forms: list[str] = nouns._morphy(word, "n")
    if word.endswith("ss") or (word.endswith(("ics", "us", "is")) and word in forms):
        return word
    if word in nouns._exception_map["n"] or word.endswith(("sses", "ches", "shes", "xes")):
        return _shortest_noun(word)
    if word[:-1] in forms:
        return word[:-1]
    return word if word.endswith("ves") else _shortest_noun(word)


def _is_name(word: str) -> bool:
    """Such as "c++", "node.js", "ios" or "https"."""
    is_short = len(word) <= 3 or not set(word) & set("aeiouy")
    is_acronym = is_short and word.isascii() and word.endswith("s") and word not in SHORT_PLURALS
    return is_acronym or word in NO_PLURALS or bool(set(word) & set(".+#&"))


@cache
def _lemmatizer(language: str, keeps_names: bool) -> Callable[[str], str]:
    from nltk.stem import SnowballStemmer

    lemmatize: Callable[[str], str] = str
    if language == "english":
        _wordnet_nouns()
        lemmatize = _likeliest_noun if keeps_names else _shortest_noun
    elif language in SnowballStemmer.languages:
        lemmatize = SnowballStemmer(language).stem
    return lru_cache(2**20)(
        lambda word: word if keeps_names and _is_name(word) else lemmatize(word)
    )


def load_lemmatizer(language: str, keeps_names: bool = True) -> Callable[[str], str]:
    """A job starts to load it early in a thread. A later call waits for that one."""
    with _LOADING:
        return _lemmatizer(language, keeps_names)
