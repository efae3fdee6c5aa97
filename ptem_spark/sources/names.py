"""How columns' names are compared."""

import re
from functools import lru_cache

WORD = re.compile(r"'[^']*'|`([^`]+)`|([^\W\d][\w.]*)")


@lru_cache(maxsize=4096)
def key_of(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()


def names_in(sql: str) -> list[str]:
    """The words of an expression that could name a column."""
    return [quoted or plain for quoted, plain in WORD.findall(sql) if quoted or plain]


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
