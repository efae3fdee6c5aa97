"""A schedule of nightly refits that are published to a catalog, with what goes wrong on the way."""

import subprocess

import pandas as pd
import pytest

from benchmarks.corpora import posts_file
from ptem_spark import open_run
from tests.cluster import kill_tree, wait_until
from tests.support import ROOT, THREAD_FIT, environment, sizes, status_of

pytestmark = pytest.mark.integration
DATABASE = "nightly"


@pytest.mark.parametrize("nights", sizes(6, 30))
def test_every_nights_status_is_true(request, ptem, spark, site, tmp_path, nights):
    posts, flags = pd.read_parquet(site / "posts.parquet"), THREAD_FIT
    if nights == 30:
        dump = posts_file(request.getfixturevalue("data") / "onstartups-2013.7z", tmp_path / "dump")
        posts, flags = pd.read_xml(dump, parser="etree"), ("--topics", 30)
    times = pd.to_datetime(posts.filter(regex="(?i)^creation_?date$").iloc[:, 0])
    source, store, database = tmp_path / "posts.parquet", tmp_path / "store", f"{DATABASE}{nights}"
    catalog, forgotten = ("--publish-to", database), None
    refit = ("refit", source, "--output", store, "--keep", 5, *flags)
    events = dict(enumerate(("cut off", "killed", "rollback", "forget"), 1))
    events = {number * nights // 6: event for number, event in events.items()}

    def check(status, run_id):
        current = spark.table(f"{database}.current_run").collect()
        assert (status_of(store)["status"], open_run(store).id) == (status, run_id)
        assert [row.run_id for row in current] == [run_id]
        answers = spark.table(f"{database}.answers").where(f"run_id = '{run_id}'")
        assert answers.count() == len(open_run(store).table("answers", ["topic"]))

    published = []
    for night in range(nights):
        known, event = (
            posts[times <= times.max() - pd.Timedelta(days=nights - night)],
            events.get(night),
        )
        if event == "cut off":
            known[: len(known) // 2].to_parquet(source)
            assert ptem(*refit, *catalog)[0] == 2
            check("failed", published[-1])
        known.to_parquet(source)
        if event == "killed":
            job = subprocess.Popen(map(str, [ROOT / "submit.sh", *refit]), env=environment())
            wait_until(lambda: any(store.glob("scratch/*/corpus/shard-*")), 600)
            kill_tree(job.pid)
            assert job.wait() == -9
            check("running", published[-1])
        status, _, errors = ptem(*refit, *catalog)
        assert status == 0, errors
        run_id = status_of(store)["run_id"]
        assert run_id not in published
        published.append(run_id)
        check("published", run_id)
        if event == "rollback":
            assert ptem("rollback", store, *catalog)[0] == 0
            check("published", published[-2])
        if event == "forget":
            forgotten = open_run(store).table("experts")["user_id"][0].as_py()
            assert ptem("forget", store, "--user", forgotten, *catalog)[0] == 0
            check("published", run_id)
        print(f"night {night + 1}: {event or ''}", open_run(store).record.corpus.answers, "answers")

    assert (ptem(*refit, *catalog)[0], status_of(store)["status"]) == (0, "unchanged")
    for name in ("answers", "users", "experts", "expertise"):
        assert spark.table(f"{database}.{name}").where(f"user_id = '{forgotten}'").isEmpty()
        for run in (store / "runs").iterdir():
            assert forgotten not in set(pd.read_parquet(run / name).user_id)
    assert spark.table(f"{database}.runs").count() == nights
    assert {path.name for path in store.iterdir()} == {
        ".lock",
        "LATEST",
        "STATUS.json",
        "forgotten",
        "runs",
    }
