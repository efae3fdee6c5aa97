"""A cut-off input, a damaged store, and jobs that are stopped."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pandas as pd
import pytest

from ptem_spark import InputError, open_run
from tests.cluster import described, is_alive, kill_tree, wait_until
from tests.support import (
    SMALL_FIT,
    command,
    contents,
    environment,
    latest,
    manifest_of,
    released_store,
    sizes,
    status_of,
    warnings_of,
)


@pytest.fixture
def output(store, tmp_path):
    return shutil.copytree(store, tmp_path / "store")


@pytest.mark.integration
def test_a_refit_refuses_an_input_that_has_shrunk(ptem, forum, output, tmp_path):
    posts = pd.read_parquet(forum / "posts")
    answers = posts[posts.post_type_id == 2]
    answers[: len(answers) // 2].to_parquet(cut := tmp_path / "cut.parquet")
    before = contents(output)
    # A window that moves every night must not switch the check off.
    for flags in ([], ["--since", "2020-01-02"]):
        status, _, errors = ptem("refit", cut, "--output", output, *flags)
        assert (status, "--allow-shrink" in errors, contents(output)) == (2, True, before)
    status, out, _ = ptem("refit", cut, "--output", output, "--allow-shrink")
    assert (status, warnings_of(output)["corpus_shrank"] in out) == (0, True)
    assert warnings_of(output)["corpus_shrank"] in (latest(output) / "report.html").read_text()
    assert "allow_shrink" not in manifest_of(output)["settings"]


def test_settings_that_choose_fewer_answers_are_no_shrinkage(ptem, forum, store, output):
    assert ptem("refit", forum, "--output", output, "--min-answers", 14)[0] == 0
    assert manifest_of(output)["corpus"]["answers"] < 0.8 * manifest_of(store)["corpus"]["answers"]
    assert warnings_of(output) == {}


@pytest.mark.parametrize(
    "text", ['{"format_version": 1, "fi', "", "[]", '{"format_version": 1}', None]
)
def test_a_damaged_manifest_is_named_with_its_remedy(tmp_path, text):
    store = released_store("0.2.0", tmp_path)
    file = latest(store) / "manifest.json"
    file.unlink() if text is None else file.write_text(text)
    for job in (["show", store], ["refit", "absent", "--output", store]):
        status, _, errors = command(*job)
        assert (status, str(file) in errors, "ptem fit" in errors) == (2, True, True)
    assert "absent does not exist" in command("fit", "absent", "--output", store)[2]


def test_a_new_fit_mends_a_store_with_a_damaged_manifest(ptem, forum, output):
    (latest(output) / "manifest.json").write_text("{")
    assert ptem("fit", forum, "--output", output, *SMALL_FIT, "--keep", 1)[0] == 0
    assert list((output / "runs").iterdir()) == [latest(output)]
    assert ptem("show", output)[0] == 0


@pytest.mark.parametrize("damage", ["cut", "overwritten", "part lost", "table lost"])
def test_a_damaged_table_is_never_unchanged(forum, output, damage):
    part = latest(output) / "answers" / "part-00001.parquet"
    content = part.read_bytes()
    if damage == "cut":
        part.write_bytes(content[:-100])
    elif damage == "overwritten":
        part.write_bytes(
            content[:300] + bytes(byte ^ 1 for byte in content[300:310]) + content[310:]
        )
    else:
        part.unlink() if damage == "part lost" else shutil.rmtree(part.parent)
    status, _, errors = command("refit", forum, "--output", output)
    assert (status, str(part.parent) in errors, "ptem fit" in errors) == (2, True, True)
    with pytest.raises(InputError, match="answers"):
        open_run(output).table("answers")


def start(source, output, *flags):
    job = [sys.executable, "-m", "ptem_spark", "fit", source, "--output", output, *flags]
    return subprocess.Popen(
        job, env=environment(), stderr=subprocess.PIPE, text=True, start_new_session=True
    )


@pytest.mark.integration
def test_a_killed_job_leaves_the_status_running(site, tmp_path):
    store = released_store("0.2.0", tmp_path)
    job = start(site, store)
    wait_until(lambda: described(job.pid, "java"))
    kill_tree(job.pid)
    job.communicate()
    assert status_of(store)["status"] == "running"
    assert command("fit", "absent", "--output", store)[0] == 2
    assert sorted(os.listdir(store)) == [".lock", "LATEST", "STATUS.json", "runs"]


@pytest.mark.parametrize(
    "signals",
    sizes(
        [(os.killpg, signal.SIGINT)],
        [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGTERM), (os.kill, signal.SIGINT)],
    ),
)
@pytest.mark.parametrize(
    "started", ["deploy.SparkSubmit", "-m ptem_spark.spark.worker_daemon"], ids=["launch", "stage"]
)
@pytest.mark.integration
def test_a_signal_ends_the_job_in_one_line_and_leaves_no_process(site, tmp_path, signals, started):
    for number, (send, sent) in enumerate(signals):
        slowly = (
            "score=score + length(coalesce(java_method('java.lang.Thread', 'sleep', 500L), ''))"
        )
        job = start(site / "posts.parquet", store := tmp_path / str(number), "--column", slowly)
        try:
            wait_until(lambda job=job: described(job.pid, started))
            helpers = described(job.pid, "")
            send(job.pid, sent)
            errors = job.communicate(timeout=120)[1]
        finally:
            kill_tree(job.pid)
        lines = [line for line in errors.splitlines() if line[2:3] + line[5:6] != "::"]
        assert (job.returncode, lines) == (128 + sent, ["ptem: The job was interrupted."])
        assert (
            json.loads((store / "STATUS.json").read_text())["cause"] == "The job was interrupted."
        )
        assert sorted(os.listdir(store)) == [".lock", "STATUS.json"]
        wait_until(lambda helpers=helpers: not any(map(is_alive, helpers)), seconds=30)
