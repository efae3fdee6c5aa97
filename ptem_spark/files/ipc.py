"""Tables and arrays as Arrow IPC files, for scratch and checkpoints."""

import pyarrow as pa

from ptem_spark.common.arrays import Arrays, pack, serialize, unpack
from ptem_spark.files.location import Location


def write_table(location: Location, table: pa.Table) -> None:
    location.write(serialize(table))


def read_table(location: Location) -> pa.Table:
    return pa.ipc.open_file(location.map()).read_all()


def arrays_as_file(arrays: Arrays) -> pa.Buffer:
    return serialize(pack(arrays), "lz4")


def write_arrays(location: Location, arrays: Arrays) -> None:
    location.write(arrays_as_file(arrays))


def read_arrays(location: Location) -> Arrays:
    return unpack(read_table(location))
