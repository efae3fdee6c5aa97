"""Jobs that share a store or an output folder, without Spark."""

import errno
import fcntl
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import count

import pyarrow as pa
import pytest

from ptem_spark import InputError, open_run
from ptem_spark.files.location import Location
from ptem_spark.files.parquet import write_part
from ptem_spark.files.run_ids import new_run_id
from ptem_spark.results.run import Run
from ptem_spark.results.table_names import EVERY_TABLE, PRIVATE, public_tables
from ptem_spark.store import claims
from ptem_spark.store.drafts import Draft
from ptem_spark.store.jobs import claim_of, claiming, reading
from ptem_spark.store.outputs import replacing
from ptem_spark.store.pruning import keep_newest
from ptem_spark.store.store import Store
from tests.cluster import wait_until
from tests.support import ROOT, contents, latest

RECORD = Run.open(Location.of(latest(ROOT / "tests" / "stores" / "0.2.0"))).record


@pytest.fixture
def store(tmp_path):
    return Store(Location.of(tmp_path))


@pytest.fixture
def without_locks(monkeypatch):
    """Every lock is granted, as between two hosts on NFS with `nolock`."""
    monkeypatch.setattr(fcntl, "flock", lambda file, flags: None)


def add_run(store, converged=True, **entries):
    time.sleep(0.002)
    run_id, fit = new_run_id(), RECORD.fit.model_copy(update={"converged": converged})
    with claiming(store, run_id, store.root / "scratch") as before:
        write_part(store.run_folder(run_id) / "topics", 0, pa.table({"topic": [0]}))
        assert (store.root / "scratch" / run_id / "started").exists()
        store.publish(Run(store.run_folder(run_id), RECORD).updated(fit=fit, **entries), before)
    return run_id


def test_jobs_that_share_a_store_never_harm_each_other(store, tmp_path):
    def job(_):
        store.refuse_other_folder()
        run_id = add_run(store)
        keep_newest(store, 2)
        with reading(tmp_path) as run:
            keep_newest(store, 1)
            assert len(run.table("topics")) == 1
        return run_id

    with ThreadPoolExecutor(6) as pool:
        run_ids = list(pool.map(job, range(60)))
    keep_newest(store, 1)
    assert store.run_ids() == [max(run_ids)]
    assert sorted(os.listdir(tmp_path)) == [".lock", "LATEST", "runs"]


def test_a_run_from_a_newer_release_is_refused(store):
    add_run(store, format_version=99)
    with pytest.raises(InputError, match="Upgrade"):
        store.latest()


def test_keep_prefers_runs_that_converged(store):
    ids = [add_run(store, converged) for converged in (True, True, False, False, True)]
    keep_newest(store, 4)
    assert store.run_ids() == [ids[0], ids[1], ids[3], ids[4]]
    keep_newest(store, 2)
    assert store.run_ids() == [ids[1], ids[4]]


@pytest.mark.parametrize("reader", ["python", "command", "refit"])
def test_keep_spares_a_run_until_its_reader_is_done(request, store, tmp_path, reader):
    if reader != "python":
        request.getfixturevalue("without_locks")
    old = add_run(store)
    holding = {
        "python": lambda: nullcontext(open_run(tmp_path)),
        "command": lambda: reading(tmp_path),
        "refit": lambda: claiming(store, new_run_id(), store.root / "scratch"),
    }[reader]()
    with holding:
        new = add_run(store)
        keep_newest(store, 1)
        assert store.run_ids() == [old, new]
    del holding
    keep_newest(store, 1)
    assert store.run_ids() == [new]


def test_a_run_that_is_deleted_all_the_same_says_so(store, tmp_path):
    add_run(store)
    run = open_run(tmp_path)
    shutil.rmtree(latest(tmp_path))
    with pytest.raises(InputError, match="deleted after it was opened"):
        run.table("topics")


