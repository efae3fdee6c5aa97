"""No command deletes or overwrites what it did not write, or loses what it did."""

import errno
import json
import shutil

import pandas as pd
import pytest

from ptem_spark import InputError, open_run
from ptem_spark.files.location import Location
from ptem_spark.ml import PTEMModel
from ptem_spark.results.table_names import DIGEST
from tests.support import SMALL_FIT, command, contents, latest, released_store, status_of


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    "name, text",
    [
        ("checkpoints/posts.csv", "id"),
        ("LATEST", "v7"),
        ("STATUS.json", '{"status": "failed"}'),
        ("runs/monday/notes.txt", "mine"),
        ("jobs", "a file"),
        ("thesis.tex", "mine"),
    ],
)
def test_a_folder_that_is_not_a_store_is_refused_untouched(tmp_path, name, text):
    put(tmp_path, {name: text})
    for job in (["fit", "absent"], ["refit", "absent"]):
        status, _, errors = command(*job, "--output", tmp_path)
        assert (status, "is not a store" in errors) == (2, True)
    assert contents(tmp_path, but=None) == {tmp_path / name: text.encode()}


def test_a_new_volume_and_the_store_of_a_failed_job_are_accepted(tmp_path):
    put(tmp_path, {".gitkeep": "", "lost+found/inode": ""})
    for _ in range(2):
        assert "does not exist" in command("fit", "absent", "--output", tmp_path)[2]
        put(tmp_path, {"job.log": "the first attempt failed"})


def test_a_fit_leaves_the_users_files_in_a_store(ptem, forum, store, tmp_path):
    output = shutil.copytree(store, tmp_path / "store")
    old = f"runs/{latest(output).name}"
    names = ("checkpoints/model.bin", f"checkpoints/{'a' * 24}/weights.record", "scratch/notes")
    mine = dict.fromkeys((*names, f"{old}/notes.md", f"{old}/answers/checked.csv"), "mine")
    stale = {f"checkpoints/{'b' * 24}/index.json": '{"a.record": 1}'}
    put(output, mine | stale | {f"checkpoints/{'b' * 24}/a.record": ""})
    source = shutil.copytree(forum / "posts", output / "checkpoints" / "posts")
    assert ptem("fit", source, "--output", output, *SMALL_FIT, "--keep", 1)[0] == 0
    assert {name: (output / name).read_text() for name in mine} == mine
    assert len(list(source.iterdir())) == len(list((forum / "posts").iterdir()))
    assert sorted(Location.of(output / old).files()) == ["answers/checked.csv", "notes.md"]
    assert not (output / "checkpoints" / ("b" * 24)).exists()


def test_a_store_in_the_inputs_folder_is_not_read_as_input(ptem, site, tmp_path):
    pd.read_parquet(site / "posts.parquet").to_csv(tmp_path / "export.csv")
    released_store("0.2.0", tmp_path)
    assert "Posts: " in ptem("inspect", tmp_path)[1]


def test_overwriting_a_saved_model_deletes_nothing_else(spark, tmp_path):
    model, saved = PTEMModel.load(str(released_store("0.2.0", tmp_path))), tmp_path / "saved"
    for _ in range(2):
        model.write().overwrite().save(str(saved))
    for folder in (saved, tmp_path / "home"):
        put(folder, {"thesis.tex": "mine"})
        with pytest.raises(InputError, match="thesis.tex"):
            model.write().overwrite().save(str(folder))
        assert (folder / "thesis.tex").exists()


def test_a_failed_move_leaves_the_old_output(ptem, site, tmp_path, monkeypatch):
    route = ("route", released_store("0.2.0", tmp_path), site, "--output", tmp_path / "out")
    assert ptem(*route, "--top", 1)[0] == 0
    before = contents(tmp_path / "out")

    def fail(source, target):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(Location, "move_to", fail)
    assert ptem(*route, "--top", 2)[0] == 1
    assert contents(tmp_path / "out") == before


def described(spark, database):
    names = sorted(row.tableName for row in spark.sql(f"show tables in {database}").collect())
    return {name: spark.table(f"{database}.{name}").collect() for name in names}


@pytest.mark.parametrize(
    "database, table_format, name, rows",
    [
        ("own_runs", "parquet", "runs", 1),
        ("own_users", "parquet", "users", 0),
        pytest.param("ice.own", "iceberg", "users", 1, marks=pytest.mark.iceberg),
    ],
)
@pytest.mark.integration
def test_a_catalog_with_the_users_own_table_is_refused_before_any_write(
    ptem, spark, site, tmp_path, database, table_format, name, rows
):
    store = released_store("0.2.0", tmp_path)
    spark.sql(f"create database {database}")
    spark.sql(
        f"create table {database}.{name} using {table_format} partitioned by (run_id) "
        f"as select 'mine' as note, 'r1' as run_id from range({rows})"
    )
    before, flags = described(spark, database), ("--publish-format", table_format)
    for job in (["publish", store], ["refit", site, "--output", store]):
        status, _, errors = ptem(*job, "--publish-to", database, *flags)
        assert (status, f"did not make: {name}." in errors) == (2, True)
    assert described(spark, database) == before
    assert len(list((store / "runs").iterdir())) == 1


@pytest.mark.integration
def test_the_unmarked_tables_of_0_2_0_are_taken_over(ptem, spark, tmp_path):
    store, earlier = released_store("0.2.0", tmp_path), "'20260101T000000.000Z-abcdef' as run_id"
    spark.sql("create database earlier")
    for name, columns in {
        "runs": "now() as created_at, 'ptem' as model, 4 as topics, true as converged",
        "users": "'7' as user_id",
    }.items():
        spark.sql(
            f"create table earlier.{name} using parquet partitioned by (run_id) "
            f"as select {columns}, {earlier}"
        )
    assert ptem("publish", store, "--publish-to", "earlier")[0] == 0
    tables = described(spark, "earlier")
    assert (len(tables["runs"]), len(tables["users"])) == (
        2,
        len(open_run(store).table("users")) + 1,
    )
    assert set(tables) - {"runs", "current_run"} == set(open_run(store).table_names) - {
        "routing_posts",
        "routing_terms",
        *DIGEST,
    }
    spark.sql("drop table earlier.topics")
    spark.sql(
        "create table earlier.topics (mine int, run_id string) using parquet partitioned by (run_id)"
    )
    assert ptem("publish", store, "--publish-to", "earlier")[0] == 2


@pytest.mark.integration
def test_a_catalog_failure_after_the_fit_names_the_new_run(ptem, spark, site, tmp_path):
    store = released_store("0.2.0", tmp_path)
    old = latest(store).name
    spark.sql(f"create database blocked location '{tmp_path / 'blocked'}'")
    # Spark refuses to make a table where there are files already.
    put(tmp_path, {"blocked/answers/in-the-way": "mine"})
    status, _, errors = ptem("refit", site, "--output", store, "--publish-to", "blocked")
    new, recorded = latest(store).name, status_of(store)
    assert (status, recorded["status"], recorded["run_id"]) == (4, "catalog failed", new)
    assert (new != old, new in errors, "ptem publish" in recorded["cause"]) == (True, True, True)
    assert json.loads((latest(store) / "manifest.json").read_text())["published"]
