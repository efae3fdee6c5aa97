"""Jobs in processes of their own, through submit.sh: other engines, other cores, and kills."""

import json
import random
import shutil
import subprocess
import time
from contextlib import suppress

import pandas as pd
import psutil
import pytest

from tests.cluster import kill_tree, standalone, wait_until
from tests.support import (
    ROOT,
    SMALL_FIT,
    THREAD_FIT,
    assert_same_tables,
    environment,
    latest,
    manifest_of,
    sizes,
    status_of,
    submit,
)

pytestmark = pytest.mark.integration
BRIEF = ("--max-sweeps", "12")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with standalone(folder) as running:
        yield running
    shutil.rmtree(folder)


def test_one_core_gives_the_tables_of_two_and_no_spark_noise(forum, store, tmp_path):
    done = submit("fit", forum, "--output", tmp_path, *SMALL_FIT, "--master", "local[1]")
    assert done.returncode == 0, done.stderr
    assert_same_tables(store, tmp_path)
    assert [line for line in done.stderr.splitlines() if line[2:3] + line[5:6] != "::"] == []
    assert done.stdout.startswith("Run ")


@pytest.mark.slow
@pytest.mark.parametrize(
    "model, engine", [("ptem", "auto"), ("at", "auto"), ("cat", "resident"), ("cat", "staged")]
)
def test_a_cluster_gives_the_tables_of_local(cluster, site, site_stores, tmp_path, model, engine):
    flags = ("--model", model, "--engine", engine, *THREAD_FIT)
    done = submit("fit", site, "--output", tmp_path, *flags, *cluster.options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert manifest_of(tmp_path)["engine"] == engine.replace("auto", "resident")
    assert_same_tables(site_stores(model), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["route", "score"])
def test_a_cluster_routes_and_scores_as_one_machine_does(
    cluster, ptem, site, site_stores, tmp_path, command
):
    posts = pd.read_parquet(site / "posts.parquet")
    posts.assign(id=posts.id + 10_000).to_parquet(tmp_path / "new.parquet")
    job = (command, site_stores("ptem"), tmp_path / "new.parquet", "--output")
    assert ptem(*job, tmp_path / "here")[0] == 0
    done = submit(*job, tmp_path / "there", *cluster.options)
    assert done.returncode == 0, done.stdout + done.stderr
    here, there = (
        pd.read_parquet(tmp_path / name).to_csv(index=False) for name in ("here", "there")
    )
    assert sorted(here.splitlines()) == sorted(there.splitlines())


@pytest.mark.slow
@pytest.mark.parametrize("where, limit", [("standalone", BRIEF), ("local-cluster[2,1,2048]", ())])
def test_staged_gives_the_tables_of_local(request, ptem, forum, tmp_path, where, limit):
    fit = ["fit", forum, *SMALL_FIT, *limit, "--output"]
    ptem(*fit, tmp_path / "local")
    if where == "standalone":
        dynamic = ("dynamicAllocation.enabled", "dynamicAllocation.shuffleTracking.enabled")
        options = request.getfixturevalue("cluster").options + [
            f"--conf=spark.{key}=true" for key in dynamic
        ]
        options.append("--conf=spark.dynamicAllocation.minExecutors=2")
    else:
        options = ["--master", where]
    done = submit(
        *fit, tmp_path / "staged", *options, *(["--engine", "staged"] * (where != "standalone"))
    )
    assert done.returncode == (3 if limit else 0), done.stdout + done.stderr
    assert ("dynamic allocation is on" in done.stdout) == (where == "standalone")
    assert manifest_of(tmp_path / "staged")["engine"] == "staged"
    assert_same_tables(tmp_path / "local", tmp_path / "staged")


def assert_latest_is_whole(output, store):
    run = latest(output)
    assert json.loads((run / "manifest.json").read_text())["run_id"] == run.name
    assert_same_tables(store, output)


def start(forum, output, *options):
    command = [ROOT / "submit.sh", "fit", forum, "--output", output, *SMALL_FIT, *options]
    with open(f"{output}.log", "a") as log:
        return subprocess.Popen(command, env=environment(), stdout=log, stderr=log)


MOMENTS = {
    "prepare": "scratch/*/corpus",
    "start": "scratch/*/corpus/shard-*",
    "em": "checkpoints/*/index.json",
    "adjust": "checkpoints/*/*assessment.record",
    "write": "checkpoints/*/adjusted.record",
    "publish": "runs/*/experts",
}
LONGEST_DELAY = {
    "prepare": 1.0,
    "start": 0.5,
    "em": 0.05,
    "adjust": 0.1,
    "write": 0.03,
    "publish": 0.05,
}


def wait_for(moment, job, output, chance, old=frozenset()):
    """Until a random time after the job shows a sign of a stage, other than the `old` ones."""

    def reached():
        with suppress(OSError):
            return job.poll() is not None or set(output.glob(MOMENTS[moment])) - old

    wait_until(reached, 300)
    time.sleep(chance.uniform(0, LONGEST_DELAY[moment]))


@pytest.mark.slow
def test_a_killed_driver_leaves_no_partial_run_and_resumes(forum, store, tmp_path):
    output, chance = shutil.copytree(store, tmp_path / "store"), random.Random(1)
    for moment in (*MOMENTS, "publish", "prepare"):
        old = set(output.glob(MOMENTS[moment]))
        job = start(forum, output)
        wait_for(moment, job, output, chance, old)
        kill_tree(job.pid)
        job.wait()
        print(f"driver at {moment}: {'killed' if job.returncode else 'had ended'}")
        assert_latest_is_whole(output, store)
    had_checkpoint = any(output.glob(MOMENTS["em"]))
    assert start(forum, output).wait(300) == 0
    assert manifest_of(output)["resumed"] == had_checkpoint
    assert "Resuming from a checkpoint" in (tmp_path / "store.log").read_text()
    assert_latest_is_whole(output, store)
    assert sorted(path.name for path in output.iterdir()) == [
        ".lock",
        "LATEST",
        "STATUS.json",
        "runs",
    ]
    assert all((run / "manifest.json").exists() for run in (output / "runs").iterdir())


EXECUTOR, WORKER = "executors", "python_workers"
KILLS = [
    [(WORKER, "prepare"), (EXECUTOR, "start"), (WORKER, "em"), (EXECUTOR, "write")],
    [(EXECUTOR, "prepare"), (WORKER, "start"), (EXECUTOR, "em"), (WORKER, "write")],
    [(WORKER, "start"), (WORKER, "em"), (EXECUTOR, "adjust"), (WORKER, "write")],
]


@pytest.mark.parametrize("jobs", sizes([[(EXECUTOR, "em")]], KILLS))
def test_a_lost_executor_or_worker_is_recovered_within_the_job(
    cluster, forum, store, tmp_path, jobs
):
    chance = random.Random(2)
    for number, kills in enumerate(jobs):
        output = tmp_path / str(number)
        job = start(forum, output, *cluster.options)
        try:
            for kind, moment in kills:
                wait_for(moment, job, output, chance)
                victims = getattr(cluster, kind)()
                print(f"{kind} at {moment}: {len(victims)} to choose from")
                with suppress(psutil.NoSuchProcess, IndexError):
                    chance.choice(victims).kill()
            assert job.wait(400) == 0, (tmp_path / f"{number}.log").read_text()
        finally:
            kill_tree(job.pid)
        log = (tmp_path / f"{number}.log").read_text()
        assert ("Going back to the last checkpoint" in log, " INFO " in log) == (True, False)
        assert manifest_of(output)["engine"] == "resident"
        assert status_of(output)["status"] == "published"
        assert_latest_is_whole(output, store)
