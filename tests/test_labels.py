"""What describes a topic: its words, tags and threads, and the name that a person gives it."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ptem_spark import open_run
from ptem_spark.corpus.shard_files import OWN, TITLE
from ptem_spark.ml import PTEMModel
from ptem_spark.models.distinctive import relevance, signatures, typical_threads
from ptem_spark.pipeline.job import Job
from ptem_spark.results.labels import inherited_keys, labels_from, with_names
from ptem_spark.routing.router import Router
from ptem_spark.store.naming import name_topic
from tests.community import THEME_WORDS, community, topics_of_themes
from tests.support import command, contents, latest, released_store, table_of


def test_words_are_ranked_by_how_distinctive_they_are_and_a_rare_one_cannot_win():
    # Word 0 is everywhere, 1 and 2 are the subjects, and only the tiny topic has word 3.
    counts = np.full((60, 2), [5000.0, 3.0])
    counts[:4] = [[90_000, 60], [40_000, 1e-3], [900, 30], [1e-3, 2]]
    words = counts / counts.sum(axis=0)
    plain = np.log(words) - 0.5 * np.log(counts.sum(axis=1, keepdims=True) / counts.sum())
    assert (words[:, 1].argmax(), np.argsort(-plain[:, 1])[:2].tolist()) == (0, [3, 2])
    found = relevance(words, counts.sum(axis=0))[:, 1]
    assert (found.argmax(), found[3]) == (2, 0)
    assert np.log(found[[0, 2]]) == pytest.approx(plain[[0, 2], 1], abs=0.01)


def test_labels_are_unique_and_do_not_repeat_a_word():
    tops = ["ale hop malt pale", "hop ale malt dark", "teaching teacher exam class", "", ""]
    assert labels_from([words.split() for words in tops]) == [
        "ale, hop, malt, pale",
        "hop, ale, malt, dark",
        "teaching, exam, class",
        "(no answers)",
        "(no answers) (topic 4)",
    ]
    assert with_names(["ale", "hop"], {1: "Ale"}) == ["ale (topic 0)", "Ale"]


def test_a_typical_thread_has_the_topics_own_words_and_is_listed_once():
    words = np.array([[0.5, 0.2, 0.2, 0.05, 0.05], [0.5, 0.05, 0.05, 0.2, 0.2]]).T
    rows = [
        ("everyday", "a", [0, 0, 0, 0], []),
        ("mixed", "b", [1, 2, 3, 4], []),
        ("typical", "c", [1, 1, 2, 2], []),
        ("typical", "c", [0, 0, 3, 4], []),
        ("titled", "d", [1, 2], [1, 2]),
        ("untitled", None, [1, 1, 2, 2], []),
        (None, None, [1, 1, 2, 2], []),
        ("other", "e", [0], []),
    ]
    ids, titles, texts, headings = zip(*rows, strict=True)
    both = list(zip(texts, headings, strict=True))
    shard = {
        "question_id": ids,
        "title": titles,
        "words": [text + title for text, title in both],
        "parts": [[OWN] * len(text) + [TITLE] * len(title) for text, title in both],
    }
    found = typical_threads(pa.table(shard), np.array([0] * 7 + [1]), signatures(words, np.ones(2)))
    expected = ["titled", "typical", "mixed", "everyday", "untitled", "other"]
    assert found["question_id"].to_pylist() == expected


@pytest.mark.parametrize("model", ["ptem", "cat"])
def test_each_topic_has_its_themes_words_tag_and_threads(site, site_stores, model):
    store, posts = site_stores(model), pd.read_parquet(site / "posts.parquet").set_index("id")
    topics, threads = (table_of(store, name).to_pandas() for name in ("topics", "topic_threads"))
    shown, page = command("show", store)[1], (latest(store) / "report.html").read_text()
    for theme, topic in enumerate(topics_of_themes(store)):
        own, tag = threads[threads.topic == topic], f"theme{theme}"
        assert topics.label[topic].split(", ")[0] in THEME_WORDS[theme]
        assert (topics.top_tags[topic][0], tag in shown, tag in page) == (tag, True, True)
        assert posts.tags[own.question_id.astype(int)].tolist() == [f"<{tag}>"] * 5
        assert own.question_id.iloc[4] in command("show", store, "--topic", topic)[1]


def test_a_name_shows_everywhere_changes_no_table_and_can_be_removed(site_stores, tmp_path):
    store, name = shutil.copytree(site_stores("ptem"), tmp_path / "store"), "<b>[red]Bread"
    topic, before = topics_of_themes(store)[0], contents(store, but="report.html")
    words = open_run(store).labels[topic]
    command("report", store, "--site-url", "https://forum.example/?a=1&q={id}")
    assert command("label", store, "--topic", topic, name)[0] == 0
    assert contents(latest(store), but="report.html").items() <= before.items()
    page = (latest(store) / "report.html").read_text()
    assert ("<h3>&lt;b&gt;[red]Bread</h3>" in page, f"<h3>{words}</h3>" in page) == (True, False)
    assert 'href="https://forum.example/?a=1&amp;q=' in page
    for flags in ([], ["--topic", topic], ["--user", 1]):
        assert name in command("show", store, *flags)[1]
    assert Router.open(open_run(store)).labels[topic] == name

    (model := PTEMModel.load(str(store))).save(saved := str(tmp_path / "saved"))
    model.write().overwrite().save(saved)
    assert PTEMModel.load(saved).table("topics").collect()[topic].label == name

    assert command("label", store, "--topic", topic, "--remove")[0] == 0
    assert contents(store, but="report.html") == before
    assert f"<h3>{words}</h3>" in (latest(store) / "report.html").read_text()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--topic", 9, "Ale"], "no topic 9"),
        (["--topic", 1, " taken "], 'Topic 0 is already called "Taken"'),
        (["--topic", 1, " "], "is empty"),
        (["--topic", 1, "a" * 81], "at most 80"),
        (["--topic", 1, "a\x1b[2J"], "control character"),
        (["--topic", 1, "caf\udce9"], "not UTF-8"),
        (["--topic", 1], "NAME or --remove"),
        (["--topic", 0, "Ale", "--remove"], "NAME or --remove"),
        (["--topic", 1, "--remove"], "no name to remove"),
    ],
)
def test_a_bad_name_is_refused_and_changes_nothing(tmp_path, words, cause):
    name_topic(store := released_store("0.2.0", tmp_path), 0, "Taken")
    before = contents(store)
    status, _, errors = command("label", store, *words)
    assert (status, cause in errors, contents(store)) == (2, True, before)


def test_label_makes_no_store_and_needs_no_spark(tmp_path):
    assert command("label", tmp_path / "absent", "--topic", 0, "Ale")[0] == 2
    assert not (tmp_path / "absent").exists()
    words = ["label", str(released_store("0.2.0", tmp_path)), "--topic", "0", "Ale"]
    script = f"import sys, ptem_spark.cli.main as m; sys.exit(m.run({words}) or 'pyspark' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_name_follows_a_renumbered_topic_and_not_a_new_one():
    changes = [
        {"kind": "topic", "change": "new", "topic": 0, "previous_topic": None},
        {"kind": "topic", "change": "renumbered", "topic": 1, "previous_topic": 2},
        {"kind": "topic", "change": "retired", "topic": None, "previous_topic": 0},
        {"kind": "expert", "change": "rising", "topic": 0, "previous_topic": 0},
    ]
    assert inherited_keys(["x", "y"], ["a", "b", "c"], changes) == ["x", "c"]


def test_names_pass_through_a_refit_even_if_given_while_it_runs(ptem, tmp_path, monkeypatch):
    store, publish = released_store("0.2.0", tmp_path), Job.publish
    community(90)[0].to_parquet(source := tmp_path / "posts.parquet")
    name_topic(store, 1, "Early")

    def name_then_publish(job, run):
        name_topic(store, 2, "Belated")
        return publish(job, run)

    monkeypatch.setattr(Job, "publish", name_then_publish)
    assert ptem("refit", source, "--output", store, "--keep", 1, "--routing-posts", 0)[0] == 0
    assert open_run(store).labels[1:3] == ["Early", "Belated"]
    assert table_of(store, "topics")["label"][1].as_py() == "Early"
    assert set(table_of(store, "topic_threads")["topic"].to_pylist()) == {0, 1, 2, 3}
    assert (latest(store) / "report.html").read_text().count(">Belated<") >= 2
    name_topic(store, 1, None)
    assert "Early" not in str([open_run(store).rows(name) for name in ("topics", "changes")])
