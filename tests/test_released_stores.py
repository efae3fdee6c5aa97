"""Stores that earlier releases wrote."""

import pytest

from ptem_spark import open_run
from tests.community import authority_on, community
from tests.support import (
    command,
    contents,
    latest,
    manifest_of,
    released_store,
    table_of,
    warnings_of,
)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "0.3.0"])
def test_a_released_store_opens_whole(release, tmp_path):
    store = released_store(release, tmp_path)
    old = open_run(store)
    assert old.table_names == sorted(path.name for path in latest(store).iterdir() if path.is_dir())
    assert len(old.table("answers")) == old.manifest["corpus"]["answers"]
    assert all(len(old.table(name)) for name in old.table_names)
    user = old.table("users")["user_id"][0]
    lacking = old.manifest["fit"]["topics"] * (release < "0.3.0")
    assert old.table("topics")["top_tags"].null_count == lacking
    assert command("label", store, "--topic", 0, "Named")[0] == 0
    assert "Topic 0: Named" in command("show", store, "--topic", 0)[1]
    for name, *flags in (["show"], ["show", "--topic", 0], ["show", "--user", user], ["report"]):
        assert command(name, store, *flags)[0] == 0


@pytest.mark.integration
def test_a_store_of_0_1_0_scores_and_routes_after_a_refit(ptem, forum, tmp_path):
    store = released_store("0.1.0", tmp_path)
    old = latest(store).name
    assert ptem("score", store, forum, "--output", tmp_path / "scores")[0] == 0
    assert "ptem refit" in ptem("route", store, "--text", "dough")[2]
    assert ptem("refit", forum, "--output", store)[0] == 0
    assert manifest_of(store)["lineage"]["previous_run"] == old
    assert "What changed" in (latest(store) / "report.html").read_text()
    assert ptem("route", store, "--text", "dough")[0] == 0
    assert "`ptem fit` would give better topics" in warnings_of(store)["old_topic_settings"]


@pytest.mark.integration
def test_a_store_of_0_2_0_routes_scores_and_refits_with_its_topic_ids(ptem, tmp_path):
    store, posts = released_store("0.2.0", tmp_path), community(90)[0]
    old, before = latest(store), table_of(store, "answers").to_pandas()
    written, words = contents(old), set(table_of(store, "topic_words")["word"].to_pylist())
    posts.to_parquet(source := tmp_path / "posts.parquet")
    assert f"({authority_on(0)})" in ptem("route", store, "--text", "dough flour", "--top", 1)[1]
    assert "for 90 questions" in ptem("route", store, source, "--output", tmp_path / "routed")[1]
    status, out, errors = ptem("score", store, source, "--output", tmp_path / "scores")
    assert (status, "scores of" in out, "no record of the answers" in errors) == (0, True, True)
    settings = open_run(store).manifest["settings"]
    assert ptem("refit", source, "--output", store)[0] == 0
    assert (manifest_of(store)["settings"], settings["context"]) == (settings, False)
    assert list(warnings_of(store)) == ["old_topic_settings"]
    both = before.merge(table_of(store, "answers").to_pandas(), on="answer_id")
    assert (len(both), (both.topic_x == both.topic_y).all()) == (len(before), True)
    assert (manifest_of(store)["lineage"]["previous_run"], contents(old)) == (old.name, written)
    assert set(table_of(store, "topic_words")["word"].to_pylist()) == words


def test_a_store_of_0_3_0_routes_and_refits_with_its_topic_ids(ptem, tmp_path):
    store = released_store("0.3.0", tmp_path)
    before = table_of(store, "answers").to_pandas()
    community(90)[0].to_parquet(source := tmp_path / "posts.parquet")
    assert f"({authority_on(0)})" in ptem("route", store, "--text", "dough flour", "--top", 1)[1]
    assert ptem("refit", source, "--output", store)[0] == 0
    both = before.merge(table_of(store, "answers").to_pandas(), on="answer_id")
    assert (len(both), (both.topic_x == both.topic_y).all()) == (len(before), True)
