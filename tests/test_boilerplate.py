import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ptem_spark.corpus.boilerplate import Boilerplate, find_boilerplate
from ptem_spark.corpus.posts import read_posts
from ptem_spark.corpus.text import TextRules
from tests.preparing import forum_in, posts_in

NOTICE = "bot action performed automatically w1 contact moderators w1 w2"


def drawn(posts, words=10, length=9, skew=0.0, line=1000):
    """Texts of words that are drawn one by one."""
    chances = np.arange(1, words + 1) ** -skew
    rows = np.random.default_rng(0).choice(words, (posts, length), p=chances / chances.sum())
    return [
        "".join(
            f"w{word}" + " \n"[(place + 1) % line == 0] for place, word in enumerate(row)
        ).strip()
        for row in rows
    ]


def cleaned(texts, threads=None):
    found = find_boilerplate(pa.array(texts), pa.array(threads or range(len(texts))))
    return found.removed_from(pa.array(texts)).to_pylist()


@pytest.mark.parametrize(
    "shape, every",
    [
        ("{} " + NOTICE, 2),
        (NOTICE + " {}", 1),
        ("{}\nann lee acme ltd", 25),
        ("description\n{}\nexpected behaviour\nsteps reproduce bug", 4),
    ],
    ids=["notice", "in every post", "signature", "template"],
)
def test_boilerplate_goes_and_the_same_words_stay_elsewhere(shape, every):
    own = drawn(180)
    assert cleaned([text if n % every else shape.format(text) for n, text in enumerate(own)]) == own


def test_a_bots_whole_post_goes():
    own = drawn(60)
    assert cleaned(own + [NOTICE] * 90) == own + [""] * 90


@pytest.mark.parametrize(
    "shape",
    [
        {"posts": 5000},
        {"posts": 3000, "words": 5, "length": 30},
        {"posts": 1000, "words": 200, "length": 200, "skew": 1.5},
        {"posts": 3000, "length": 12, "line": 2},
        {"posts": 3000, "length": 12, "line": 3},
        {"posts": 300, "line": 1},
    ],
)
def test_what_repeats_by_chance_stays(shape):
    texts = drawn(**shape)
    assert cleaned(texts) == [text.replace("\n", " ") for text in texts]


def test_what_one_thread_repeats_stays():
    texts = drawn(100) + [NOTICE] * 20
    assert cleaned(texts, [*range(100), *[0] * 20]) == texts


def test_the_order_of_posts_is_no_matter():
    texts = pa.array([f"{text} {NOTICE}" for text in drawn(100)])
    threads = pa.array(range(100))
    found = find_boilerplate(texts, threads)
    assert found.passages
    assert find_boilerplate(texts[::-1], threads[::-1]) == found


def test_new_posts_lose_the_boilerplate_of_the_site(spark, tmp_path):
    own = drawn(40)
    rows = pd.DataFrame({"id": range(1, 41), "body": [f"{text}\n\n{NOTICE}" for text in own]})
    rows = rows.assign(post_type_id=1, owner_user_id=1, score=1, title="C# title")
    rows = rows.assign(parent_id=None, creation_date="2020-01-01")
    rows.to_csv(tmp_path / "site.csv", index=False)
    rows[:1].to_csv(tmp_path / "new.csv", index=False)
    with posts_in(spark, tmp_path / "site.csv", tmp_path) as site:
        found = site.frame.select("text", "length", "title_length").collect()
    assert sorted(map(tuple, found)) == sorted((f"c# title {text}", 11, 2) for text in own)

    stored = Boilerplate.from_rows(site.boilerplate.to_table().to_pylist())
    forum = forum_in(spark, tmp_path / "new.csv", tmp_path)
    with read_posts(forum, TextRules(), False, stored) as new:
        assert new.frame.first().text == f"c# title {own[0]}"
