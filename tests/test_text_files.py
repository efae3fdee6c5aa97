"""Dumps, CSV and JSON Lines as people really have them. Each must give the rows of a clean file."""

import bz2
import gzip
import json
import re
import resource
import subprocess
import sys
from collections import defaultdict
from functools import reduce
from itertools import pairwise
from xml.etree import ElementTree

import pandas as pd
import py7zr
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyspark.sql import DataFrame

from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.settings import Settings
from ptem_spark.sources import limits, pieces, xml_rows
from ptem_spark.sources.layout import find_tables
from ptem_spark.sources.pieces import Piece
from ptem_spark.sources.xml_scan import scan
from tests.preparing import forum_in, posts_in
from tests.support import dump_xml

ROWS = [
    {"Id": 1, "PostTypeId": 1, "CreationDate": "2020-01-02T03:04:00", "Score": 2, "Body": "Why?"}
    | {
        "OwnerUserId": 5,
        "Title": "Café; a, b",
        "Tags": "<hops><pale-ale>",
        "AcceptedAnswerId": 3000000001,
    },
    {"Id": 3000000001, "PostTypeId": 2, "CreationDate": "2020-01-25T15:00:00", "Score": -1200}
    | {"Body": '<p>Say "hi",\nthen; go</p>\n', "OwnerUserId": -1, "ParentId": 1},
    {"Id": 4, "PostTypeId": 2, "CreationDate": "2020-02-03T00:00:00", "Score": 0, "Body": "a b"},
]
XML, FRAME = dump_xml(ROWS), pd.DataFrame(ROWS)
CSV = FRAME.convert_dtypes().to_csv(index=False)
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)


def dated(pattern):
    return FRAME.assign(
        CreationDate=pd.to_datetime(FRAME.CreationDate).dt.strftime(pattern)
    ).to_csv()


def with_column(name, values):
    return pd.concat([FRAME, pd.Series(values, name=name)], axis=1).to_csv(index=False)


SECONDS = pd.to_datetime(FRAME.CreationDate).dt.as_unit("s").astype("int64")
SAME = {
    "bom.xml": "\ufeff" + XML.replace("\n  <", "\r\n  <"),
    "utf16.xml": XML.replace("utf-8", "utf-16").encode("utf-16"),
    "utf16be.xml": XML.encode("utf-16-be"),
    "latin.xml": XML.replace("utf-8", "windows-1252").encode("cp1252"),
    "comment.xml": XML.replace("<posts>", '<!-- CC BY-SA: <row Id="9" /> -->\n<posts>')
    + "<!-- end -->",
    "root.XML": dump_xml(ROWS[::-1], "rows"),
    "control.xml": XML.replace("a b", "a&#x0E;b"),
    "pipes.xml": XML.replace("&lt;hops&gt;&lt;pale-ale&gt;", "|hops|pale-ale|"),
    "empty.xml": XML.replace('Id="4"', 'Id="4" OwnerUserId="" Tags="" DeletionDate=""'),
    "posts.xml.gz": gzip.compress(XML.encode()),
    "posts.xml.bz2": bz2.compress(XML[:200].encode()) + bz2.compress(XML[200:].encode()),
    "plain.csv": CSV,
    "pandas.csv": FRAME.to_csv(),
    "quoted.csv": FRAME.assign(Title=FRAME.Title.fillna(""), Tags=FRAME.Tags.fillna("")).to_csv(
        quoting=1, na_rep="NULL"
    ),
    "excel.csv": "\ufeffsep=;\nMy posts;;\n;;\n" + FRAME.to_csv(sep=";", decimal=",") + "\n;;;\n",
    "unicode.txt": FRAME.to_csv(sep="\t").encode("utf-16"),
    "joined.csv": CSV + CSV.partition("\n")[0],
    "thousands.csv": CSV.replace("-1200", '"-1,200"'),
    "repeated.csv": with_column("Score", FRAME.Score),
    "us.csv": dated("%m/%d/%Y %I:%M %p"),
    "german.csv": dated("%d.%m.%Y %H:%M"),
    "bigquery.csv": dated("%Y-%m-%d %H:%M:%S.000000 UTC"),
    "words.csv": dated("%b %d, %Y %H:%M"),
    "epoch.csv": FRAME.assign(CreationDate=SECONDS).to_csv(),
    "serial.csv": FRAME.assign(CreationDate=SECONDS / 86400 + 25569).to_csv(),
    "posts.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "pandas.json.gz": gzip.compress(
        FRAME.assign(CreationDate=SECONDS * 1000, Tags=[["hops", "pale-ale"], [], None])
        .to_json(orient="records", lines=True)
        .encode()
    ),
}


