"""Machines as users have them: another Java, another Spark, another time zone."""

import os
import subprocess
import sys
import tempfile
import tomllib

import pandas as pd
import pytest
from packaging.requirements import Requirement

from tests.support import ROOT, environment, released_store, submit


def inspected(tmp_path, *flags, **variables):
    """One answer, dated in an hour that New York's clocks skip."""
    row = {"id": 2, "post_type_id": 2, "parent_id": 1, "owner_user_id": 7, "score": 1, "body": "a"}
    pd.DataFrame([row | {"creation_date": pd.Timestamp("2020-03-08T02:30")}]).to_orc(
        source := tmp_path / "posts.orc"
    )
    job = [sys.executable, "-m", "ptem_spark", "inspect", source, *flags]
    done = subprocess.run(job, env=environment(**variables), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.integration
def test_another_spark_home_and_time_zone_change_nothing(tmp_path):
    home = tmp_path / "spark-3.3.0"
    for name, text in {
        "bin/spark-submit": "#!/bin/sh\nexit 1",
        "jars/spark-core_2.12-3.3.0.jar": "",
        "conf/spark-defaults.conf": "spark.ptem.test.owner 8",
    }.items():
        (home / name).parent.mkdir(parents=True)
        (home / name).write_text(text)
        (home / name).chmod(0o755)
    # The site's own settings must still apply, and so must one that travels as a secret.
    flags = ["--conf", "spark.other.test=1", "--min-answers", "1"]
    flags += ["--column", "score=${spark.ptem.test.owner} + ${spark.other.test}"]
    out = inspected(
        tmp_path, *flags, SPARK_HOME=str(home), PYSPARK_PYTHON="/absent", TZ="America/New_York"
    )
    assert ("Dated from 2020-03-08 02:30:00" in out, "9 votes" in out) == (True, True)


@pytest.mark.integration
def test_arrow_works_whatever_options_the_user_gives_java(site, tmp_path):
    job = ("score", released_store("0.2.0", tmp_path), site, "--output", tmp_path / "out")
    options = ("--driver-java-options", "-XX:TieredStopAtLevel=1 -Xss4m")
    done = submit(*job, *options)
    assert done.returncode == 0, done.stderr
    assert pd.read_parquet(tmp_path / "out").known_user.sum() > 200


def test_a_small_job_has_as_much_room_for_compiled_code_as_any_other(spark):
    pools = spark._jvm.java.lang.management.ManagementFactory.getMemoryPoolMXBeans()
    for_code = [pool.getUsage().getMax() for pool in pools if "Code" in pool.getName()]
    assert sum(for_code) >= 240 * 2**20


def test_a_zones_name_is_read_alike_on_every_machine():
    script = (
        "import pyarrow as pa; from ptem_spark.sources.spellings import respell_times\n"
        "print(respell_times(pa.array(['Jan 5, 2020 10:00 EST', 'Jul 5, 2020 10:00 GMT']), None))"
    )
    outputs = {
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"TZ": zone})
        for zone in ("UTC", "America/New_York")
    }
    assert len(outputs) == 1


def test_the_nltk_that_cannot_be_imported_offline_is_excluded():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (nltk,) = (needed for needed in map(Requirement, listed) if needed.name == "nltk")
    assert list(nltk.specifier.filter(["3.9", "3.9.1"])) == ["3.9.1"]


WORKERS_SOCKETS = """
import os, psutil
from ptem_spark.settings import Execution
from ptem_spark.spark.session import spark_session

def sockets(_):
    return [(own.family.name, own.laddr) for own in psutil.Process().net_connections("all")]

with spark_session(Execution(master="local[1]"), input_bytes=0) as spark:
    [(family, path)] = set(spark.sparkContext.parallelize([0], 1).flatMap(sockets).collect())
    print(family, oct(os.stat(os.path.dirname(path)).st_mode & 0o777))
"""


@pytest.mark.integration
@pytest.mark.parametrize("is_long", [False, True])
def test_workers_use_private_unix_sockets_whatever_the_temporary_folder(tmp_path, is_long):
    (deep := tmp_path / ("t" * 110)).mkdir()
    variables = environment(TMPDIR=str(deep) if is_long else "/var/tmp")
    job = [sys.executable, "-c", WORKERS_SOCKETS]
    done = subprocess.run(job, env=variables, capture_output=True, text=True, umask=0)
    assert done.stdout.split() == ["AF_UNIX", "0o700"], done.stderr


FOLDERS_MADE = """
import os, sys
from ptem_spark.settings import Execution
from ptem_spark.spark.session import spark_session

with spark_session(Execution(master="local[1]", conf=sys.argv[1:]), input_bytes=0):
    print(sum(name.startswith("ptem-") for name in os.listdir(os.environ["TMPDIR"])))
"""


@pytest.mark.integration
@pytest.mark.parametrize(
    ("setting", "folders"), [("enabled=true", 1), ("enabled=false", 0), ("dir={}", 0)]
)
def test_a_socket_folder_is_made_only_when_spark_will_use_it(setting, folders):
    # pytest's own folders have paths that are too long for a socket.
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        given = f"spark.python.unix.domain.socket.{setting.format(short)}"
        job = [sys.executable, "-c", FOLDERS_MADE, given]
        done = subprocess.run(job, env=environment(TMPDIR=short), capture_output=True, text=True)
    assert done.stdout.split() == [str(folders)], done.stderr
