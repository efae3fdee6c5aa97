"""Dates, numbers and missing values as exports spell them, rewritten in one spelling.

What cannot be read without a guess is left as it is, and is later reported as unreadable.
"""

import re
from collections.abc import Callable, Set
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

MISSING = frozenset(
    ("NULL", "null", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "None", "\\N")
)
PLAIN_TIME = (
    r"^(\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?|\d{9,}(\.\d+)?|)$"
)
THREE_NUMBERS = r"^\s*(\d{1,2})([/.-]) ?(\d{1,2})[/.-] ?(\d{4}|\d\d)\b"
SPREADSHEET_DAY = re.compile(r"[2-7]\d{4}([.,]\d+)?")
SPREADSHEET_EPOCH = datetime(1899, 12, 30)
GROUPED = re.compile(r"-?\d{1,3}([, '\xa0\u202f]\d{3})+")


def _respell(
    column: pa.Array, plain: str, rewrite: Callable[[str], str], missing: Set[str]
) -> pa.Array:
    unusual = pc.invert(pc.match_substring_regex(column, plain)).fill_null(False)
    if not unusual.true_count:
        return column
    coded = pc.utf8_trim_whitespace(column.filter(unusual)).dictionary_encode()
    texts = coded.dictionary.to_pylist()
    rewritten = pa.array(
        [None if text in missing else rewrite(text) for text in texts], pa.string()
    )
    return pc.replace_with_mask(column, unusual, rewritten.take(coded.indices))


def _number(text: str) -> str:
    text = re.sub(r"""^(?:'|=")(-?\d+)"?$""", r"\1", text.replace("\u2212", "-"))
    if GROUPED.fullmatch(text):
        return re.sub(r"[^\d-]", "", text)
    return re.sub(r"^(-?\d+),00?$", r"\1", text)


def respell_numbers(column: pa.Array, missing: Set[str] = MISSING) -> pa.Array:
    """Also for ids, which stay as they are unless they look like numbers."""
    return _respell(column, r"^-?\d*$", _number, missing)


def _zone(name: str | None, offset: int | None) -> int | None:
    """Left to itself, dateutil would know a name such as EST only on a machine in that zone."""
    if name and offset is None:
        raise ValueError(name)
    return offset


def _time(text: str, order: str | None) -> str:
    if SPREADSHEET_DAY.fullmatch(text):
        seconds = round(float(text.replace(",", ".")) * 86_400, 3)
        return (SPREADSHEET_EPOCH + timedelta(seconds=seconds)).isoformat()
    if re.fullmatch(r"\d+(\.\d+)?|[\d.]+[eE].*|", text):
        return text
    rest = text
    if numbers := re.match(THREE_NUMBERS, text):
        parts = dict(zip(order or "", numbers.group(1, 3, 4), strict=False))
        if not parts:
            return text
        century = "" if len(parts["y"]) == 4 else "20" if int(parts["y"]) < 70 else "19"
        rest = f"{century}{parts['y']}-{parts['m']}-{parts['d']}{text[numbers.end() :]}"
    # dateutil would swap a month above 12 with the day, and reads GMT+2 as two hours behind.
    if re.match(r"\d{4}[/.-]?(1[3-9]|[2-9]\d)\D?\d\d?\b", rest):
        return text
    try:
        rest = re.sub(r"(GMT|UTC)(?=[+-]\d)", "", rest)
        time = parser.parse(rest, default=datetime.min, tzinfos=_zone)
    except ValueError, OverflowError:
        return text
    return time.isoformat() if time.year > 1 else text


def respell_times(column: pa.Array, order: str | None) -> pa.Array:
    """`order` is that of day, month and year in dates such as 01/02/2024."""
    return _respell(column, PLAIN_TIME, lambda text: _time(text, order), MISSING)
