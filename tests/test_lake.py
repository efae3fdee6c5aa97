"""Real Iceberg, Delta and S3."""

import json
import os
import subprocess
from types import SimpleNamespace

import pandas as pd
import pytest

from ptem_spark import open_run
from ptem_spark.cli.main import run
from ptem_spark.files.location import Location
from ptem_spark.results.run import Run
from ptem_spark.results.table_names import DIGEST
from ptem_spark.spark.settings import DELTA
from tests import lake
from tests.cluster import SPARK_HOME
from tests.community import community
from tests.support import THREAD_FIT, dump_xml, environment, sizes, submit, tables_of

pytestmark = pytest.mark.integration


def assert_same_run(found, expected):
    assert found.table_names == sorted(expected)
    assert [name for name in expected if not found.table(name).equals(expected[name])] == []


@pytest.fixture(scope="module", params=sizes("made-up", "beer-2016"))
def dump(request, spark, tmp_path_factory):
    """One site as XML, as a DataFrame, and the tables that its XML gives."""
    folder, flags = tmp_path_factory.mktemp("dump"), THREAD_FIT
    if request.param == "made-up":
        posts = community(80)[0].replace("\x1b", "", regex=True)
        rows = [
            {key: value for key, value in row.items() if pd.notna(value)}
            for row in posts.to_dict("records")
        ]
        (xml := folder / "Posts.xml").write_text(dump_xml(rows))
    else:
        xml, flags = (
            request.getfixturevalue("data") / request.param / "Posts.xml",
            ("--topics", "10"),
        )
    posts = pd.read_xml(xml, parser="etree")
    time = next(name for name in posts if name.lower().replace("_", "") == "creationdate")
    posts.assign(**{time: pd.to_datetime(posts[time])}).to_parquet(
        folder / "posts.parquet", coerce_timestamps="us"
    )
    posts.to_csv(folder / "posts.csv")
    assert run(["fit", str(xml), "--output", str(folder / "store"), *flags]) == 0
    frame = spark.read.parquet(str(folder / "posts.parquet"))
    return SimpleNamespace(
        folder=folder, xml=xml, frame=frame, flags=flags, tables=tables_of(folder / "store")
    )


@pytest.fixture
def fit(ptem, dump, tmp_path):
    def same_as_xml(source, *flags, output=tmp_path / "store"):
        status, _, errors = ptem("fit", source, "--output", output, *dump.flags, *flags)
        assert status == 0, errors
        assert_same_run(fitted := open_run(output), dump.tables)
        return fitted.manifest["input"]["tables"]["posts"]

    return same_as_xml


@pytest.fixture
def unchanged(ptem, dump):
    """A cheaper check than a fit: a refit finds that the input has the very same rows."""

    def check(source):
        status, out, errors = ptem("refit", source, "--output", dump.folder / "store")
        assert (status, "unchanged" in out) == (0, True), errors

    return check


def test_files_and_catalog_tables(spark, dump, fit, unchanged, tmp_path):
    fit(dump.folder / "posts.csv")
    dump.frame.write.orc(str(tmp_path / "orc"))
    dump.frame.write.json(str(tmp_path / "json"))
    dump.frame.write.mode("overwrite").saveAsTable("default.plain_posts")
    for source in (
        dump.folder / "posts.parquet",
        tmp_path / "orc",
        tmp_path / "json",
        "default.plain_posts",
    ):
        unchanged(source)


@pytest.mark.iceberg
def test_iceberg_at_its_newest_snapshot(spark, dump, fit, unchanged):
    dump.frame.limit(9).writeTo("ice.forum.posts").createOrReplace()
    dump.frame.writeTo("ice.forum.posts").createOrReplace()
    newest = spark.table("ice.forum.posts.history").orderBy("made_current_at").tail(1)[0]
    assert fit("ice.forum.posts")["snapshot_id"] == newest.snapshot_id
    unchanged(spark.conf.get("spark.sql.catalog.ice.warehouse") + "/forum/posts")


@pytest.mark.lake
def test_delta_at_its_newest_version(dump, fit, tmp_path):
    for frame in (dump.frame.limit(9), dump.frame):
        frame.write.format("delta").mode("overwrite").save(str(tmp_path / "delta"))
    assert fit(tmp_path / "delta")["version"] == 1


@pytest.mark.lake
def test_input_store_and_output_on_s3(ptem, spark, dump, fit, unchanged, tmp_path):
    root = f"s3a://{lake.BUCKET}/{tmp_path.name}"
    dump.frame.write.parquet(f"{root}/posts")
    (Location.of(root) / "dump" / "Posts.xml").write(dump.xml.read_bytes())
    fit(f"{root}/posts/*.parquet", output=f"{root}/store")
    unchanged(f"{root}/dump".replace("s3a:", "s3:"))
    for _ in range(2):
        assert (
            ptem(
                "route", f"{root}/store", f"{root}/dump", "--output", f"{root}/routed", "--top", 1
            )[0]
            == 0
        )
    routed = spark.read.parquet(f"{root}/routed")
    assert routed.count() == routed.select("question_id").distinct().count() > 50
    store = Location.of(root) / "store"
    assert {name.partition("/")[0] for name in store.files()} == {"LATEST", "STATUS.json", "runs"}
    assert lake.SECRET not in json.dumps(open_run(store.uri).manifest)


