"""submit.sh's set-up checks, and the commands that it builds."""

import os
import shlex
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import javaproperties
import pytest

from ptem_spark.cli.submit import command_for
from ptem_spark.files.site import read_properties
from ptem_spark.spark.packing import packed_environment
from tests.support import ROOT, submit

FIT = ("fit", "posts", "--output", "store", "--dry-run")


def dry_run(*options, **variables):
    done = submit(*FIT, *options, **variables)
    assert done.returncode == 0, done.stderr
    return shlex.split(done.stdout)


def after(command, option):
    return command[command.index(option) + 1]


def test_a_local_master_runs_ptem_directly():
    command = dry_run("--master", "local[3]", "--driver-memory", "2g", "--topics", "5")
    assert command[2:4] == ["-m", "ptem_spark"]
    assert {"--master=local[3]", "--conf=spark.driver.memory=2g", "--topics"} <= set(command)


@pytest.mark.parametrize("mode", ["client", "cluster"])
@pytest.mark.parametrize("profile", ["yarn", "kubernetes"])
def test_yarn_and_kubernetes_get_the_environment_and_sparks_options(profile, mode):
    options = ["--properties-file", ROOT / "conf" / f"{profile}.conf", "--deploy-mode", mode]
    if profile == "kubernetes":
        options += [
            "--master",
            "k8s://https://127.0.0.1:6443",
            "--conf",
            "spark.kubernetes.file.upload.path=s3a://b/u",
        ]
    options += [
        "--num-executors",
        "3",
        "--archives",
        "mine.zip",
        "--config",
        ROOT / "conf" / "paper.toml",
    ]
    command = dry_run(
        *options, "--conf", "spark.hadoop.fs.s3a.secret.key=hunter2", SPARK_HOME="/opt/spark"
    )
    assert command[0] == "/opt/spark/bin/spark-submit"
    assert (after(command, "--deploy-mode"), after(command, "--num-executors")) == (mode, "3")
    assert after(command, "--archives").startswith("mine.zip,")
    assert after(command, "--archives").endswith(".tar.gz#ptem_environment")
    assert ("spark.pyspark.driver.python=./ptem_environment/python" in command) == (
        mode == "cluster"
    )
    assert (after(command, "--config") == "paper.toml") == (mode == "cluster")
    assert after(command, str(ROOT / "jobs" / "fit.py")) == "posts"
    assert "hunter2" not in " ".join(command)


def test_a_profiles_secrets_stay_off_the_command_line(tmp_path, monkeypatch):
    (tmp_path / "spark-defaults.conf").write_text("spark.master yarn\n")
    (tmp_path / "mine.conf").write_text("spark.authenticate.secret hunter2\n")
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    monkeypatch.setattr(
        "ptem_spark.cli.submit.packed_environment", lambda build: tmp_path / "p.tar.gz"
    )
    command, _ = command_for([*FIT[:-1], "--properties-file", str(tmp_path / "mine.conf")])
    private = Path(after(command, "--properties-file"))
    assert "hunter2" not in " ".join(command)
    assert private.read_text().split() == [
        "spark.master",
        "yarn",
        "spark.authenticate.secret=hunter2",
    ]
    assert private.parent.stat().st_mode & 0o077 == 0


SITE = r"""
spark.master : yarn
spark.yarn.dist.archives  hdfs:///site/a.zip#a,\
    hdfs:///site/b.zip#b
spark.yarn.dist.files hdfs:///site/c.txt
spark.driver.extraJavaOptions -Dpath=C\:\\x \
    -Dsign=\u00e9
"""


def test_a_sites_settings_are_kept_and_the_jobs_files_are_shipped(tmp_path):
    (tmp_path / "spark-defaults.conf").write_text(SITE)
    (tmp_path / "job.toml").write_text(f'seed-topics = "{tmp_path}/seeds.txt"')
    for name in ("dull words.txt", "seeds.txt"):
        (tmp_path / name).write_text("")
    flags = [
        "--stop-words",
        f"@{tmp_path}/dull words.txt",
        "--stop-words=ale",
        "--py-files",
        "x.py",
    ]
    client = dry_run(*flags, SPARK_CONF_DIR=str(tmp_path))
    assert after(client, "--archives").startswith("hdfs:///site/a.zip#a,hdfs:///site/b.zip#b,")
    assert after(client, "--driver-java-options").startswith("-Dpath=C:\\x -Dsign=é ")
    assert client.index("--py-files") < client.index(str(ROOT / "jobs" / "fit.py"))

    flags += ["--deploy-mode", "cluster", "--config", tmp_path / "job.toml"]
    cluster = dry_run(*flags, SPARK_CONF_DIR=str(tmp_path))
    shipped = [name.rpartition("/")[2] for name in after(cluster, "--files").split(",")]
    assert shipped == ["c.txt", "seeds.txt", "dull%20words.txt", "job.toml"]
    given = {"--stop-words=@dull words.txt", "--stop-words=ale", "--seed-topics=seeds.txt"}
    assert given <= set(cluster)


def test_a_driver_in_the_cluster_gets_s3_keys_only_if_the_job_names_s3():
    def shown(source):
        flags = ("--master", "yarn", "--deploy-mode", "cluster")
        keys = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "hunter2"}
        return submit("fit", source, *FIT[2:], *flags, **keys).stdout

    assert ("secret.key" in shown("s3a://b/p"), "secret.key" in shown("/p")) == (True, False)
    assert "hunter2" not in shown("s3a://b/p")