def test_another_hosts_scratch_is_cleared_only_once_its_job_is_silent(
    store, monkeypatch, without_locks
):
    other = new_run_id()
    claim, scratch = claim_of(store, other), store.root / "scratch" / other
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(socket, "gethostname", lambda: "another-host")
        # No process here has that id.
        elsewhere.setattr(os, "getpid", lambda: 2**22 + 1)
        with claims.claimed(claim):
            content = claim.read()
    for said in (b"", content):
        claim.write(said)
        (scratch / "shard").write(b"")
        add_run(store)
        assert scratch.exists()
    os.utime(claim.uri, (time.time() - 2 * 3600,) * 2)
    add_run(store)
    assert not (scratch.exists() or claim.exists())
    with pytest.raises(TimeoutError, match="took it for dead"):
        Draft(scratch, scratch, claim).check_claim()


def test_a_live_job_renews_its_claim(store, monkeypatch, without_locks):
    monkeypatch.setattr(claims, "HEARTBEAT_SECONDS", 0.3)
    with claims.claimed(claim := store.root / "claim"):
        os.utime(claim.uri, (0, 0))
        assert claims.is_abandoned(claim)
        wait_until(lambda: not claims.is_abandoned(claim), 10)


OLD = {"a/part": "old", "b": "old", "only-old/part": "old"}
NEW = {"a/part": "new", "b": "new", "only-new/part": "new"}


def write_output(folder, files):
    with replacing(str(folder), None) as draft:
        for name, text in files.items():
            (draft.folder / name).write(text.encode())


def visible(folder):
    files = {
        str(path.relative_to(folder)): text.decode() for path, text in contents(folder).items()
    }
    return {name: text for name, text in files.items() if not name.startswith("_")}


def fail_at(patches, number, lasts):
    """Makes one change to a file fail, counted from now, and if it `lasts` all that follow."""
    calls = count()

    def faulty(original):
        def change(*arguments, **options):
            if (call := next(calls)) == number or (lasts and call > number):
                raise OSError(errno.EIO, "Input/output error")
            original(*arguments, **options)

        return change

    for name in ("write", "move_to", "copy_to", "delete"):
        patches.setattr(Location, name, faulty(getattr(Location, name)))


@pytest.mark.parametrize("lasts", [False, True], ids=["one failure", "every write fails"])
def test_an_output_is_never_lost_wherever_its_replacement_fails(tmp_path, monkeypatch, lasts):
    outcomes = set()
    for failing in range(30):
        write_output(folder := tmp_path / str(failing), OLD)
        with monkeypatch.context() as patches:
            fail_at(patches, failing, lasts)
            try:
                write_output(folder, NEW)
                expected = NEW
            except OSError:
                expected = OLD
        if lasts:
            with pytest.raises(InputError, match="bad input"), replacing(str(folder), None):
                raise InputError("bad input")
        assert visible(folder) == expected, failing
        outcomes.add(expected is NEW)
    assert outcomes == {False, True}


def test_the_next_command_undoes_a_replacement_that_was_killed(tmp_path):
    write_output(tmp_path, OLD)
    script = (
        "import json, os, sys; from tests.test_store import Location, write_output\n"
        "Location.delete_files = lambda *_: os._exit(9)\n"
        "write_output(sys.argv[1], json.loads(sys.argv[2]))"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path, json.dumps(NEW)]).returncode == 9
    with pytest.raises(InputError, match="bad input"), replacing(str(tmp_path), None):
        raise InputError("bad input")
    assert visible(tmp_path) == OLD
    assert sorted(os.listdir(tmp_path)) == ["_ptem", "a", "b", "only-old"]


@pytest.mark.parametrize("model", ["ptem", "cat", "at"])
def test_a_runs_tables_are_the_declared_ones(site_stores, model):
    run = open_run(site_stores(model))
    assert set(run.table_names) - set(PRIVATE) == set(public_tables(run.settings, is_refit=False))
    assert set(run.table_names) <= set(EVERY_TABLE)