@pytest.mark.parametrize(
    "table_format, database",
    [
        ("parquet", "plain"),
        pytest.param("iceberg", "ice.results", marks=pytest.mark.iceberg),
        pytest.param("delta", "deltas", marks=pytest.mark.lake),
    ],
)
def test_publishing_again_adds_no_rows_and_keeps_other_runs(
    ptem, spark, site_stores, monkeypatch, table_format, database
):
    # A public and a private table show it all, and Delta takes seconds for each.
    monkeypatch.setattr(Run, "table_names", ["routing_posts", "topics"])
    stores = [site_stores(model) for model in ("ptem", "cat", "ptem")]
    for store in stores:
        status, _, errors = ptem(
            "publish", store, "--publish-to", database, "--publish-format", table_format
        )
        assert status == 0, errors
    counts = spark.sql(
        f"select run_id, count(*), count(threads) from {database}.topics group by 1"
    ).collect()
    assert {row[0]: row[1:] for row in counts} == {
        open_run(stores[0]).id: (4, 0),
        open_run(stores[1]).id: (4, 4),
    }
    assert spark.table(f"{database}.runs").count() == 2
    assert {row.tableName for row in spark.sql(f"show tables in {database}").collect()} == {
        "current_run",
        "runs",
        "topics",
    }


def test_a_catalog_gets_no_table_that_holds_the_inputs_own_text(ptem, spark, tmp_path):
    (source := tmp_path / "posts.csv").write_text(community(80)[0].to_csv(index=False) + "oops,1\n")
    flags = ("--allow-bad-rows", "--since", "2020-01-10", "--publish-to", "public", *THREAD_FIT)
    assert ptem("fit", source, "--output", tmp_path / "store", *flags)[0] == 0
    published = {row.tableName for row in spark.sql("show tables in public").collect()}
    private = {"bad_rows", "routing_posts", "routing_terms", "unmodelled_answers", *DIGEST}
    assert set(open_run(tmp_path / "store").table_names) ^ published == private | {
        "runs",
        "current_run",
    }


@pytest.mark.lake
@pytest.mark.slow
def test_a_job_of_its_own_with_sparks_s3_settings_delta_and_a_metastore(
    spark, site, site_stores, tmp_path, monkeypatch
):
    root = f"s3a://{lake.BUCKET}/{tmp_path.name}"
    spark.read.parquet(str(site / "posts.parquet")).write.format("delta").save(f"{root}/posts")
    given = {
        "endpoint": os.environ["AWS_ENDPOINT_URL"],
        "access.key": "dummy",
        "secret.key": lake.SECRET,
    }
    options = [f"--conf=spark.hadoop.fs.s3a.{key}={value}" for key, value in given.items()]
    options += [
        "--jars",
        ",".join(map(str, lake.JARS)),
        "--users",
        site / "users.parquet",
        *THREAD_FIT,
    ]
    expected = tables_of(site_stores("ptem"))
    with monkeypatch.context() as apart:
        apart.chdir(tmp_path)
        for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            apart.delenv(name)
        for _ in range(2):
            done = submit(
                "refit",
                f"{root}/posts",
                "--output",
                f"{root}/store",
                "--publish-to",
                "results",
                *options,
            )
            assert done.returncode == 0, done.stderr
    assert "unchanged" in done.stdout
    assert_same_run(open_run(f"{root}/store"), expected)
    assert len(pd.read_parquet(tmp_path / "spark-warehouse" / "results.db" / "answers")) == len(
        expected["answers"]
    )


@pytest.mark.lake
@pytest.mark.slow
def test_a_delta_table_is_read_by_its_name_with_no_setting(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jars = "--jars", ",".join(map(str, lake.JARS))
    settings = DELTA | {"spark.sql.catalogImplementation": "hive", "spark.ui.enabled": "false"}
    create = f"create table posts using delta as select * from parquet.`{site}/posts.parquet`"
    options = [f"--conf={name}={value}" for name, value in settings.items()]
    command = [SPARK_HOME / "bin" / "spark-sql", *jars, *options, "-e", create]
    subprocess.run(
        command, env=environment(SPARK_HOME=str(SPARK_HOME)), check=True, capture_output=True
    )
    done = submit("inspect", "default.posts", *jars)
    assert (done.returncode, "(table, version 0)" in done.stdout) == (0, True), done.stderr


def test_an_iceberg_folder_that_needs_its_catalog_says_so(ptem, tmp_path):
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata" / "00001-9f3c.metadata.json").write_text("{}")
    status, _, errors = ptem("inspect", tmp_path)
    assert (status, "belongs to a catalog" in errors) == (2, True)
