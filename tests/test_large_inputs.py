"""What only a large site needs, tried on small ones with the limits lowered."""

import gzip
import json
import logging
import shutil

import numpy as np
import pandas as pd
import py7zr
import pytest

from ptem_spark import open_run
from ptem_spark.corpus import sharding, user_records
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.pipeline.fitters import routing_history
from ptem_spark.pipeline.job import attempt
from ptem_spark.results.table_names import DIGEST
from ptem_spark.routing.evidence import Evidence
from ptem_spark.settings import Execution, Settings
from ptem_spark.sources import archives, spreading
from ptem_spark.sources.layout import find_tables
from ptem_spark.store import jobs
from tests.community import THEME_WORDS, authority_on, community
from tests.preparing import documents_of, forum_in, posts_in, prepared
from tests.support import THREAD_FIT, command, latest, manifest_of

BZIP2 = [{"id": py7zr.FILTER_BZIP2}]


def archive_of(path, members, filters=None):
    with py7zr.SevenZipFile(path, "w", filters=filters) as archive:
        for name, content in members.items():
            archive.writestr(content, name)
    return str(path)


def test_bzip2_of_several_parts_unpacks_whole_with_progress_or_is_refused(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(archives, "BYTES_BETWEEN_REPORTS", 500_000)
    names, random = ("Badges.xml", "Posts.xml", "Tags.xml", "Votes.xml"), np.random.default_rng(0)
    members = {name: random.bytes(300_000).hex().encode() for name in names}
    source = archive_of(path := tmp_path / "site.7z", members, BZIP2)
    with caplog.at_level(logging.INFO, "ptem_spark"):
        monkeypatch.setattr(archives.log, "propagate", True)
        layout = find_tables(source, Location.of(tmp_path / "scratch"), Settings())
    assert [table.paths[0].read() for table in layout.tables.values()] == [
        members[n] for n in names[1::2]
    ]
    assert "Unpacking site.7z: 100%" in caplog.text
    sound = path.read_bytes()
    for place in (33, 40, len(sound) // 3, len(sound) - 5000):
        path.write_bytes(sound[:place] + bytes(8) + sound[place + 8 :])
        with pytest.raises(InputError, match="site.7z is cut off .* damaged"):
            find_tables(source, Location.of(tmp_path / "other"), Settings())


def test_an_interrupted_job_leaves_its_archive_unpacked_for_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "WORTH_KEEPING", 10)
    store, found = tmp_path / "store", []

    def job_that_ends_with(error):
        with pytest.raises(error), attempt(str(store), Execution()) as job:
            found.append(find_tables(source, job.archives, Settings()).posts.paths[0])
            raise error("the end")
        return [path.read_text() for path in store.rglob("Posts.xml")]

    source = archive_of(tmp_path / "site.7z", {"Posts.xml": "<posts>one</posts>"})
    assert (
        job_that_ends_with(KeyboardInterrupt)
        == job_that_ends_with(OSError)
        == ["<posts>one</posts>"]
    )
    source = archive_of(tmp_path / "site.7z", {"Posts.xml": "<posts>two</posts>"})
    assert job_that_ends_with(InputError) == []
    assert found[0] == found[1] != found[2]
    assert not (store / "scratch").exists()


@pytest.mark.parametrize("name", ["posts.csv", "posts.jsonl.gz", "posts.parquet"])
def test_rows_of_a_file_that_cannot_be_split_reach_every_core(spark, tmp_path, monkeypatch, name):
    monkeypatch.setattr(spreading, "WORTH_A_SHUFFLE", 1000)
    monkeypatch.setattr(spreading, "task_count", lambda size, cores: cores)
    posts = community(60)[0]
    lines = posts.to_json(orient="records", lines=True, date_format="iso").encode()
    contents = {
        "csv": posts.to_csv().encode(),
        "gz": gzip.compress(lines),
        "parquet": posts.to_parquet(),
    }
    (path := tmp_path / name).write_bytes(contents[name.rpartition(".")[2]])
    tasks = forum_in(spark, path, tmp_path).posts.selectExpr("spark_partition_id()").collect()
    by_task = np.bincount([row[0] for row in tasks])
    assert (by_task.sum(), len(by_task), by_task.min() > len(posts) / 3) == (len(posts), 2, True)


@pytest.mark.integration
def test_tasks_lemmatize_as_the_driver_does(spark, tmp_path, monkeypatch):
    posts = community(30)[0]
    posts.loc[posts.index[posts.post_type_id == 2][:4], "body"] = [
        "geese",
        "goose",
        "geese",
        "rare",
    ]
    posts.to_parquet(source := tmp_path / "posts.parquet")
    settings = Settings(min_df=2.5 / (posts.post_type_id == 2).sum())
    on_driver = prepared(spark, source, tmp_path / "driver", settings)
    monkeypatch.setattr(sharding, "DOCUMENTS_FOR_DRIVER", 0)
    in_tasks = prepared(spark, source, tmp_path / "tasks", settings)
    assert {"geese", "goose", "rare"} & {*in_tasks.vocabulary.words} == {"geese"}
    assert in_tasks.vocabulary == on_driver.vocabulary
    assert documents_of(in_tasks)["words"] == documents_of(on_driver)["words"]


def test_records_give_the_totals_that_all_the_posts_give(spark, site, tmp_path, monkeypatch):
    def seen_in(most):
        history = routing_history(
            posts, Settings(routing_posts=most), Location.of(tmp_path / str(most))
        )
        return Evidence.of_all(history(), 5)

    def totals(seen):
        ids = seen.history.posts.user_ids.take(seen.candidates).cast("int64").to_numpy()
        faded = [seen.answers(days) for days in (7, 30, 180)] + [seen.answers(60, best=True)]
        return [
            ids,
            seen.answers(),
            seen.answers(best=True),
            seen.recent_answers(),
            seen.idle_days,
            *faded,
        ]

    # The cut falls between two threads, since half of one cannot tell its best answer.
    rows = pd.read_parquet(site / "posts.parquet")
    most = len(rows) - rows.index[rows.post_type_id == 1][-12]
    with posts_in(spark, site, tmp_path) as posts:
        whole, cut = seen_in(10_000), seen_in(int(most))
        monkeypatch.setattr(user_records, "MOST_USERS", 3)
        few = seen_in(1).history.records["user_id"].to_pylist()
    assert (len(cut.history.posts.rows), len(whole.history.records)) == (most, 0)
    np.testing.assert_allclose(totals(cut), totals(whole), atol=1e-5)
    latest_first = rows.query("post_type_id == 2").owner_user_id[::-1].drop_duplicates()
    assert set(map(int, few)) == set(latest_first[:3])


@pytest.mark.integration
def test_an_expert_from_before_the_newest_posts_is_still_asked(ptem, tmp_path):
    posts = community(120)[0]
    on_last_theme = posts.parent_id.fillna(posts.id).isin(posts.id[posts.tags == "<theme3>"])
    posts = posts[~on_last_theme | (posts.creation_date < "2020-04-10")]
    posts.to_parquet(source := tmp_path / "posts.parquet")
    flags = ("--output", store := tmp_path / "store", "--routing-posts", 30, *THREAD_FIT)
    assert ptem("fit", source, *flags)[0] == 0
    regulars = (posts.query("post_type_id == 2").owner_user_id.value_counts() >= 5).sum()
    index = manifest_of(store)["routing"]
    assert (index["posts"], index["candidates"]) == (30, regulars)
    assert authority_on(3) not in map(
        int, open_run(store).table("routing_posts")["user_id"].to_pylist()
    )
    asked = ("--text", " ".join(THEME_WORDS[3][:6]), "--tags", "theme3", "--top", 1)
    assert f" {authority_on(3)} " in ptem("route", store, *asked)[1]


def test_the_report_scans_no_large_table_and_is_the_same_when_it_must(site_stores, tmp_path):
    for number, removed in enumerate([("answers", "expertise"), DIGEST]):
        manifest = manifest_of(
            store := shutil.copytree(site_stores("ptem"), tmp_path / str(number))
        )
        assert command("report", store)[0] == 0
        page = (latest(store) / "report.html").read_text()
        for name in removed:
            shutil.rmtree(latest(store) / name)
            del manifest["tables"][name]
        (latest(store) / "manifest.json").write_text(json.dumps(manifest))
        assert command("report", store)[0] == 0
        assert (latest(store) / "report.html").read_text() == page
