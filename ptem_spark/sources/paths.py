"""Locations as Spark spells them."""

import re

from ptem_spark.files.location import Location


def spark_uri(location: Location) -> str:
    """It means this very file, whatever Spark's default file system is."""
    return f"file://{location}" if location.is_local else re.sub("^s3://", "s3a://", location.uri)


def spark_path(location: Location) -> str:
    """For readers that would take wildcards in it as a pattern."""
    return re.sub(r"([\\\[\]{}*?])", r"\\\1", spark_uri(location))
