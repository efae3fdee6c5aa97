"""`export`, `compare`, `route` to a CSV file, and `show --user` by name."""

import csv
import io
import shutil
from xml.etree import ElementTree

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptem_spark.exporting.latex import as_latex
from ptem_spark.exporting.spreadsheets import as_csv, as_workbook
from tests.support import command, manifest_of, released_store, table_of

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "{=1+1}", "http://example.org"]


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.lists(st.text('=+-@ \t\n",;ab{}é', min_size=1), min_size=1))
def test_text_stays_text(texts):
    table = pa.table({"name": (texts := texts + FORMULAS), "score": [-1.5] * len(texts)})
    rows = list(csv.reader(io.StringIO(as_csv([table]).decode(), newline="")))[1:]
    assert [(name.removeprefix("'"), score) for name, score in rows] == [(t, "-1.5") for t in texts]
    assert not any(name.lstrip().startswith(tuple("=+-@")) for name, _ in rows)
    sheet = openpyxl.load_workbook(io.BytesIO(as_workbook({"users": table})))["users"]
    assert [(c.value, c.data_type, c.hyperlink) for c in sheet["A"][1:]] == [
        (t, "s", None) for t in texts
    ]


def test_long_ids_and_latex_are_kept_as_they_are():
    book = as_workbook({"users": pa.table({"user_id": [10**17 + 1]})})
    assert openpyxl.load_workbook(io.BytesIO(book))["users"]["A2"].value == str(10**17 + 1)
    assert rb"\textbackslash{}input\{a\_b\} & 5\% \\" in as_latex(
        ["", ""], [[r"\input{a_b}", "5%"]]
    )


def test_export_writes_every_form(site_stores, tmp_path):
    store = site_stores("ptem")
    for name in ("files", "files", "all.xlsx", "all.xlsx", "c.tex", "f.pdf", "f.pdf", "f.svg"):
        assert command("export", store, "--output", tmp_path / name)[0] == 0
    names = {path.name for path in (tmp_path / "files").iterdir()}
    assert {"experts.csv", "robustness.csv", "coefficients.tex", "verdict.svg"} <= names
    assert "routing_posts.csv" not in names
    expected = table_of(store, "coefficients").to_pandas()
    for found in (
        pd.read_csv(tmp_path / "files/coefficients.csv"),
        pd.read_excel(tmp_path / "all.xlsx", "coefficients"),
    ):
        pd.testing.assert_frame_equal(found, expected)
    assert r"\begin{tabular}" in (tmp_path / "c.tex").read_text()
    assert (tmp_path / "f.pdf").read_bytes().startswith(b"%PDF")
    assert "Placebo" in "".join(ElementTree.parse(tmp_path / "f.svg").getroot().itertext())


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["paper.tex"], "not an earlier copy"),
        (["paper.csv", "--table", "users"], "not an earlier copy"),
        (["all.csv"], "one table"),
        (["a.csv", "--table", "routing_posts"], "has no table"),
        (["."], "did not write"),
    ],
)
def test_export_refuses_what_would_lose_a_file(site_stores, tmp_path, flags, cause):
    for name in ("paper.tex", "paper.csv"):
        (tmp_path / name).write_text("mine")
    status, _, errors = command(
        "export", site_stores("ptem"), "--output", tmp_path / flags[0], *flags[1:]
    )
    assert (status, cause in errors) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"] * 2


def test_compare(store, site_stores, tmp_path):
    odd = shutil.copytree(store, tmp_path / "=$x^$")
    stores = odd, site_stores("ptem"), site_stores("cat"), released_store("0.2.0", tmp_path)
    status, out, _ = command("compare", *stores, "--output", tmp_path / "out")
    assert (status, out.count("●"), "refit" in out) == (0, 2, True)
    rows = pd.read_csv(tmp_path / "out" / "comparison.csv")
    assert rows.site.tolist() == ["'=$x^$", "ptem", "cat", "store"]
    assert rows.ci_low[0] == pytest.approx(manifest_of(store)["verdict"]["tenfold_ci_low"])
    assert "=$x^$" in (tmp_path / "out" / "comparison.svg").read_text()
    assert command("export", stores[-1], "--output", tmp_path / "old")[0] == 0


def test_route_writes_a_csv_file_but_never_over_its_input(ptem, site_stores, tmp_path):
    (source := tmp_path / "new.csv").write_text("id,title\n7,bike wheel\n8,seed soil\n")
    assert ptem("route", site_stores("ptem"), source, "--output", source)[0] == 2
    assert (
        ptem("route", site_stores("ptem"), source, "--output", tmp_path / "x.csv", "--top", 1)[0]
        == 0
    )
    rows = pd.read_csv(tmp_path / "x.csv").sort_values("question_id")
    assert rows[["question_id", "user_id"]].to_numpy().tolist() == [[7, 11], [8, 21]]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new.csv", "x.csv"]


def test_show_finds_a_user_by_name(site_stores):
    by_id = command("show", site_stores("ptem"), "--user", 11)
    for name in ("member 11", "MEMBER 11", "member 11 (11)"):
        assert command("show", site_stores("ptem"), "--user", name) == by_id
    assert command("show", site_stores("ptem"), "--user", "member")[0] == 2
