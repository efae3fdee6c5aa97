import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ptem_spark.models.lineage import NO_TOPIC, inherited_ids
from ptem_spark.simulation.settings import Simulation
from tests.support import (
    latest,
    manifest_of,
    status_of,
    table_of,
    write_forum,
)


@pytest.fixture
def output(store, tmp_path):
    return shutil.copytree(store, tmp_path / "store")


def themes(store):
    return [set(words[:3]) for words in table_of(store, "topics")["top_words"].to_pylist()]


def topic_changes(store):
    return [row for row in table_of(store, "changes").to_pylist() if row["kind"] == "topic"]


def test_unchanged_input_is_a_no_op_and_a_changed_setting_is_not(
    ptem, forum, store, output, tmp_path
):
    posts = pq.read_table(forum / "posts")
    pq.write_table(posts.take(np.arange(len(posts))[::-1]), tmp_path / "reversed.parquet")
    for source, reads in ((forum, False), (tmp_path / "reversed.parquet", True)):
        status, out, log = ptem("refit", source, "--output", output)
        assert (status, "unchanged" in out, "read:" in log) == (0, True, reads)
        assert (status_of(output)["status"], status_of(output)["run_id"]) == (
            "unchanged",
            latest(store).name,
        )
    assert ptem("refit", forum, "--output", output, "--min-answers", 8, "--keep", 1)[0] == 0
    assert manifest_of(output)["settings"] == manifest_of(store)["settings"] | {"min_answers": 8}
    assert list((output / "runs").iterdir()) == [latest(output)]


def test_refit_handles_new_users_new_words_and_deleted_posts(ptem, forum, store, output, tmp_path):
    posts = pq.read_table(forum / "posts").to_pandas()
    newcomers = posts.assign(id=posts.id + 10**6, owner_user_id=posts.owner_user_id + 1000)
    newcomers = newcomers.assign(parent_id=posts.parent_id + 10**6).replace(
        "dough", "brioche", regex=True
    )
    more = newcomers.assign(id=newcomers.id + 10**6, owner_user_id=newcomers.owner_user_id + 1000)
    more = more.assign(parent_id=more.parent_id + 10**6)
    parts = (
        pa.Table.from_pandas(part, preserve_index=False) for part in (posts[100:], newcomers, more)
    )
    pq.write_table(pa.concat_tables(parts), tmp_path / "posts.parquet")
    status, out, _ = ptem("refit", tmp_path / "posts.parquet", "--output", output)
    assert status == 0
    assert all(old & new for old, new in zip(themes(store), themes(output), strict=True))
    tops = table_of(output, "topics")["top_words"].to_pylist()
    assert any({"brioche", "flour"} <= set(words) for words in tops)
    assert not set(posts.id[:100]) & set(table_of(output, "answers")["answer_id"].to_pylist())
    assert [row["change"] for row in topic_changes(output)] == ["kept"] * 4
    assert set(table_of(output, "changes")["kind"].to_pylist()) == {"topic", "coefficient"}
    assert manifest_of(output)["fit"]["sweeps"] < manifest_of(store)["fit"]["sweeps"]
    assert "--topics auto" in out
    assert len(list((output / "runs").iterdir())) == 2


@pytest.mark.integration
def test_a_new_number_of_topics_keeps_ids_and_reports_new_and_retired_ones(
    ptem, forum, store, output, tmp_path
):
    wider = write_forum(tmp_path / "wider", Simulation(topics=6, vocabulary="readable", days=40))
    assert ptem("refit", wider, "--output", output, "--topics", 6)[0] == 0
    assert all(old & new for old, new in zip(themes(store), themes(output)[:4], strict=True))
    assert [row["change"] for row in topic_changes(output)] == ["kept"] * 4 + ["new"] * 2
    assert ptem("refit", forum, "--output", output, "--topics", "auto")[0] == 0
    assert all(old & new for old, new in zip(themes(store), themes(output), strict=True))
    assert [row["change"] for row in topic_changes(output)] == ["kept"] * 4 + ["retired"] * 2


def test_inherited_ids_are_a_permutation_that_keeps_what_it_can():
    assert inherited_ids(np.array([2, NO_TOPIC, 0, NO_TOPIC]), 3).tolist() == [2, 3, 0, 1]
    assert inherited_ids(np.array([4, 0, 2]), 5).tolist() == [1, 0, 2]


@pytest.mark.integration
def test_the_beer_site_keeps_its_topic_ids_over_the_years(ptem, data, tmp_path):
    assert ptem("refit", data / "beer-2014", "--output", tmp_path, "--topics", 10)[0] == 0
    for site in ("beer-2016", "beer-2020.7z"):
        before = table_of(tmp_path, "answers").select(["answer_id", "topic"]).to_pandas()
        assert ptem("refit", data / site, "--output", tmp_path)[0] == 0
        both = before.merge(table_of(tmp_path, "answers").to_pandas(), on="answer_id")
        changes = [row["change"] for row in topic_changes(tmp_path)]
        same = (both.topic_x == both.topic_y).mean()
        print(
            f"{site}: {changes.count('kept')} topics kept, {same:.0%} of answers kept their topic"
        )
        assert "renumbered" not in changes
        # The site grows by over half each time, and takes in wine and spirits.
        assert (changes.count("kept") >= 7, same > 2 / 3) == (True, True)
