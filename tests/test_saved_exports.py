"""However JSON, CSV or a zip was saved, its reader gives the same rows."""

import gzip
import json
import zipfile
from compression import zstd

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.settings import Parsing
from ptem_spark.sources import csv_rows, json_rows
from ptem_spark.sources.layout import find_tables
from ptem_spark.sources.pieces import PROBLEM, Piece

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
TEXTS = st.text(st.sampled_from('ab ,"\\\n{}[]é\U0001f37a'), max_size=12)
ROWS = st.lists(st.tuples(st.integers(0, 10**20), TEXTS), min_size=1, max_size=5)
SAVED = {
    "lines": lambda rows: "\r\n".join(map(json.dumps, rows)),
    "array": json.dumps,
    "indented": lambda rows: "\n" + json.dumps(rows, indent=2, ensure_ascii=False),
    "objects": lambda rows: "\n".join(json.dumps(row, indent=0) for row in rows),
    "joined": lambda rows: "".join(map(json.dumps, rows)),
    "pages": lambda rows: "".join(json.dumps([row]) for row in rows),
    "wrapped": lambda rows: json.dumps({"posts": rows, "page": 1}, indent=1),
}
PACKED = {"": bytes, ".gz": gzip.compress, ".zst": zstd.compress}


def values(batches, *names):
    return [
        own
        for rows in batches
        for own in zip(*(rows.column(n).to_pylist() for n in names), strict=True)
    ]


@seeded
@given(
    ROWS,
    *map(
        st.sampled_from, (list(SAVED), ["utf-8", "utf-8-sig", "utf-16"], list(PACKED), [0, 2**23])
    ),
)
def test_json_gives_the_same_rows_however_it_is_saved(
    tmp_path_factory, rows, way, encoding, ending, whole
):
    file = tmp_path_factory.getbasetemp() / f"saved.json{ending}"
    objects = [{"id": number, "post": {"body": text}} for number, text in rows]
    file.write_bytes(PACKED[ending](SAVED[way](objects).encode(encoding)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_rows, "LARGEST_READ_WHOLE", whole)
        found = values(json_rows.read([Piece(Location.of(file), "utf-8")], []), "id", "post.body")
    assert found == [(str(number), text) for number, text in rows]


@seeded
@given(ROWS, st.floats(0.1, 0.95))
def test_json_that_is_cut_off_is_never_read_as_whole(tmp_path_factory, rows, share):
    text = json.dumps([{"id": number, "body": own} for number, own in rows], indent=1)
    (file := tmp_path_factory.getbasetemp() / "cut.json").write_text(
        text[: max(int(len(text) * share), 1)]
    )
    ((problem,),) = values(json_rows.read([Piece(Location.of(file), "utf-8")], []), PROBLEM)
    assert "cut off" in problem


@seeded
@given(ROWS, st.booleans())
def test_csv_gives_the_same_rows_with_either_kind_of_quote(tmp_path_factory, rows, is_sparks):
    def cell(text):
        escaped = (
            text.replace("\\", "\\\\").replace('"', '\\"') if is_sparks else text.replace('"', '""')
        )
        return f'"{escaped}"'

    rows = [*((str(n), f'<a href="x">{text}</a>') for n, text in rows), ("7", "C:\\temp")]
    lines = [f"{number},{cell(text)}" for number, text in rows[:-1]]
    (file := tmp_path_factory.getbasetemp() / "saved.csv").write_text(
        "\n".join(["id,body", *lines, "7,C:\\temp"])
    )
    assert (
        values(csv_rows.read(Piece(Location.of(file), "utf-8"), ["id", "body"]), "id", "body")
        == rows
    )


@seeded
@given(st.lists(st.sampled_from(["..", "a", "/", "\\", "b c", "."]), max_size=5))
def test_a_zips_members_stay_in_scratch(tmp_path_factory, parts):
    folder = tmp_path_factory.mktemp("zip")
    with zipfile.ZipFile(folder / "in.zip", "w") as archive:
        archive.writestr("/".join([*parts, "Posts.xml"]), "<posts/>")
    (path,) = find_tables(str(folder / "in.zip"), Location.of(folder / "s"), Parsing()).posts.paths
    assert (path.uri.startswith(f"{folder}/s/"), path.read()) == (True, b"<posts/>")
    assert {own.name for own in folder.iterdir()} == {"in.zip", "s"}


def test_the_limits_hold_in_the_new_formats(tmp_path, monkeypatch):
    monkeypatch.setattr("ptem_spark.sources.limits.RATIO_APPLIES_FROM", 1000)
    with zipfile.ZipFile(tmp_path / "in.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("posts.json", " " * 10**6)
    (tmp_path / "in.zst").write_bytes(zstd.compress(b" " * 10**6))
    (tmp_path / "cut.zip").write_bytes((tmp_path / "in.zip").read_bytes()[:-30])
    for name, cause in {"in.zip": "The limit", "in.zst": "The limit", "cut.zip": "cut off"}.items():
        with pytest.raises(InputError, match=cause):
            find_tables(str(tmp_path / name), Location.of(tmp_path / "s"), Parsing())
    for name in ("LARGEST_READ_WHOLE", "LARGEST_DOCUMENT"):
        monkeypatch.setattr(json_rows, name, 100)
    (tmp_path / "large.json").write_text(json.dumps({"posts": [{"id": 1}] * 50}, indent=1))
    with pytest.raises(InputError, match="JSON object of over"):
        list(json_rows.read([Piece(Location.of(tmp_path / "large.json"), "utf-8")], []))
