"""Small lists that users keep in text files. A fault in one is a ValueError."""

import re
from pathlib import Path

import webencodings

COMMENT = re.compile(r"#(\s|$)")
NAMED_LIST = re.compile(r"([^:=\t,;]+)[:=\t,;](.+)")
WRAPPING = " \t\"'[]"


def read_text(path: Path) -> str:
    try:
        return str(webencodings.decode(path.read_bytes(), "utf-8", "strict")[0])
    except OSError as error:
        raise ValueError(str(error)) from error
    except UnicodeError as error:
        raise ValueError(f"{path} is not UTF-8 text ({error})") from error


def parse_ids(text: str) -> frozenset[str]:
    """One a line. A spreadsheet adds quotes, further columns and a decimal point."""
    cells = (re.split("[,;\t]", line)[0].strip('" ') for line in text.splitlines())
    return frozenset(re.sub(r"^(\d+)\.0$", r"\1", cell) for cell in cells if cell)


def parse_seeds(text: str) -> dict[str, list[str]]:
    """Each line is a name and then its entries, as TOML, YAML or a spreadsheet would have them too."""
    seeds: dict[str, list[str]] = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line.strip(",;{}") or COMMENT.match(line):
            continue
        name, rest = found.groups() if (found := NAMED_LIST.match(line)) else ("", "")
        cells = (cell.strip(WRAPPING) for cell in re.split(r"[,;\t]|\s(?=#)", rest))
        name, entries = name.strip(WRAPPING), list(filter(None, cells))
        if not (name and entries):
            raise ValueError(f"line {number} is not like `storage: cellar, fridge, #aging`")
        if name.casefold() in map(str.casefold, seeds):
            raise ValueError(f"line {number} names the topic {name} a second time")
        seeds[name] = entries
    return seeds


def spelled_seeds(text: str) -> str:
    if not (seeds := parse_seeds(text)):
        raise ValueError("it lists no topic")
    return "".join(f"{name}: {', '.join(entries)}\n" for name, entries in seeds.items())
