"""An input's tables as DataFrames with standard columns."""

from dataclasses import dataclass

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from ptem_spark.errors import InputError
from ptem_spark.files import Location
from ptem_spark.sources.columns import POST_FIELDS, VOTE_FIELDS, Field, standardize
from ptem_spark.sources.layout import Layout, is_xml
from ptem_spark.sources.paths import spark_path
from ptem_spark.sources.xml_rows import read_rows


@dataclass(frozen=True)
class Forum:
    posts: DataFrame
    votes: DataFrame | None = None


def _read_parquet(spark: SparkSession, table: Location) -> DataFrame:
    try:
        # Without merging, a column that only later files have would be lost without a word.
        return spark.read.parquet(spark_path(table), mergeSchema=True)
    except (PySparkException, Py4JJavaError) as error:
        cause = error.java_exception.getMessage() if isinstance(error, Py4JJavaError) else error
        raise InputError(
            f"{table} is cut off (truncated), or is not a .7z archive, an .xml file or Parquet: "
            f"{str(cause).splitlines()[0][:300]}"
        ) from error


def _read(spark: SparkSession, table: Location, fields: tuple[Field, ...]) -> DataFrame:
    if is_xml(table):
        return standardize(read_rows(spark, table, [field.attribute for field in fields]), fields)
    return standardize(_read_parquet(spark, table), fields)


def read_forum(spark: SparkSession, layout: Layout) -> Forum:
    votes = _read(spark, layout.votes, VOTE_FIELDS) if layout.votes else None
    return Forum(_read(spark, layout.posts, POST_FIELDS), votes)
