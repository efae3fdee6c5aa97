"""What crosses between the driver and its tasks: JSON scalars and Arrow arrays, never a pickle."""

import json
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ptem_spark.common.arrays import Array, pack, serialize, unpack
from ptem_spark.engines.base import Results, Shared, Sums
from ptem_spark.engines.counts import SharedCounts, Version
from ptem_spark.kernels.tally import Run, Tally


def _packed(tally: Tally) -> Array:
    """Parquet keeps only the gaps between cells, which take a few bits each."""
    sink, columns = pa.BufferOutputStream(), pa.table(tally.merged()._asdict())
    plain = {"use_dictionary": False, "compression": "none", "write_statistics": False}
    pq.write_table(columns, sink, column_encoding="DELTA_BINARY_PACKED", **plain)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _unpacked(content: Array, shape: tuple[int, int]) -> Tally:
    columns = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False).columns
    return Tally(shape, [Run(*(np.array(column) for column in columns))])


def encode(header: dict[str, Any], values: Results) -> pa.Buffer:
    shapes = {name: value.shape for name, value in values.items() if isinstance(value, Tally)}
    arrays = values | {name: _packed(values[name]) for name in shapes}
    text = json.dumps([header, shapes]).encode()
    return serialize(pack(arrays | {"@": np.frombuffer(text, np.uint8)}))


def decode(message: pa.Buffer) -> tuple[dict[str, Any], Results]:
    arrays = unpack(pa.ipc.open_file(message).read_all())
    header, shapes = json.loads(arrays.pop("@").tobytes())
    return header, arrays | {n: _unpacked(arrays[n], tuple(shape)) for n, shape in shapes.items()}


class Command(NamedTuple):
    step: str
    shared: dict[str, Shared]
    jobs: int | None = None
    """How many there are to share out. Without any, the step is for every shard."""


class CommandWriter:
    """Counts that it has sent before travel as the changes since then."""

    def __init__(self) -> None:
        self._sent: dict[str, Version] = {}

    def encode(self, command: Command) -> pa.Buffer:
        values: Results = {}
        scalars, counts = {}, {}
        for name, value in command.shared.items():
            if isinstance(value, SharedCounts):
                sent, self._sent[name] = self._sent.get(name), value.version
                counts[name] = is_known = sent == value.version or value.version.follows(sent)
                if sent != value.version:
                    values[name] = value.last_changes if is_known else Tally.from_dense(value.table)
            elif isinstance(value, np.ndarray):
                values[name] = value
            else:
                scalars[name] = value
        header = {"step": command.step, "jobs": command.jobs, "scalars": scalars, "counts": counts}
        return encode(header, values)


class CommandReader:
    """It has to read each of one writer's messages, in order."""

    def __init__(self) -> None:
        self._counts: dict[str, SharedCounts] = {}

    def decode(self, message: pa.Buffer) -> Command:
        header, values = decode(message)
        for name, is_known in header["counts"].items():
            if not is_known:
                self._counts[name] = SharedCounts.zeros(*values[name].shape)
            if name in values:
                self._counts[name].add(values[name])
            values[name] = self._counts[name]
        return Command(header["step"], header["scalars"] | values, header["jobs"])


def encode_sums(sums: Sums) -> pa.Buffer:
    shards = defaultdict(list)
    for shard, own in sums.floats.items():
        for name in own:
            shards[name].append(shard)
    floats = {
        name: np.stack([sums.floats[shard][name] for shard in shards[name]]) for name in shards
    }
    return encode(shards, sums.integers | floats)


def decode_sums(message: pa.Buffer) -> Sums:
    shards, values = decode(message)
    sums = Sums()
    for name, own in shards.items():
        stacked = values.pop(name)
        for place, shard in enumerate(own):
            sums.add(shard, {name: stacked[place, ...]})
    sums.integers = values
    return sums
