"""`runs`, `rollback`, `forget` and `--run`, in a store and in a catalog."""

import json
import re
import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest

from ptem_spark import open_run
from ptem_spark.files.location import Location
from ptem_spark.pipeline import forget
from ptem_spark.pipeline.job import Job
from ptem_spark.results.erasure import OWNERS
from ptem_spark.store.store import Store
from tests.community import THEME_WORDS
from tests.support import manifest_of, released_store, status_of

EXPERT, ASKER = 11, 101
IDS = (*OWNERS, "best_responder_id")


@pytest.fixture
def two_runs(local_nights, tmp_path):
    store = shutil.copytree(local_nights / "store", tmp_path / "store")
    return store, *Store(Location.of(store)).run_ids()


def traces(folder, *users):
    """Tables that have one of their ids, and files that have one of their names."""
    found = set()
    for file in folder.rglob("*.parquet"):
        rows = pq.ParquetFile(file).read().to_pandas(integer_object_nulls=True).astype(str)
        ids, names = list(map(str, users)), [f"member {user}" for user in users]
        if rows.filter(IDS).isin(ids).any(axis=None) or rows.isin(names).any(axis=None):
            found.add(file.parent.name)
    for page in folder.rglob("*.html"):
        text = page.read_text()
        found |= {page.name for user in users if re.search(rf"member {user}\b", text)}
    return found


def test_rollback_goes_back_and_forth_and_nothing_falls_back_to_a_later_run(ptem, two_runs):
    store, first, second = two_runs
    assert first in ptem("show", store, "--run", first)[1]
    assert ptem("rollback", store)[0] == 0
    assert (open_run(store).id, status_of(store)["run_id"]) == (first, first)
    lines = [line.split() for line in ptem("runs", store)[1].splitlines()[-2:]]
    assert (lines[0][:2], lines[0][-1]) == ([first, "published"], "latest")
    assert (lines[1][:3], lines[1][-1]) == ([second, "set", "aside"], "kB")

    status, _, errors = ptem("rollback", store)
    assert (status, "no good run before" in errors) == (2, True)
    (store / "LATEST").write_text("")
    assert open_run(store).id == first
    assert (ptem("rollback", store, second)[0], open_run(store).id) == (0, second)
    assert ptem("rollback", store, "../..")[0] == 2


def test_a_damaged_run_can_be_left_but_not_returned_to(ptem, two_runs):
    store, first, second = two_runs
    (store / "runs" / second / "manifest.json").write_text("{")
    assert "damaged" in ptem("runs", store)[1]
    assert (ptem("rollback", store)[0], ptem("rollback", store, second)[0]) == (0, 2)
    assert open_run(store).id == first


def test_every_reading_command_takes_a_run(ptem, two_runs, tmp_path):
    store, first, second = two_runs
    for command in (
        ("report",),
        ("label", "--topic", 0, "Named"),
        ("export", "--output", tmp_path / "topics.csv", "--table", "topics"),
        ("route", "--text", "dough"),
        ("compare",),
    ):
        name, *flags = command
        assert ptem(name, store, *flags, "--run", first)[0] == 0
        assert (
            "no complete run"
            in ptem(name, store, *flags, "--run", "20000101T000000.000Z-000000")[2]
        )
    assert pd.read_csv(tmp_path / "topics.csv").answers.sum() == (
        open_run(store, first).record.corpus.answers
    )
    compared = ptem("compare", store, "--run", first, "--run", second)[1]
    assert first[-6:] in compared


@pytest.mark.parametrize("model", ["ptem", "cat"])
def test_forget_leaves_no_trace_and_spares_everyone_else(ptem, site_stores, tmp_path, model):
    store = shutil.copytree(site_stores(model), tmp_path / "store")
    before, run = open_run(site_stores(model)), open_run(store)
    assert {"users", "routing_posts", "report.html"} <= traces(store, EXPERT)
    assert EXPERT in run.route(text := " ".join(THEME_WORDS[1][:4]))["user_id"].to_pylist()

    assert ptem("forget", store, "--user", EXPERT, "--user", ASKER)[0] == 0
    assert traces(store, EXPERT, ASKER) == set()
    assert EXPERT not in run.route(text)["user_id"].to_pylist()

    def shown(own):
        users, cells = (own.table(name).to_pandas() for name in ("report_users", "report_cells"))
        return cells.assign(user=users.user_id[cells.user].to_numpy())

    assert (
        shown(run).values.tolist()
        == shown(before).query(f"user not in {EXPERT, ASKER}").values.tolist()
    )
    posts = before.table("routing_posts").to_pandas()
    asked = posts.query(f"user_id == '{ASKER}'").question_id
    assert not run.table("topic_threads").to_pandas().question_id.isin(asked).any()
    assert len(run.table("routing_posts")) == (~posts.user_id.isin([f"{EXPERT}", f"{ASKER}"])).sum()
    assert ptem("show", store)[0] == ptem("export", store, "--output", tmp_path / "out")[0] == 0
    assert "Removed 0 rows" in ptem("forget", store, "--user", EXPERT)[1]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "0.3.0"])
