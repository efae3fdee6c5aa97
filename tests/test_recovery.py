"""Checkpoints, shared stores and full disks, within one process."""

import errno
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pyarrow.parquet as pq
import pytest

from ptem_spark.common.units import GIB
from ptem_spark.engines.base import EngineLost
from ptem_spark.engines.local import LocalEngine
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.fit.memory import check_memory
from ptem_spark.settings import Settings
from tests.preparing import prepared
from tests.support import (
    SMALL_FIT,
    assert_same_tables,
    environment,
    fit_shards,
    latest,
    make_corpus,
    manifest_of,
    status_of,
)


@pytest.fixture
def failing(monkeypatch):
    """Makes the engine raise an error at some of its steps, counted from now."""

    def arrange(error, *numbers):
        calls = []

        def run(self, step, /, **shared):
            calls.append(step)
            if len(calls) in numbers:
                raise error
            return original(self, step, **shared)

        monkeypatch.setattr(LocalEngine, "run", run)
        return calls

    original = LocalEngine.run
    return arrange


@pytest.mark.parametrize("model", ["ptem", "cat"])
@pytest.mark.integration
def test_a_search_resumes_and_replays_to_the_same_tables(spark, site, tmp_path, failing, model):
    settings = Settings(
        model=model, topics="3,4,5", shards=3, max_df=1, chains=1 + (model == "cat")
    )
    fit = partial(fit_shards, prepared(spark, site, tmp_path, settings), settings)
    steps = failing(None)
    calm, total = fit(tmp_path / "calm"), len(steps)

    failing(EngineLost("Lost."), 100, total // 2, total - 20, total)
    assert fit(tmp_path / "lost") == calm

    failing(MemoryError("Out of memory"), total * 7 // 8)
    with pytest.raises(MemoryError):
        fit(tmp_path / "died")
    assert len({path.parent for path in (tmp_path / "died").glob("checkpoints/*/*/state-*")}) <= 3
    steps = failing(None)
    assert fit(tmp_path / "died") == calm
    assert len(steps) < total / 2


@pytest.mark.integration
def test_only_a_checkpoint_that_is_whole_and_of_the_same_job_is_resumed(
    ptem, forum, store, tmp_path, failing
):
    failing(MemoryError(), 150)
    assert ptem("fit", forum, "--output", tmp_path / "died", *SMALL_FIT)[0] == 1
    assert status_of(tmp_path / "died")["status"] == "failed"
    failing(None)
    posts = pq.read_table(forum / "posts").to_pandas()
    posts.loc[0, "score"] += 1
    posts.to_parquet(changed := tmp_path / "posts.parquet")
    jobs = {
        "same": [forum],
        "damaged": [forum],
        "setting": [forum, "--gamma", 0.02],
        "input": [changed],
    }
    for name, job in jobs.items():
        output = shutil.copytree(tmp_path / "died", tmp_path / name)
        if name == "damaged":
            saved = next(output.glob("checkpoints/*/chain0-start.record"))
            saved.write_bytes(saved.read_bytes()[:-1])
        assert ptem("fit", *job, "--output", output, *SMALL_FIT)[0] == 0
        assert manifest_of(output)["resumed"] == (name == "same"), name
        assert not (output / "checkpoints").exists()
    assert_same_tables(store, tmp_path / "same")


@pytest.mark.parametrize("target", ["index.json", "expertise/", "manifest.json", "LATEST"])
def test_a_failed_write_leaves_the_last_run_whole(
    ptem, forum, store, tmp_path, monkeypatch, target
):
    output, write = shutil.copytree(store, tmp_path / "store"), Location.write

    def full_disk(self, *arguments, **options):
        if target in self.uri.removeprefix(str(output)):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(self, *arguments, **options)

    monkeypatch.setattr(Location, "write", full_disk)
    status, _, errors = ptem("fit", forum, "--output", output, *SMALL_FIT, "--seed", 2)
    assert (status, "No space left" in errors) == (1, True)
    assert [run.name for run in (output / "runs").iterdir()] == [latest(store).name]
    assert_same_tables(store, output)


def test_a_fit_too_large_for_memory_is_refused_with_the_setting_to_change(tmp_path):
    corpus = make_corpus(tmp_path, [0], [[199_999]], [1], [0])
    check_memory(corpus, 30, workers=8, holds_shards=True, available=4 * GIB)
    with pytest.raises(InputError, match="200,000 words × 1000 topics.*--min-df"):
        check_memory(corpus, 1000, workers=8, holds_shards=True, available=4 * GIB)
    with pytest.raises(InputError, match="run on a cluster"):
        check_memory(replace(corpus, answers=10**8), 30, 8, holds_shards=True, available=4 * GIB)


@pytest.mark.slow
@pytest.mark.parametrize("spare", [-60, 60])
def test_a_really_full_disk_leaves_the_last_run_whole(forum, store, tmp_path, spare):
    """The job runs on a small file system that is mounted for it alone."""
    disk, isolated = tmp_path / "disk", ["unshare", "--map-root-user", "--mount"]
    disk.mkdir()
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("this system does not let a process mount a file system of its own")
    kilobytes = 4 * len(list(store.rglob("*"))) + spare
    kilobytes += sum(path.stat().st_size for path in store.rglob("*") if path.is_file()) // 1024
    script = (
        'mount -t tmpfs -o "size=$1k" none "$2" && cp -r "$3" "$2/s" && disk=$2 && shift 3; '
        '"$@" --output "$disk/s"; status=$?; cp -r "$disk/s" "$disk-after"; exit $status'
    )
    job = [sys.executable, "-m", "ptem_spark", "fit", forum, *SMALL_FIT, "--seed", "2"]
    job += ["--scratch", tmp_path / "scratch"]
    command = [*isolated, "sh", "-c", script, "sh", str(kilobytes), disk, store, *job]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True)
    after = tmp_path / "disk-after"
    assert (done.returncode, "No space left" in done.stderr) == (1, True), done.stderr
    assert status_of(after)["status"] == "failed"
    assert [run.name for run in (after / "runs").iterdir()] == [latest(store).name]
    assert_same_tables(store, after)
