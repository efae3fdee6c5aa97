"""Joins a word's forms: NLTK's noun lemmas for English, and its stemmers for other languages."""

import tempfile
import threading
import warnings
import zipfile
from collections.abc import Callable
from functools import cache, lru_cache
from importlib import resources

_LOADING = threading.Lock()


def _english_lemmatizer() -> Callable[[str], str]:
    """The function that NLTK's `WordNetLemmatizer.lemmatize` is. Loading it takes a second or two."""
    import nltk
    from nltk.corpus.reader.wordnet import NOUN, WordNetCorpusReader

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
    return lambda word: min(nouns._morphy(word, NOUN), key=len, default=word)


@cache
def _lemmatizer(language: str) -> Callable[[str], str]:
    from nltk.stem import SnowballStemmer

    if language == "english":
        return lru_cache(2**20)(_english_lemmatizer())
    if language in SnowballStemmer.languages:
        return lru_cache(2**20)(SnowballStemmer(language).stem)
    return str


def load_lemmatizer(language: str) -> Callable[[str], str]:
    """A job starts to load it early in a thread. A later call waits for that one."""
    with _LOADING:
        return _lemmatizer(language)
