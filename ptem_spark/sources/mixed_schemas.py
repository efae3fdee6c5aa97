"""Parquet or ORC files of one table that give a column different types, which Spark cannot merge.

pandas does so whenever a day's titles are all missing, or a missing id turns integers into floats.
"""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ptem_spark.files.location import Location
from ptem_spark.sources.arrow_files import schema_of
from ptem_spark.sources.names import quoted
from ptem_spark.sources.tables import Table, data_files
from ptem_spark.spark.cluster import union_of, with_columns

FOOTERS_AT_ONCE = 16


def read_by_schema(table: Table, load: Callable[[list[Location]], DataFrame]) -> list[DataFrame]:
    """A frame for each schema that the files have. All of the frames have all of the columns."""
    files, groups = [file for path in table.paths for file in data_files(path)], defaultdict(list)
    with ThreadPoolExecutor(FOOTERS_AT_ONCE) as pool:
        for file, schema in zip(
            files, pool.map(schema_of, files, repeat(table.format)), strict=True
        ):
            groups[schema].append(file)
    frames = [load(members) for members in groups.values()]
    names = {name.lower(): name for frame in frames for name in frame.columns}

    def filled(frame: DataFrame) -> DataFrame:
        absent = names.keys() - {name.lower() for name in frame.columns}
        return with_columns(
            frame, {name: F.lit(None) for key, name in names.items() if key in absent}
        )

    return list(map(filled, frames))


def united(frames: list[DataFrame]) -> DataFrame:
    """A column whose types still differ becomes text."""
    kinds = [dict(frame.dtypes) for frame in frames]
    mixed = [n for n in kinds[0] if len({kind[n] for kind in kinds} - {"void"}) > 1]
    as_text = {name: F.col(quoted(name)).cast("string") for name in mixed}
    return union_of(with_columns(frame, as_text) for frame in frames)
