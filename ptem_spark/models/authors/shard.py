"""A shard's threads, and the sources that their tokens choose between."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array, offsets_of
from ptem_spark.common.ids import places_of
from ptem_spark.models.documents import Documents, TopicState, frozen

BEST_RESPONSE, OTHER_RESPONSE = 10, 1
"""Equation 2."""
NO_ASKER = -1


class Threads(NamedTuple):
    token_starts: Array
    """(T + 1,)"""
    words: Array
    """w, (N,)."""
    source_starts: Array
    """Thread t has `sources` from source_starts[t] up to source_starts[t + 1]."""
    sources: Array
    """In rising order within a thread."""


@dataclass(frozen=True)
class ThreadSources:
    """Each thread's candidate sources: its (asker, responder) pairs, or for AT its authors."""

    starts: Array
    askers: Array
    """Of each candidate, as a row of the table of people. AT's sources have NO_ASKER."""
    authors: Array
    is_best: Array

    @classmethod
    def of(cls, threads: pa.Table, people: pa.Array, model: str) -> ThreadSources:
        """Someone who is not among `people` is -1."""
        responders = threads["responder_ids"].combine_chunks()
        counts = responders.value_lengths().to_numpy()
        askers = places_of(threads["asker_id"], people)
        authors = places_of(responders.flatten(), people)
        if model == "at":
            authors = np.insert(authors, offsets_of(counts)[:-1], askers)
            counts, askers = counts + 1, np.full(len(counts), NO_ASKER)
        best = np.repeat(places_of(threads["best_id"], people), counts)
        return cls(offsets_of(counts), np.repeat(askers, counts), authors, best == authors)

    @cached_property
    def thread(self) -> Array:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @property
    def keys(self) -> Array:
        return source_keys(self.askers, self.authors)


def source_keys(askers: Array, authors: Array) -> Array:
    return np.asarray((askers + 1) << 32 | authors + 1)


class State(TopicState):
    sources: Array
    """Each token's author or pair, as a place in the shard's `source_keys`, (N,)."""
    is_sampled: Array
    """(T,)"""
    sums: Array
    """Each source's tokens, summed over a round's measured draws, (sources, K)."""
    thread_sums: Array
    """The same for each thread, (T, K)."""


@dataclass(frozen=True)
class Shard(Documents):
    model: str = field(kw_only=True)

    @cached_property
    def candidates(self) -> ThreadSources:
        return ThreadSources.of(self.table, self.user_ids, self.model)

    @cached_property
    def _sources(self) -> tuple[Array, Array]:
        keys, sources = np.unique(self.candidates.keys, return_inverse=True)
        return keys, sources.astype(np.int32)

    @property
    def source_keys(self) -> Array:
        """In rising order. A source's number in this shard is its place here."""
        return self._sources[0]

    @property
    def sources(self) -> Array:
        """The source in each of `candidates`."""
        return self._sources[1]

    @cached_property
    def source_askers(self) -> Array:
        return (self.source_keys >> 32) - 1

    @cached_property
    def source_authors(self) -> Array:
        """The responder of a pair."""
        return (self.source_keys & 2**32 - 1) - 1

    @cached_property
    def threads(self) -> Threads:
        in_order = self.sources[np.lexsort((self.sources, self.candidates.thread))]
        return Threads(
            self.token_starts, self.words, frozen(self.candidates.starts), frozen(in_order)
        )

    @cached_property
    def distinct_words(self) -> Array:
        return np.flatnonzero(np.bincount(self.words))

    @property
    def thread_of_token(self) -> Array:
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.token_starts))

    def endorsements(self, is_sampled: Array) -> Array:
        """Equation 3 for each source, over some threads."""
        candidates = self.candidates
        values = (
            np.where(candidates.is_best, BEST_RESPONSE, OTHER_RESPONSE)
            * is_sampled[candidates.thread]
        )
        return np.bincount(self.sources, values, len(self.source_keys)).astype(np.int64)
