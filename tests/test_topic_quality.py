"""The fit's judgement of its own topics."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import adjusted_mutual_info_score

from ptem_spark import open_run
from ptem_spark.models.tag_agreement import adjusted_mutual_information, tag_counts
from ptem_spark.results.manifest import TopicQuality
from ptem_spark.results.quality import described, old_settings_warnings, separation_warnings
from ptem_spark.settings import Settings
from tests.community import community
from tests.support import (
    THREAD_FIT,
    cross_table,
    latest,
    manifest_of,
    released_store,
    table_of,
)

SOUND = TopicQuality(
    largest_share=0.3,
    start_agreement=0.6,
    tag_agreement=0.15,
    tagged=900,
    subjects=20,
    tags_in_fit=False,
)


@pytest.mark.parametrize(("documents", "topics"), [(12, 5), (400, 1), (400, 40), (50_000, 3)])
def test_ami_is_scikit_learns(documents, topics):
    random = np.random.default_rng(documents)
    subjects = random.zipf(1.5, documents) % 30
    found = (
        np.where(random.random(documents) < 0.5, subjects, random.permutation(subjects)) % topics
    )
    assert adjusted_mutual_information(cross_table(subjects, found)) == pytest.approx(
        adjusted_mutual_info_score(subjects, found), abs=1e-9
    )


def test_there_is_no_ami_without_two_subjects():
    tables = np.zeros((30, 4), int), np.array([[5, 5], [0, 0]]), np.eye(2, dtype=int)
    assert [adjusted_mutual_information(table) for table in tables] == [None] * 3


def test_a_subject_is_the_rarest_of_the_thirty_commonest_tags():
    tags = [f"t{place}" for place in range(60_000)]
    documents = pa.chunked_array([["t0 T29 t30", None], ["t59999", "t3 t3 unknown", "t3"]])
    found = tag_counts(documents, np.array([0, 0, 1, 1, -1]), tags, 2)
    assert np.argwhere(found["by_subject"]).tolist() == [[3, 1], [29, 0]]
    assert np.argwhere(found["by_tag"]).tolist() == [[0, 0], [3, 1], [29, 0], [30, 0], [59999, 1]]
    assert found["by_tag"].max() == 1


@pytest.mark.integration
def test_a_fit_that_ignores_the_tags_measures_that_and_says_so_first(ptem, tmp_path):
    posts, random = community(600)[0], np.random.default_rng(1)
    asked = posts.post_type_id == 1
    drawn = [sorted({f"t{n}" for n in random.integers(45, size=3)}) for _ in range(asked.sum())]
    posts.loc[asked, "tags"] = ["".join(f"<{tag}>" for tag in own) for own in drawn]
    posts.to_parquet(tmp_path / "posts.parquet")
    flags = ("--output", store := tmp_path / "store", *THREAD_FIT, "--routing-posts", 0)
    out = ptem("fit", tmp_path / "posts.parquet", *flags)[1]

    uses = Counter(tag for own in drawn for tag in own)
    common = sorted(uses, key=lambda tag: (-uses[tag], tag))[:30]
    rarest = [max(set(own) & set(common), key=common.index, default=None) for own in drawn]
    answers = table_of(store, "answers").to_pandas()
    tagged = answers.assign(tag=answers.question_id.map(pd.Series(rarest, posts.id[asked])))
    tagged, manifest = tagged.dropna(subset="tag"), manifest_of(store)
    quality, first = manifest["topic_quality"], manifest["warnings"][0]
    assert (quality["tagged"], quality["tag_agreement"], quality["largest_share"]) == pytest.approx(
        (
            len(tagged),
            adjusted_mutual_info_score(tagged.tag, tagged.topic),
            answers.topic.value_counts(normalize=True).max(),
        )
    )
    assert (first["code"], out.splitlines()[1]) == (
        "topics_not_separated",
        f"Warning: {first['text']}",
    )
    for text in (out, (latest(store) / "report.html").read_text()):
        assert f"agree with their tags at AMI {quality['tag_agreement']:.2f}" in text


@pytest.mark.parametrize(
    ("topics", "fitted", "measures", "said"),
    [
        ("10", 10, {}, None),
        ("10", 10, {"largest_share": 0.95, "tag_agreement": 0.03}, "holds 95% of the answers, and"),
        ("10", 10, {"largest_share": 0.6, "tag_agreement": None}, "holds 60%"),
        ("10", 10, {"largest_share": 0.6, "tag_agreement": 0.4}, None),
        ("10", 10, {"largest_share": 0.6, "tag_agreement": 0.4, "tags_in_fit": True}, "holds 60%"),
        ("3", 3, {"largest_share": 0.6}, None),
        ("10", 10, {"tag_agreement": 0.0, "tagged": 50}, None),
        ("10", 10, {"tag_agreement": 0.0, "subjects": 1.2}, None),
        ("10", 10, {"start_agreement": 0.2}, "NMI 0.20"),
        ("auto", 1, {"largest_share": 1, "tag_agreement": None}, "holds 100%"),
        ("1", 1, {"largest_share": 1, "tag_agreement": 0.0}, None),
        ("2", 2, {"largest_share": 0.95, "start_agreement": 0.1}, None),
    ],
)
def test_only_a_fit_that_did_not_separate_subjects_is_warned_of(topics, fitted, measures, said):
    quality = SOUND.model_copy(update=measures)
    found = separation_warnings(quality, Settings(topics=topics), fitted, "answers", None)
    assert [said in warning["text"] for warning in found] == ([True] if said else [])


def test_tags_that_the_fit_saw_are_called_no_fair_judge():
    seen = SOUND.model_copy(update={"tags_in_fit": True})
    said = (" ".join(described(quality, "answers", "answers")) for quality in (SOUND, seen))
    assert ["no fair judge" in text for text in said] == [False, True]


def test_the_advice_to_fit_anew_lasts_as_long_as_the_old_settings(tmp_path):
    old = open_run(released_store("0.2.0", tmp_path)).record
    advice = old_settings_warnings(old.settings, old)
    refitted = old.model_copy(update={"is_upgraded": False, "warnings": advice})
    chosen = refitted.model_copy(update={"warnings": []})
    assert (len(advice), old_settings_warnings(old.settings, refitted)) == (1, advice)
    for settings, previous in (
        (Settings(), refitted),
        (Settings(preset="paper"), old),
        (old.settings, chosen),
        (old.settings, None),
    ):
        assert old_settings_warnings(settings, previous) == []
