"""A shard's threads, and the sources that their tokens choose between."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ptem_spark.arrays import Array, offsets_of, read_table
from ptem_spark.corpus.shard_files import shard_file
from ptem_spark.corpus.thread_files import people_file
from ptem_spark.files import Location
from ptem_spark.ids import places_of
from ptem_spark.models.documents import Documents, frozen

BEST_RESPONSE, OTHER_RESPONSE = 10, 1
"""Equation 2."""
NO_ASKER = -1


class Threads(NamedTuple):
    token_starts: Array
    words: Array
    seat_starts: Array
    """Thread t has the seats from seat_starts[t] up to seat_starts[t + 1]."""
    seated: Array
    """Each thread's sources, in rising order."""


@dataclass(frozen=True)
class Seats:
    """Each thread's candidate sources: its (asker, responder) pairs, or for AT its authors."""

    starts: Array
    askers: Array
    """Of each seat, as a row of the table of people. AT's sources have NO_ASKER."""
    authors: Array
    is_best: Array

    @classmethod
    def of(cls, threads: pa.Table, people: pa.Array, model: str) -> "Seats":
        """Someone who is not among `people` is -1."""
        responders = threads["responder_ids"].combine_chunks()
        counts = responders.value_lengths().to_numpy()
        askers, authors = (
            places_of(threads["asker_id"], people),
            places_of(responders.flatten(), people),
        )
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


@lru_cache(maxsize=1)
def read_people(folder: Location) -> pa.Table:
    return read_table(people_file(folder)).combine_chunks()


@dataclass(frozen=True)
class Shard(Documents):
    folder: Location
    model: str

    @cached_property
    def seats(self) -> Seats:
        return Seats.of(self.table, read_people(self.folder)["user_id"].chunk(0), self.model)

    @cached_property
    def _sources(self) -> tuple[Array, Array]:
        keys, seated = np.unique(self.seats.keys, return_inverse=True)
        return keys, seated.astype(np.int32)

    @property
    def source_keys(self) -> Array:
        """In rising order. A source's number in this shard is its place here."""
        return self._sources[0]

    @property
    def seated(self) -> Array:
        """The source in each of `seats`."""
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
        in_order = self.seated[np.lexsort((self.seated, self.seats.thread))]
        return Threads(self.token_starts, self.words, frozen(self.seats.starts), frozen(in_order))

    def endorsements(self, taking_part: Array) -> Array:
        """Equation 3 for each source, over some threads."""
        seats = self.seats
        values = np.where(seats.is_best, BEST_RESPONSE, OTHER_RESPONSE) * taking_part[seats.thread]
        return np.bincount(self.seated, values, len(self.source_keys)).astype(np.int64)


def open_shard(folder: Location, model: str, index: int) -> Shard:
    return Shard(index, read_table(shard_file(folder, index)), folder, model)
