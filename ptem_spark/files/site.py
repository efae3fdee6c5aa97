"""A site's Spark and Hadoop settings, as far as its files tell them without a JVM."""

import os
from pathlib import Path
from xml.etree import ElementTree

import javaproperties

from ptem_spark.errors import InputError

HADOOP = "spark.hadoop."
S3_VARIABLES = {
    "AWS_ENDPOINT_URL": "fs.s3a.endpoint",
    "AWS_ENDPOINT_URL_S3": "fs.s3a.endpoint",
    "AWS_DEFAULT_REGION": "fs.s3a.endpoint.region",
    "AWS_REGION": "fs.s3a.endpoint.region",
    "AWS_ACCESS_KEY_ID": "fs.s3a.access.key",
    "AWS_SECRET_ACCESS_KEY": "fs.s3a.secret.key",
    "AWS_SESSION_TOKEN": "fs.s3a.session.token",
}
"""Of two for one setting, the later wins."""


def folders() -> list[Path]:
    """In the order of Spark's class path."""
    home = os.environ.get("SPARK_HOME")
    sparks = os.environ.get("SPARK_CONF_DIR") or (home and f"{home}/conf")
    names = sparks, os.environ.get("HADOOP_CONF_DIR"), os.environ.get("YARN_CONF_DIR")
    return [Path(name) for name in names if name]


def site_defaults_file() -> Path | None:
    has_own = os.environ.get("SPARK_CONF_DIR") or os.environ.get("SPARK_HOME")
    return path if has_own and (path := folders()[0] / "spark-defaults.conf").exists() else None


def read_properties(path: Path) -> dict[str, str]:
    try:
        pairs = javaproperties.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the Spark profile {path}: {error}") from error
    return {name: value.strip(" \t") for name, value in pairs.items() if name.startswith("spark.")}


def spark_defaults() -> dict[str, str]:
    return read_properties(file) if (file := site_defaults_file()) else {}


def for_hadoop(spark_settings: dict[str, str]) -> dict[str, str]:
    pairs = spark_settings.items()
    return {name.removeprefix(HADOOP): value for name, value in pairs if name.startswith(HADOOP)}


def _core_site() -> dict[str, str]:
    for file in (folder / "core-site.xml" for folder in folders()):
        if file.exists():
            try:
                entries = ElementTree.parse(file).iter("property")
            except (OSError, ElementTree.ParseError) as error:
                raise InputError(f"Cannot read Hadoop's settings in {file}: {error}") from error
            return {
                e.findtext("name", "").strip(): e.findtext("value", "").strip() for e in entries
            }
    return {}


def hadoop_settings() -> dict[str, str]:
    return _core_site() | for_hadoop(spark_defaults())


def s3_environment() -> dict[str, str]:
    return {name: value for own, name in S3_VARIABLES.items() if (value := os.environ.get(own))}
