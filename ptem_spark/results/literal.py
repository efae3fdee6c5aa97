"""Text from the input, made safe to show: no terminal escapes, and no change of direction."""

import re

UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(value: object) -> str:
    return UNPRINTABLE.sub("\ufffd", str(value).replace("\n", " "))
