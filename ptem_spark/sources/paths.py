"""Locations as Spark spells them."""

import re

from ptem_spark.files import Location


def spark_path(location: Location) -> str:
    """A path that means this very file, whatever Spark's default file system and glob rules."""
    literal = re.sub(r"([\\\[\]{}*?])", r"\\\1", location.uri)
    return f"file://{literal}" if location.is_local else literal
