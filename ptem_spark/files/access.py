"""How each file system is reached: with Spark's settings, by Arrow where it can follow them.

The driver works that out. A `Location` that travels to a task takes the answer with it.
"""

import re
import threading
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from pyarrow import fs

from ptem_spark.errors import UnknownFileSystem
from ptem_spark.files import site

S3 = "fs.s3a."
S3_OPTIONS = {
    "access.key": "access_key",
    "secret.key": "secret_key",
    "session.token": "session_token",
}
ONLY_IN_HADOOP = re.compile(r"assumed\.role\.|(server-side-)?encryption|delegation\.token\.")
KEY_PROVIDERS = re.compile(
    r"(Simple|Temporary)AWS|Environment|Instance|Default|Container|WebIdentity"
)
"""Arrow finds these by itself."""
CLOUDS = {"gs": "fs.gs.", "gcs": "fs.gs.", "abfs": "fs.azure.", "abfss": "fs.azure."}
"""Arrow has these too, but knows nothing of a site's settings for them."""

Way = tuple[str, dict[str, Any]]
"""A kind of client, and its options."""


@dataclass
class _State:
    settings: dict[str, str] | None = None
    gateway: Any = None
    ways: dict[str, Way] = field(default_factory=dict)
    opened: dict[str, tuple[Any, str]] = field(default_factory=dict)


_state, _opening = _State(), threading.Lock()


def use(settings: dict[str, str] | None, gateway: Any = None) -> None:
    """Hadoop's settings from now on, or None for the site's, and Spark's JVM if there is one."""
    global _state
    if (settings, gateway) != (_state.settings, _state.gateway):
        _state = _State(settings, gateway)


def has_jvm() -> bool:
    return _state.gateway is not None


def hadoop_settings() -> dict[str, str]:
    return site.hadoop_settings() if _state.settings is None else _state.settings


def default_root() -> str | None:
    """Where Spark looks for a path that has no scheme. None for this machine's own disk."""
    settings = hadoop_settings()
    root = settings.get("fs.defaultFS") or settings.get("fs.default.name") or "file:"
    return None if root.startswith("file:") else "/".join(root.split("/")[:3])


def _s3_way(bucket: str, settings: dict[str, str]) -> Way | None:
    own: dict[str, str] = {}
    for given, prefix in (
        (site.s3_environment(), S3),
        (settings, S3),
        (settings, f"{S3}bucket.{bucket}."),
    ):
        found = {n.removeprefix(prefix): v for n, v in given.items() if n.startswith(prefix) and v}
        if "access.key" in found:
            # A token is good only with its own key.
            own.pop("session.token", None)
        own |= found
    provider = own.get("aws.credentials.provider", "Default")
    if any(map(ONLY_IN_HADOOP.match, own)) or not KEY_PROVIDERS.search(provider):
        return None
    options = {option: own[name] for name, option in S3_OPTIONS.items() if name in own}
    if endpoint := own.get("endpoint"):
        scheme = "http" if own.get("connection.ssl.enabled") == "false" else "https"
        options["endpoint_override"] = endpoint if "://" in endpoint else f"{scheme}://{endpoint}"
        # Without a region, the client would ask Amazon for one.
        named = re.search(r"s3[.-](?:dualstack\.)?([a-z]{2}(?:-[a-z]+)+-\d)", endpoint)
        options["region"] = named[1] if named else "us-east-1"
    return "s3", options | ({"region": own["endpoint.region"]} if "endpoint.region" in own else {})


def way_to(root: str) -> Way:
    (scheme, authority), settings = root.split("://"), hadoop_settings()
    if scheme in ("s3", "s3a") and (way := _s3_way(authority, settings)):
        return way
    if scheme in CLOUDS and not any(name.startswith(CLOUDS[scheme]) for name in settings):
        return "arrow", {}
    return "hadoop", settings


def _open(root: str, kind: str, options: dict[str, Any]) -> tuple[Any, str]:
    if kind == "hadoop":
        from ptem_spark.files.hadoop import HadoopFileSystem

        return HadoopFileSystem(re.sub("^s3:", "s3a:", root), options, _state.gateway), ""
    try:
        if kind == "s3":
            bucket = root.partition("://")[2]
            region = options.get("region") or fs.resolve_s3_region(bucket)
            return fs.S3FileSystem(**options | {"region": region}), bucket
        filesystem, top = fs.FileSystem.from_uri(f"{root}/")
    except (pa.ArrowException, OSError, ValueError) as error:
        raise UnknownFileSystem(f"Cannot open {root}: {error}") from error
    return filesystem, top.rstrip("/")


def file_system(root: str) -> tuple[Any, str]:
    """For SCHEME://AUTHORITY, the client and what its paths start with."""
    with _opening:
        if root not in (state := _state).opened:
            way = state.ways.get(root) or way_to(root)
            state.opened[root], state.ways = _open(root, *way), state.ways | {root: way}
        return state.opened[root]


def ways() -> dict[str, Way]:
    """Only of the file systems that this process has opened, so no other's keys travel."""
    return _state.ways


def learn(given: dict[str, Way]) -> None:
    with _opening:
        for root in (root for root, way in given.items() if _state.ways.get(root) != way):
            _state.opened.pop(root, None)
        _state.ways = _state.ways | given
