"""What every model's shard has: documents, as the contiguous arrays that kernels take."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import sparse

from ptem_spark.common.arrays import Array
from ptem_spark.engines.base import ShardState

END_OF_TIME = 2**62
UNASSIGNED = -1
"""The topic of what is outside the fit, such as a held-out document."""


def frozen(array: Array) -> Array:
    # numba compiles a kernel again for arrays that differ only in being writable.
    array.flags.writeable = False
    return array


class TopicState(ShardState):
    topics: Array
    """z, or UNASSIGNED: (A,) for PTEM and (N,) for the author models."""
    best_topics: Array
    """Each document's likeliest topic in the last round, or its topic after the start."""


@dataclass(frozen=True)
class Documents:
    index: int
    table: pa.Table
    user_ids: pa.Array | None = None
    """Of everyone in a corpus of threads. A user's number is their place here."""

    def __len__(self) -> int:
        return len(self.table)

    def column(self, name: str) -> Array:
        return frozen(self.table[name].to_numpy())

    @cached_property
    def hash_fractions(self) -> Array:
        return self.column("hash_fraction")

    @cached_property
    def token_starts(self) -> Array:
        return frozen(self.table["words"].chunk(0).offsets.to_numpy())

    @cached_property
    def words(self) -> Array:
        return frozen(self.table["words"].chunk(0).values.to_numpy())

    @cached_property
    def parts(self) -> Array:
        return frozen(self.table["parts"].chunk(0).values.to_numpy())

    def is_within(self, share: float, before: int = END_OF_TIME) -> Array:
        """For each document, whether a fit on this share of the corpus up to this time has it."""
        return np.asarray((self.hash_fractions < share) & (self.column("time") < before))

    def matrix(self, words: int, counted: Array) -> sparse.csr_array:
        """Documents by words, from the tokens that are `counted`."""
        parts = counted.astype(np.int32), self.words, self.token_starts
        return sparse.csr_array(parts, shape=(len(self), words))
