"""What a path means, and which client reaches it with which settings. Nothing here opens one."""

import os
import pickle
from pathlib import Path

import pytest

from ptem_spark.files import access
from ptem_spark.files.location import Location


@pytest.fixture
def settings(monkeypatch):
    monkeypatch.setattr(access, "_state", access._State())
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    return access.use


@pytest.mark.parametrize(
    "name, meaning",
    [
        ("/a//b/../c/", "hdfs://name:8020/a/c"),
        ("hdfs:/x", "hdfs://name:8020/x"),
        ("hdfs:///x/", "hdfs://name:8020/x"),
        ("hdfs://other/x", "hdfs://other/x"),
        ("dbfs:/x", "dbfs:///x"),
        ("file:/a%20b", "/a b"),
        (Path("/a"), "/a"),
    ],
)
def test_a_path_means_what_it_does_to_spark(settings, name, meaning):
    settings({"fs.defaultFS": "hdfs://name:8020/"})
    assert (found := Location.of(name)).uri == meaning
    assert Location.of(found.qualified) == found


def test_the_sites_files_give_the_default_without_a_jvm(settings, tmp_path, monkeypatch):
    entry = "<property><name>fs.defaultFS</name><value> hdfs://a </value></property>"
    (tmp_path / "core-site.xml").write_text(f"<configuration>{entry}</configuration>")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    assert Location.of("/x").uri == "hdfs://a/x"
    (tmp_path / "spark-defaults.conf").write_text("spark.hadoop.fs.defaultFS file:///")
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    assert Location.of("/x").is_local


def test_a_buckets_own_settings_win_over_sparks_and_those_over_the_environment(
    settings, monkeypatch
):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.setenv(name, "mine")
    own = {"endpoint": "127.0.0.1:9", "connection.ssl.enabled": "false", "endpoint.region": "here"}
    own |= {f"bucket.b.{name}": "b's" for name in ("access.key", "secret.key", "endpoint.region")}
    own["bucket.c.assumed.role.arn"] = "role"
    settings({f"fs.s3a.{name}": value for name, value in own.items()})
    shared = {"endpoint_override": "http://127.0.0.1:9"}
    keys = dict.fromkeys(("access_key", "secret_key", "session_token"), "mine")
    assert access.way_to("s3a://a") == ("s3", shared | keys | {"region": "here"})
    keys = dict.fromkeys(("access_key", "secret_key", "region"), "b's")
    assert access.way_to("s3://b") == ("s3", shared | keys)
    assert access.way_to("s3a://c")[0] == "hadoop"


def test_a_task_gets_the_keys_of_what_the_driver_has_opened_and_no_others(settings):
    own = {"endpoint": "http://127.0.0.1:9", "access.key": "dummy", "secret.key": "first"}
    own |= {"bucket.other.access.key": "dummy", "bucket.other.secret.key": "second"}
    settings({f"fs.s3a.{name}": value for name, value in own.items()})
    (place := Location.of("s3a://lake/x")).resolve()
    sent, ways = pickle.dumps(place), access.ways()
    assert (b"first" in sent, b"second" in sent) == (True, False)
    settings({})
    assert (pickle.loads(sent), access.ways()) == (place, ways)
