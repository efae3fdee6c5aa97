"""Shares out the rows of files that cannot be split, so that only reading them takes one core."""

from pyspark.sql import Column, DataFrame

from ptem_spark.common.units import MIB
from ptem_spark.spark.cluster import count_cores

SMALLEST_PIECE, LARGEST_PIECE = 8 * MIB, 128 * MIB
WORTH_A_SHUFFLE = 32 * MIB


def task_count(size: int, cores: int) -> int:
    return min(-(-size // SMALLEST_PIECE), cores * -(-size // (cores * LARGEST_PIECE))) or 1


def spread(frame: DataFrame, sizes: list[int], key: Column) -> DataFrame:
    """`sizes` has the bytes of each piece that one task has to read."""
    if max(sizes, default=0) <= WORTH_A_SHUFFLE:
        return frame
    cores, total = count_cores(frame.sparkSession), sum(sizes)
    if max(sizes) <= 1.5 * total / cores:
        return frame
    return frame.repartition(task_count(total, cores), key)