@pytest.mark.parametrize("profile", ["yarn", "kubernetes"])
def test_a_profiles_containers_fit_a_stock_cluster(profile):
    settings = read_properties(ROOT / "conf" / f"{profile}.conf")
    for role in ("driver", "executor"):
        sizes = (settings[f"spark.{role}.{name}"] for name in ("memory", "memoryOverhead"))
        assert sum(int(size.removesuffix("g")) for size in sizes) <= 8


def test_the_sites_own_master_is_used(tmp_path):
    (tmp_path / "spark-defaults.conf").write_text("# site\nspark.master  yarn\n")
    assert dry_run(SPARK_CONF_DIR=str(tmp_path))[0].endswith("spark-submit")


def test_standalone_cluster_mode_is_refused():
    done = submit(*FIT, "--master", "spark://127.0.0.1:7077", "--deploy-mode", "cluster")
    assert (done.returncode, "no cluster mode" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "program, script, advice",
    [
        ("java", "echo 'openjdk version \"21.0.2\" 2024' >&2", "25"),
        ("java", "echo 'java version \"1.8.0_292\"' >&2", "25"),
        ("java", "exit 127", "25"),
        ("python3", "exit 1", "3.14"),
    ],
)
def test_a_missing_or_old_tool_gets_one_line_with_the_install_command(
    tmp_path, program, script, advice
):
    (tmp_path / program).write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / program).chmod(0o755)
    path = f"{tmp_path}:{os.environ['PATH']}"
    done = submit(
        "demo",
        PATH=path,
        JAVA_HOME="",
        SPARK_HOME="",
        PTEM_PYTHON="python3",
        PTEM_VENV=str(tmp_path / "venv"),
    )
    (line,) = done.stderr.splitlines()
    assert (done.returncode, advice in line, " install " in line) == (2, True, True)


@pytest.mark.integration
def test_the_packed_environment_has_no_pyspark_and_compiles_once_with_no_home(tmp_path):
    with tarfile.open(packed_environment()) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    packages = tmp_path / "unpacked" / "packages"
    assert not list(packages.glob("pyspark*"))
    before = set((packages / "ptem_spark").rglob("*"))
    script = (
        "import numpy as np; from ptem_spark.kernels import tally; "
        "tally._add(np.zeros(1), np.zeros(1, int), np.zeros(1)); "
        "print(tally.__file__, len(tally._add.stats.cache_misses))"
    )
    (tmp_path / "tmp").mkdir()
    variables = {"PATH": os.defpath, "HOME": "/dev/null", "TMPDIR": str(tmp_path / "tmp")}
    command = [tmp_path / "unpacked" / "python", "-B", "-c", script]
    workers = [
        subprocess.Popen(command, env=variables, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        for _ in range(2)
    ]
    reports = [worker.communicate()[0].split() for worker in workers]
    assert all(file.startswith(str(packages)) for file, _ in reports)
    assert sorted(compiled for _, compiled in reports) == ["0", "1"]
    assert set((packages / "ptem_spark").rglob("*")) == before
    shutil.rmtree(tmp_path / "unpacked")


SECRETS = {
    "spark.hadoop.fs.azure.sas.lake.account.blob.core.windows.net": "sv=2024&sig=hunter2",
    "spark.sql.catalog.lake.header.Authorization": "Bearer hunter2",
    "spark.sql.catalog.lake.uri": "jdbc:postgresql://127.0.0.1/lake?user=me&password=hunter2",
    "spark.hadoop.javax.jdo.option.ConnectionURL": "jdbc:oracle:thin:me/hunter2@127.0.0.1",
    "spark.jars.repositories": "https://me:hunter2@127.0.0.1/maven",
    "spark.executor.extraJavaOptions": "-Djavax.net.ssl.trustStorePassword=hunter2",
    "spark.executorEnv.WEBHOOK": "hunter2",
    "spark.some.connector.licence": "hunter2",
}


@pytest.mark.integration
@pytest.mark.parametrize("ending", ["exit 0", "kill -9 $$"])
def test_secrets_reach_spark_submit_only_in_a_file_that_goes_when_it_ends(tmp_path, ending):
    (program := tmp_path / "bin" / "spark-submit").parent.mkdir()
    program.write_text(f'#!/bin/sh\necho "$@"\ncat "$2"\n{ending}\n')
    program.chmod(0o755)
    options = [f"--conf={key}={value}" for key, value in SECRETS.items()]
    done = submit(*FIT[:-1], "--master", "yarn", *options, SPARK_HOME=str(tmp_path))
    line, _, file = done.stdout.partition("\n")
    assert "hunter2" not in line
    assert javaproperties.loads(file) == SECRETS
    assert not Path(after(line.split(), "--properties-file")).exists()


def test_a_location_with_a_credential_never_reaches_spark_submit():
    source = "abfss://lake@account.dfs.core.windows.net/posts?sv=2024&sig=hunter2"
    done = submit("fit", source, *FIT[2:], "--master", "yarn")
    assert (done.returncode, "hunter2" in done.stdout + done.stderr) == (2, False)


def test_the_secrets_that_0_2_0_left_are_removed():
    (folder := Path(sys.prefix, "private")).mkdir(exist_ok=True)
    (folder / "abc123.conf").write_text("spark.authenticate.secret=hunter2")
    dry_run()
    assert not (folder / "abc123.conf").exists()
