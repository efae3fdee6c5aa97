"""Named numpy arrays and Arrow tables as Arrow IPC, so that nothing is ever pickled to a file."""

import json
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Array = npt.NDArray[Any]
Arrays = dict[str, Array]
Row = dict[str, Any]


def offsets_of(lengths: Array) -> Array:
    """Where each of several consecutive runs starts, and where the last one ends."""
    offsets = np.empty(len(lengths) + 1, np.int64)
    offsets[0], offsets[1:] = 0, lengths
    return np.cumsum(offsets, out=offsets)


def serialize(table: pa.Table, compression: str | None = None) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_file(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue()


def pack(arrays: Arrays) -> pa.Table:
    """One row, with a flat list column for each array and the shapes in the metadata."""
    columns = {
        name: pa.LargeListArray.from_arrays([0, array.size], array.ravel())
        for name, array in arrays.items()
    }
    shapes = {name: array.shape for name, array in arrays.items()}
    return pa.table(columns, metadata={"shapes": json.dumps(shapes)})


def unpack(table: pa.Table) -> Arrays:
    shapes = json.loads(table.schema.metadata[b"shapes"])
    return {
        name: table[name][0].values.to_numpy(zero_copy_only=False, writable=True).reshape(shape)
        for name, shape in shapes.items()
    }
