"""What Spark's settings say, without importing Spark."""

import re
from pathlib import Path

QUIET_LOGGING = (
    f"-Dlog4j.configurationFile={Path(__file__).with_name('log4j2.properties').as_uri()}"
)
SECRET = re.compile(r"(?i)secret|password|token|credential|[._]key\b|access_?key")


def is_secret(setting: str) -> bool:
    """Such a setting stays off command lines, which every user of a machine can read."""
    return bool(SECRET.search(setting))


def is_local(master: str | None) -> bool:
    """Whether tasks run inside the driver's own JVM."""
    return master is None or master.partition("[")[0] == "local"


def is_on_this_machine(master: str | None) -> bool:
    """Also true of `local-cluster`, whose executors are processes of their own."""
    return master is None or master.startswith("local")
