"""Jobs on real YARN, with their input, store and scratch on HDFS, and no libhdfs."""

import json
import shutil
import subprocess
import sys

import pytest

from ptem_spark import open_run
from ptem_spark.files import access
from ptem_spark.files.location import Location
from ptem_spark.files.parquet import read_table
from tests import nights, yarn
from tests.support import ROOT, environment, sizes, submit

pytestmark = [
    pytest.mark.integration,
    pytest.mark.skipif(not yarn.IS_INSTALLED, reason="no Hadoop: run ./submit.sh extras"),
]
SMALL = ("--num-executors", "2", "--executor-cores", "1")


@pytest.fixture(scope="module")
def cluster(local_nights, tmp_path_factory):
    with yarn.yarn_and_hdfs(folder := tmp_path_factory.mktemp("yarn")) as running:
        for name in ("first", "second", "new.csv"):
            source = Location.of(local_nights / name)
            for file in [source / own for own in source.files()] or [source]:
                place = file.uri.removeprefix(str(local_nights))
                Location.of(f"{running.hdfs}/in{place}").write(file.read())
        yield running
    shutil.rmtree(folder)


def on_yarn(cluster, mode, *arguments):
    profile = ("--properties-file", ROOT / "conf" / "yarn.conf", "--deploy-mode", mode)
    return submit(*arguments, *profile, *SMALL, **cluster.variables)


def status_in(store):
    return json.loads((store / "STATUS.json").read())["status"]


MIXED = ("cluster", "cluster", "client", "cluster")


@pytest.mark.parametrize("modes", sizes(MIXED, ("client", "client", "cluster", "client")))
def test_nights_on_yarn_give_the_tables_of_local(cluster, local_nights, modes):
    outputs = Location.of(f"{cluster.hdfs}/{modes[0]}")
    # Each spelling means HDFS to Spark.
    steps = nights.commands("hdfs:/in", f"/{modes[0]}", local_nights)
    for mode, (name, arguments) in zip(modes, steps.items(), strict=True):
        done = on_yarn(cluster, mode, *arguments)
        assert done.returncode == 0, (done.stdout + done.stderr)[-3000:]
        assert status_in(outputs / "store") == ("unchanged" if name == "unchanged" else "published")
    here, there = open_run(local_nights / "store"), open_run((outputs / "store").uri)
    assert (there.record.engine, nights.differing_tables(here, there)) == ("resident", [])
    routed = (read_table(place / "routed") for place in (Location.of(local_nights), outputs))
    assert nights.in_order(next(routed)) == nights.in_order(next(routed))
    assert [own.name for own in (outputs / "store").children()] == ["LATEST", "STATUS.json", "runs"]
    assert cluster.attempts()[-4:] == [1] * 4
    assert there.id in submit("show", f"/{modes[0]}/store", **cluster.variables).stdout


def test_a_job_that_would_fail_again_is_not_repeated(cluster):
    done = on_yarn(cluster, "cluster", "fit", "/in/absent", "--output", "/failing")
    assert (done.returncode, cluster.attempts()[-1]) == (1, 1)
    assert "status 2: The input hdfs:" in done.stdout + done.stderr
    assert status_in(Location.of(f"{cluster.hdfs}/failing")) == "failed"


def test_files_on_hdfs_behave_as_on_a_disk(cluster, tmp_path):
    def history(root):
        file, seen = root / "a b" / "[c]%20", []
        file.delete()
        for content in (b"old", bytes(range(256)) * 20_000):
            file.write(content)
            seen.append(file.read() == content)
        file.copy_to(root / "copy")
        file.move_to(root / "new" / "folder" / "moved")
        for folder in (root / "a b", root / "new", root / "absent"):
            folder.delete_if_empty()
        with pytest.raises(FileNotFoundError):
            file.read()
        return seen, root.files(hidden=True), [own.name for own in root.children()], root.size()

    assert history(Location.of(f"{cluster.hdfs}/files")) == history(Location.of(tmp_path))


def test_a_relative_path_is_in_the_users_home_on_hdfs(cluster):
    before = access._state
    try:
        access.use({"fs.defaultFS": cluster.hdfs})
        assert Location.of("x/../out").uri.startswith(f"{cluster.hdfs}/user/")
    finally:
        access._state = before


SAVING = """
import sys
from pyspark.sql import SparkSession
from ptem_spark.ml import PTEMModel

spark = SparkSession.builder.master("local[1]").config("spark.driver.host", "127.0.0.1").getOrCreate()
PTEMModel.load(sys.argv[1]).setTopicCol("subject").save("saved")
print(PTEMModel.load("saved").getTopicCol(), spark.read.json("saved/metadata").count())
"""


def test_a_saved_model_is_whole_where_spark_looks(cluster, local_nights, tmp_path):
    script = [sys.executable, "-c", SAVING, (local_nights / "store").as_uri()]
    done = subprocess.run(
        script, env=environment(**cluster.variables), cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout.split(), list(tmp_path.iterdir())) == (["subject", "1"], []), done.stderr
