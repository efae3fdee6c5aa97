"""What crosses the resident engine's channel: JSON scalars and Arrow arrays, never a pickle."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array, Arrays, pack, serialize, unpack
from ptem_spark.engines.base import Shared, Sums

LARGE_ARRAY = 1024
SPARSE_SHARE = 0.25


def _is_large_count(array: Array) -> bool:
    return array.dtype.kind == "i" and LARGE_ARRAY <= array.size < 2**31


def encode(header: dict[str, Any], arrays: Arrays) -> pa.Buffer:
    """Counts that are mostly zero travel as places and values."""
    flat, sparse_shapes = {}, {}
    for name, array in arrays.items():
        if _is_large_count(array) and np.count_nonzero(array) < SPARSE_SHARE * array.size:
            places = np.flatnonzero(array != 0)
            flat[name], flat[f"{name}@"] = array.ravel()[places], places.astype(np.int32)
            sparse_shapes[name] = array.shape
        else:
            flat[name] = array
    text = json.dumps([header, sparse_shapes]).encode()
    return serialize(pack(flat | {"@": np.frombuffer(text, np.uint8)}))


def decode(message: pa.Buffer) -> tuple[dict[str, Any], Arrays]:
    arrays = unpack(pa.ipc.open_file(message).read_all())
    header, sparse_shapes = json.loads(arrays.pop("@").tobytes())
    for name, shape in sparse_shapes.items():
        values, arrays[name] = arrays[name], np.zeros(shape, arrays[name].dtype)
        arrays[name].ravel()[arrays.pop(f"{name}@")] = values
    return header, arrays


class Commands:
    """One end of the stream of commands. Large counts travel as the change since they last did."""

    def __init__(self) -> None:
        self._last: Arrays = {}

    def encode(self, step: str, shared: dict[str, Shared]) -> pa.Buffer:
        arrays = {name: value for name, value in shared.items() if isinstance(value, np.ndarray)}
        scalars = {name: value for name, value in shared.items() if name not in arrays}
        changes = []
        for name, array in arrays.items():
            if _is_large_count(array):
                last, self._last[name] = self._last.get(name), array.copy()
                if last is not None and (last.shape, last.dtype) == (array.shape, array.dtype):
                    arrays[name] = array - last
                    changes.append(name)
        return encode({"step": step, "scalars": scalars, "changes": changes}, arrays)

    def decode(self, message: pa.Buffer) -> tuple[str, dict[str, Shared]]:
        header, arrays = decode(message)
        for name in header["changes"]:
            arrays[name] += self._last[name]
        self._last |= {name: array for name, array in arrays.items() if _is_large_count(array)}
        return header["step"], header["scalars"] | arrays


def encode_sums(sums: Sums) -> pa.Buffer:
    shards = sorted(sums.floats)
    names = list(sums.floats[shards[0]]) if shards else []
    floats = {name: np.stack([sums.floats[shard][name] for shard in shards]) for name in names}
    return encode({"shards": shards, "floats": names}, sums.integers | floats)


def decode_sums(message: pa.Buffer) -> Sums:
    header, arrays = decode(message)
    floats = {name: arrays.pop(name) for name in header["floats"]}
    sums = Sums()
    sums.integers = arrays
    for place, shard in enumerate(header["shards"]):
        sums.add(shard, {name: stacked[place, ...] for name, stacked in floats.items()})
    return sums