def test_forget_reaches_the_runs_of_earlier_releases(ptem, tmp_path, release):
    store = released_store(release, tmp_path)
    user = open_run(store).table("experts")["user_id"][0].as_py()
    assert ptem("forget", store, "--user", user)[0] == 0
    assert (traces(store, user) - {"report.html"}, ptem("show", store)[0]) == (set(), 0)


def test_a_damaged_file_is_named_and_the_rest_is_still_erased(ptem, two_runs):
    store, first, _ = two_runs
    (damaged := next((store / "runs" / first / "users").iterdir())).write_bytes(b"cut")
    status, _, errors = ptem("forget", store, "--user", EXPERT)
    damaged.unlink()
    assert (status, str(damaged) in errors, traces(store, EXPERT)) == (2, True, set())


def test_later_runs_leave_them_out_even_if_they_are_forgotten_during_the_fit(
    ptem, two_runs, local_nights, monkeypatch
):
    store, publish = two_runs[0], Job.publish

    def forgetting_first(job, run):
        forget.forget(job.store, frozenset(["21"]), None)
        return publish(job, run)

    assert ptem("forget", store, "--user", EXPERT, "--user", 1)[0] == 0
    monkeypatch.setattr(Job, "publish", forgetting_first)
    status, _, errors = ptem("refit", local_nights / "second", "--output", store)
    assert (status, status_of(store)["status"]) == (0, "published"), errors
    posts = pd.read_parquet(local_nights / "second" / "posts.parquet")
    assert manifest_of(store)["dropped"]["forgotten"] == posts.owner_user_id.isin([1, EXPERT]).sum()
    assert traces(store, EXPERT, 21, 1) == set()
    assert "21" not in open_run(store).table("changes")["name"].to_pylist()


@pytest.mark.integration
@pytest.mark.parametrize(
    "table_format, database",
    [
        ("parquet", "mended"),
        pytest.param("delta", "mended_deltas", marks=[pytest.mark.lake, pytest.mark.slow]),
        pytest.param("iceberg", "ice.mended", marks=pytest.mark.iceberg),
    ],
)
def test_rollback_and_erasure_reach_the_catalog(
    ptem, spark, two_runs, monkeypatch, table_format, database
):
    monkeypatch.setattr("ptem_spark.results.run.Run.table_names", ["experts", "users"])
    (store, first, second), flags = (
        two_runs,
        ("--publish-to", database, "--publish-format", table_format),
    )

    def current_users():
        rows = spark.sql(
            f"select * from {database}.users join {database}.current_run using (run_id)"
        )
        return {(row.run_id, row.user_id) for row in rows.collect()}

    assert ptem("publish", store, *flags)[0] == 0
    assert {run_id for run_id, _ in current_users()} == {second}
    assert (
        ptem("rollback", store, *flags)[0]
        == ptem("publish", store, "--run", second, *flags)[0]
        == 0
    )
    assert (first, str(EXPERT)) in (everyone := current_users())

    shutil.rmtree(store / "runs" / second)
    status, _, errors = ptem("forget", store, "--user", EXPERT, *flags)
    assert (status, current_users()) == (0, everyone - {(first, str(EXPERT))}), errors
    for name in ("users", "experts"):
        rows = spark.table(f"{database}.{name}").toArrow().to_pandas()
        assert (set(rows.run_id), str(EXPERT) in set(rows.user_id)) == ({first, second}, False)
    everyone = [f"--user={user}" for user in rows.user_id]
    assert ptem("forget", store, *everyone, *flags)[0] == 0
    assert spark.table(f"{database}.experts").isEmpty()
    assert json.loads((store / "STATUS.json").read_text())["run_id"] == first