def saved(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def rows_of(spark, path, **options):
    return sorted(
        forum_in(spark, path, path.parent / "scratch", Settings(**options)).posts.collect()
    )


@pytest.fixture(scope="module")
def clean(spark, tmp_path_factory):
    rows = rows_of(spark, saved(tmp_path_factory.mktemp("clean"), "Posts.xml", XML))
    assert [(row.id, row.score, row.tags, row.body, row.problem) for row in rows] == [
        (
            str(row["Id"]),
            row["Score"],
            "hops pale-ale" if "Tags" in row else None,
            row["Body"],
            None,
        )
        for row in ROWS
    ]
    assert [row.creation_date for row in rows] == (SECONDS * 10**6).tolist()
    return rows


@pytest.fixture(scope="module")
def rows_by_file(spark, tmp_path_factory):
    """One Spark job reads them all."""
    folder, found = tmp_path_factory.mktemp("same"), defaultdict(list)
    frames = (
        forum_in(spark, saved(folder, name, content), folder).posts.selectExpr(
            f"'{name}'", "struct(*)"
        )
        for name, content in SAME.items()
    )
    for name, row in reduce(DataFrame.union, frames).collect():
        found[name].append(row)
    return found


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_gives_the_rows_of_a_clean_one(rows_by_file, clean, name):
    assert sorted(rows_by_file[name]) == clean


AMBIGUOUS = dated("%d/%m/%Y %H:%M").replace("25/01", "12/01")
REFUSED = {
    "ambiguous.csv": (AMBIGUOUS, "02/01/2020 03:04.* --date-order"),
    "mixed.csv": (
        dated("%d/%m/%Y").replace("03/02", "02/13"),
        "day first .25/01.* month first .02/13",
    ),
    "short.csv": (CSV + "5,2\n", "short.csv line 7 .* 2 fields"),
    "open.csv": (CSV[: CSV.index("then")], "open.csv line 3 .* cut off"),
    "rounded.csv": (CSV.replace("\n3000000001", "\n3.1E+09"), 'line 3: .* unreadable id "3.1E'),
    "twice.csv": (with_column("Id", [7, 8, 9]), "line 2 has different values .*=Id#1"),
    "latin.csv": (CSV.encode("cp1252"), "line 2 is not UTF-8 .* --encoding"),
    "broken.jsonl": (JSONL + '{"Id": 5,\n', "broken.jsonl line 4 is a malformed row"),
    "cut-array.json": (json.dumps(ROWS)[:-9], "cut off"),
    "cut.xml.gz": (gzip.compress(XML.encode())[:-20], "cut off"),
    "first.xml": (XML.replace("<row", "<rwo", 1), "not a Stack Exchange dump"),
    "entity.xml": (
        XML.replace("<posts>", '<!DOCTYPE posts [<!ENTITY e "boom">]><posts>').replace(
            "a b", "&e;"
        ),
        "entity.xml line 5 .* .undefined entity",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_cannot_be_read_surely_is_refused_with_its_place(spark, tmp_path, name):
    content, cause = REFUSED[name]
    with (
        pytest.raises(InputError, match=cause),
        posts_in(spark, saved(tmp_path, name, content), tmp_path),
    ):
        pass


def test_options_settle_what_is_ambiguous(spark, clean, tmp_path):
    assert rows_of(spark, saved(tmp_path, "a.csv", AMBIGUOUS), date_order="dmy")[::2] == clean[::2]
    assert (
        rows_of(spark, saved(tmp_path, "b.csv", CSV.encode("cp1252")), encoding="cp1252") == clean
    )
    assert (
        rows_of(spark, saved(tmp_path, "c.csv", with_column("Id", [7, 8, 9])), column=["id=Id#1"])
        == clean
    )


def test_an_archive_for_each_table_and_members_that_point_outside(spark, clean, tmp_path):
    (folder := tmp_path / "site").mkdir()
    users = dump_xml([{"Id": 5, "DisplayName": "five"}], "users")
    for table, name, text in (
        ("Posts", "a/b/PostsWithDeleted.xml", XML),
        ("Users", "users.xml", users),
    ):
        with py7zr.SevenZipFile(folder / f"site.com-{table}.7z", "w") as archive:
            archive.writestr(text, name)
    forum = forum_in(spark, folder, tmp_path / "scratch")
    assert (sorted(forum.posts.collect()), forum.users.first().display_name) == (clean, "five")

    with py7zr.SevenZipFile(tmp_path / "escaping.7z", "w") as archive:
        archive.writestr(XML, "aa/aa/Posts.xml")
        archive.header.files_info.files[0]["filename"] = "../../Posts.xml"
    with pytest.raises(InputError, match="escaping.7z"):
        find_tables(str(tmp_path / "escaping.7z"), Location.of(tmp_path / "s" / "s"), Settings())
    assert [path.parent.parent.name for path in tmp_path.rglob("Posts*.xml")] == ["scratch"]


XML_TEXT = st.text(
    st.characters(min_codepoint=9, exclude_categories=["Cs", "Cc", "Cn"])
    | st.sampled_from("<>&\"'\n\r\t")
)
XML_ROW = st.dictionaries(
    st.sampled_from(["Id", "Body", "Title", "row"]), XML_TEXT | st.just("<row <!-- </posts>")
)


def dicts_of(rows):
    columns = {name: rows.column(name).to_pylist() for name in rows.names}
    return [
        {name: values[at] for name, values in columns.items() if values[at] is not None}
        for at in range(len(rows.lines))
    ]


FRAGMENTS = [
    *(b"&amp;", b"&lt;", b"&quot;", b"&#xA;", b"&#233;", b"&#x1F600;", b"&#x0E;", b"&nbsp;", b"&#xFFFE;"),
    *(b"&", b";", b'"', b"'", b"<", b">", b"\n", b"\t", b"\x0c", b"\xff", "é\ufffd".encode()),
    *(b' Id="7"', b' xmlns="a"', b"/>", b"<row", b"=", b" ", b"</row>", "\uffff".encode()),
]  # fmt: skip


@settings(derandomize=True, deadline=None, max_examples=1000)
@given(st.lists(st.tuples(st.floats(0, 1), st.sampled_from(FRAGMENTS)), max_size=3))
def test_the_scan_of_plain_rows_agrees_with_a_standard_parser_or_declines(insertions):
    plain = b'<row Id="1" Body="a &lt;b&gt; c; d" />\r\n  <row\nBody="" Id="2" Title="&amp;lt; long"/>\n'
    text = plain
    for place, fragment in insertions:
        at = 4 + int(place * (len(text) - 4))
        text = text[:at] + fragment + text[at:]
    rows = scan(text, 10)
    assert rows or text != plain
    if rows:
        assert dicts_of(rows) == [row.attrib for row in ElementTree.fromstring(b"<a>%s</a>" % text)]
        starts = (row.start() for row in re.finditer(b"<row", text))
        assert rows.lines.tolist() == [10 + text.count(b"\n", 0, start) for start in starts]


@settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(
    rows=st.lists(XML_ROW, max_size=12),
    gap=st.sampled_from(["\n  ", "\r\n", "", "<!-- note -->"]),
    cuts=st.sets(st.floats(0, 1), max_size=6),
    chunk=st.integers(8, 300),
)
def test_any_pieces_of_a_dump_give_what_a_standard_parser_does(
    tmp_path, monkeypatch, rows, gap, cuts, chunk
):
    content = dump_xml(rows).replace("\n  <row", f"{gap}<row").encode()
    file = Location.of(saved(tmp_path, "Posts.xml", content))
    monkeypatch.setattr(pieces, "CHUNK", chunk)
    starts = sorted({0, len(content), *(int(cut * len(content)) for cut in cuts)})
    found = [
        row
        for start, end in pairwise(starts)
        for batch in xml_rows.read(Piece(file, "utf-8", start, end), [])
        for row in dicts_of(batch)
    ]
    assert found == [row.attrib for row in ElementTree.fromstring(content)]


def test_a_large_file_is_read_in_pieces(spark, tmp_path):
    rows = [ROWS[2] | {"Id": n, "Body": "é <row>" * 700} for n in range(1200)]
    for name, text in (("p.xml", dump_xml(rows)), ("p.jsonl", "\n".join(map(json.dumps, rows)))):
        posts = forum_in(spark, saved(tmp_path, name, text), tmp_path).posts
        assert posts.rdd.getNumPartitions() == 2
        assert sorted(
            int(row.id) for row in posts.where("problem is null").select("id").collect()
        ) == list(range(1200))


@pytest.mark.parametrize(
    "name, start, repeated, cause",
    [
        ("p.xml.gz", b'<posts><row Body="', b"a" * 2**20, "larger than the limit of 16 MiB"),
        ("p.csv.gz", CSV.encode() + b'5,2,2020-01-01,0,"', b"a" * 2**10 + b"\n", "limit"),
        ("p.jsonl.gz", b"", b" " * 2**20 + b"\n", "200 times"),
    ],
    ids=["xml", "csv", "jsonl"],
)
def test_a_file_past_a_limit_is_refused_within_little_memory(
    tmp_path, name, start, repeated, cause
):
    block = gzip.compress(repeated * (2**24 // len(repeated)))
    path = saved(tmp_path, name, gzip.compress(start) + block * 500)
    reader = {"xml": "xml_rows", "csv": "csv_rows", "jsonl": "json_rows"}[name.split(".")[1]]
    piece = "Piece(Location.of(sys.argv[1]), 'utf-8')"
    script = (
        f"import sys; from ptem_spark.sources.{reader} import *\n"
        "from ptem_spark.files.location import Location\n"
        f"for _ in read({f'[{piece}]' if reader == 'json_rows' else piece}, ['Id']): pass"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, path],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31)),
    )
    assert "InputError" in done.stderr and cause in done.stderr.splitlines()[-1], done.stderr


def test_an_archive_that_unpacks_too_far_is_refused_before_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "RATIO_APPLIES_FROM", 2**20)
    with py7zr.SevenZipFile(tmp_path / "site.7z", "w") as archive:
        archive.writestr(b" " * 2**21, "Posts.xml")
    with pytest.raises(InputError, match="200 times"):
        find_tables(str(tmp_path / "site.7z"), Location.of(tmp_path / "scratch"), Settings())
    assert not (tmp_path / "scratch").exists()


@pytest.mark.integration
def test_every_real_input_loads(ptem, data):
    sources = sorted(path for path in data.iterdir() if path.suffix != ".md")
    for source in sources:
        status, out, errors = ptem("inspect", source)
        assert (status, "bad row" in out) == (0, False), (source, out, errors)
    assert len(sources) >= 9
