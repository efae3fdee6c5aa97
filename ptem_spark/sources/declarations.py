"""How a forum's export is declared: its kinds of record, and the SQL that gives their fields.

In that SQL, `{name}` is a column's text, or null if the export lacks it. A nested object's key is
`{outer.inner}`, a list is JSON, and `{^name}` is the key of the record that a nested one lies in.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ptem_spark.sources.fields import ANSWER, QUESTION
from ptem_spark.sources.names import key_of

COLUMN = re.compile(r"\{([A-Za-z_^][\w.]*)\}")
THREAD, USER, TAG = -1, -2, -3
"""Besides questions and answers: what holds for a whole thread, a user's name, and a tag's."""
POSTS = (QUESTION, ANSWER)


def first(*columns: str) -> str:
    return f"coalesce({', '.join(f'{{{name}}}' for name in columns)})"


def yes(column: str) -> str:
    return f"coalesce({{{column}}} rlike '^(?i)(t|true|yes|1|1[.]0)$', false)"


def number(column: str) -> str:
    return f"try_cast({{{column}}} as double)"


def reason(**conditions: str) -> str:
    """The first whose condition holds."""
    return f"case {' '.join(f"when {test} then '{name}'" for name, test in conditions.items())} end"


def tags_in(text: str) -> str:
    """From a list of names or of objects that have one, in JSON or as Python prints it."""
    names = rf"""regexp_extract_all({text}, r'name[\x22\x27]: ?[\x22\x27]([^\x22\x27]+)', 1)"""
    joined = f"array_join(transform({names}, own -> replace(own, ' ', '-')), ' ')"
    return rf"if({text} rlike r'^\[\s*\x7b', {joined}, translate({text}, '\u007b\u007d', ''))"


@dataclass(frozen=True)
class Record:
    """Its `fields` are those of the posts, and these:

    `kind`, which is QUESTION, ANSWER, THREAD, USER or TAG; `thread`, which is a question's id;
    `name`, of the owner; `is_accepted`; `version`, by which the newest copy is told; `tag_id`; and
    `aside` and `thread_aside`, the reason to leave out the post or its whole thread.
    """

    has: tuple[str, ...]
    """The keys that tell it from later records. `a|b` is either, and `table.NAME` a file's name."""
    fields: dict[str, str | int]

    @property
    def signs(self) -> list[list[str]]:
        return [names.split("|") for names in self.has]

    def fits(self, keys: Iterable[str]) -> bool:
        present = set(map(key_of, keys))
        return all(present.intersection(map(key_of, names)) for names in self.signs)

    @property
    def is_post(self) -> bool:
        return self.fields["kind"] not in (THREAD, USER, TAG)


@dataclass(frozen=True)
class Declaration:
    name: str
    records: tuple[Record, ...]
    nested: tuple[str, ...]
    """Where a JSON object holds further records."""
    link: str
    """To a thread, from the site's address."""
    address: tuple[str, str] = ("", "")
    """A column, and a pattern whose group finds the site's address in it."""
    is_discussion: bool = True
    """Whether replies are also the asker's own, and thanks."""
    is_escaped: bool = False
    """Whether titles and names have HTML's entities."""
    lacking_threads: str | None = None
    """The warning for a table of posts that comes with no table of threads."""

    def columns(self, *fields: str) -> list[str]:
        """Those that give these fields, or with none all that it reads."""
        own = (
            sql for r in self.records for n, sql in r.fields.items() if n in fields or not fields
        )
        signs = (
            name for record in self.records for own in record.signs for name in own if not fields
        )
        named = (*signs, *(name for sql in own for name in COLUMN.findall(str(sql))))
        return list({key_of(name): name for name in named}.values())
