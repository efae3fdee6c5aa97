"""The command and the API on a real Spark Connect server."""

import os
import subprocess
import sys

import pandas as pd
import pytest

from ptem_spark import open_run
from ptem_spark.files.location import Location
from ptem_spark.files.parquet import read_table
from tests import nights
from tests.cluster import HOST, connect_server, free_port
from tests.support import ROOT, THREAD_FIT, environment, status_of, submit

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with connect_server(tmp_path_factory.mktemp("connect")) as url:
        yield url


def remotely(server, *arguments):
    """With no Java to be found, so that nothing can run here by mistake."""
    done = submit(*arguments, "--remote", server, JAVA_HOME="/absent")
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def assert_same_rows(first, second):
    here, there = (nights.in_order(read_table(Location.of(own))) for own in (first, second))
    assert here and here == there


def test_nights_on_connect_give_the_tables_of_local(ptem, server, local_nights, tmp_path):
    for name, arguments in nights.commands(local_nights, tmp_path, local_nights).items():
        done = remotely(server, *arguments, *["--engine", "resident"] * (name == "changed"))
        assert [line for line in done.stderr.splitlines() if line[2:3] + line[5:6] != "::"] == []
        status = status_of(tmp_path / "store")["status"]
        assert status == ("unchanged" if name == "unchanged" else "published")
    here, there = (open_run(place / "store") for place in (local_nights, tmp_path))
    assert (there.record.engine, nights.differing_tables(here, there)) == ("resident", [])
    assert_same_rows(local_nights / "routed", tmp_path / "routed")

    posts = pd.read_parquet(local_nights / "second" / "posts.parquet")
    posts.assign(id=posts.id + 10_000).to_parquet(new := tmp_path / "new.parquet")
    assert ptem("score", local_nights / "store", new, "--output", tmp_path / "here")[0] == 0
    remotely(server, "score", tmp_path / "store", new, "--output", tmp_path / "there")
    assert_same_rows(tmp_path / "here", tmp_path / "there")


@pytest.mark.slow
def test_staged_on_connect_gives_the_tables_of_local(server, site, site_stores, tmp_path):
    remotely(server, "fit", site, "--output", tmp_path, *THREAD_FIT, "--engine", "staged")
    assert nights.differing_tables(open_run(site_stores("ptem")), open_run(tmp_path)) == []


@pytest.mark.slow
def test_a_server_without_the_package_is_sent_it(site, site_stores, tmp_path):
    with connect_server(tmp_path, os.path.realpath(sys.executable)) as bare:
        remotely(bare, "fit", site, "--output", tmp_path / "store", *THREAD_FIT)
    assert (
        nights.differing_tables(open_run(site_stores("ptem")), open_run(tmp_path / "store")) == []
    )


@pytest.mark.parametrize(
    "flags, cause",
    [
        (("--column", "score=absent + 1"), "absent"),
        (("--where", "nothing = 1"), "--where"),
        (("--conf", "spark.executor.cores=3"), "the server's to set"),
        (("--format", "orc"), "is not orc"),
    ],
)
@pytest.mark.slow
def test_bad_input_has_the_same_errors(server, site, tmp_path, flags, cause):
    done = submit("fit", site, "--output", tmp_path, *flags, SPARK_REMOTE=server)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


def test_a_server_that_does_not_answer_is_named_soon(site, tmp_path):
    done = submit("inspect", site, "--remote", f"sc://{HOST}:{free_port()}", "--timeout", 1)
    assert (done.returncode, "does not answer" in done.stderr) == (2, True), done.stderr


API = """
import sys
from pyspark.ml import Pipeline, PipelineModel
from pyspark.sql import SparkSession
from ptem_spark.ml import PTEM

url, site, folder = sys.argv[1:]
spark = SparkSession.builder.remote(url).getOrCreate()
posts, users = (spark.read.parquet(f"{site}/{name}.parquet") for name in ("posts", "users"))
estimator = PTEM(topics=4, shards=3, maxDf=1, alpha=0.5, store=f"{folder}/store", topicCol="subject")
Pipeline(stages=[estimator]).save(f"{folder}/pipeline")
model = Pipeline.load(f"{folder}/pipeline").getStages()[0].fitTables(posts, users=users)
PipelineModel([model]).save(f"{folder}/model")
rows = PipelineModel.load(f"{folder}/model").transform(posts)
rows.select("id", "subject").write.parquet(f"{folder}/topics")
print(model.route(posts.where("id = 1"), top=2).count(), model.table("topics").count())
"""


def test_the_api_on_connect(server, site, site_stores, tmp_path):
    script, variables = (
        [sys.executable, "-c", API, server, site, tmp_path],
        {"JAVA_HOME": "/absent"},
    )
    done = subprocess.run(
        script, env=environment(**variables), cwd=ROOT, capture_output=True, text=True
    )
    assert done.stdout.split() == ["2", "4"], done.stderr[-3000:]
    run = open_run(tmp_path / "store")
    assert nights.differing_tables(open_run(site_stores("ptem")), run) == []
    topics, own = pd.read_parquet(tmp_path / "topics").set_index("id"), run.table("answers")
    assert topics.subject[own["answer_id"].to_pylist()].tolist() == own["topic"].to_pylist()
