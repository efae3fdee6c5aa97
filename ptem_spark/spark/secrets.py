"""Keeps Spark settings that may be secrets off command lines, which any user of a machine can read."""

import re
from pathlib import Path

import javaproperties

from ptem_spark.common.private_folder import private_folder
from ptem_spark.files.site import site_defaults_file

SECRET_WORD = r"secret|passw|passphrase|pwd|token|credential|key(?!tab)|sas\b|auth|sig(nature)?\b"
SECRET_NAME = re.compile(rf"(?i){SECRET_WORD}|env\.|annotation")
SECRET_VALUE = re.compile(
    rf"(?i)({SECRET_WORD})[\w.-]*\s*[=:]|jdbc:|://[^/\s]*:[^/\s]*@|://\S*[?;]"
)
HARMLESS_VALUE = re.compile(r"(?i)true|false")
SPARKS_OWN = re.compile(
    r"spark\.(app|archives|cores|default|driver|dynamicAllocation|executor|files|jars|kerberos|"
    r"kubernetes|local|master|memory|network|ptem|pyspark|python|scheduler|shuffle|submit|task|"
    r"yarn|sql(?!\.catalog\.)|ui(?!\.))\b|spark\.ui\.port"
)


def is_secret(name: str, value: str) -> bool:
    """A connector can call its secrets anything, so only Spark's own settings can be cleared."""
    if HARMLESS_VALUE.fullmatch(value):
        return False
    return bool(
        SECRET_NAME.search(name) or SECRET_VALUE.search(value) or not SPARKS_OWN.match(name)
    )


def private_properties(secrets: dict[str, str]) -> Path:
    """A file that only this user can read. It replaces the site's defaults, so it repeats them."""
    lines = javaproperties.dumps(secrets, timestamp=False)
    site, path = site_defaults_file(), private_folder("ptem-private-") / "spark.conf"
    path.touch(0o600)
    path.write_bytes((site.read_bytes() + b"\n" if site else b"") + b"\n" + lines.encode())
    return path
