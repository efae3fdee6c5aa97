"""Random streams keyed by name, cheap enough to open one for every shard in every sweep."""

import hashlib
import math

import numpy as np

from ptem_spark.common.arrays import Array
from ptem_spark.kernels.compiling import helper

STRIDE = np.uint64(0x9E3779B97F4A7C15)


def key_of(*parts: object) -> int:
    digest = hashlib.blake2b("/".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def open_stream(*parts: object) -> Array:
    return np.array([key_of(*parts)], np.uint64)


@helper
def scrambled(state: np.uint64) -> np.uint64:
    """SplitMix64's output for a state, which advances by STRIDE."""
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@helper
def uniform(stream: Array) -> float:
    """A draw strictly between 0 and 1."""
    stream[0] += STRIDE
    return (float(np.int64(scrambled(stream[0]) >> np.uint64(12))) + 0.5) * 2.0**-52


@helper
def two_uniforms(bits: np.uint64) -> tuple[np.float32, np.float32]:
    """Each is at least 0 and below 1."""
    high, low = np.int32(bits >> np.uint64(40)), np.int32(bits & np.uint64(2**24 - 1))
    return np.float32(high) * np.float32(2.0**-24), np.float32(low) * np.float32(2.0**-24)


@helper
def standard_normal(stream: Array) -> float:
    return math.sqrt(-2 * math.log(uniform(stream))) * math.cos(2 * math.pi * uniform(stream))
