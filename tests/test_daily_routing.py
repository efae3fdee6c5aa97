"""Routing from day to day: new posts, answered questions, bots, no match, and chances."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import special

from ptem_spark import InputError, open_run
from ptem_spark.common.units import to_datetime
from ptem_spark.routing.chances import calibrate, chances_of
from tests import replay
from tests.community import START, THEME_WORDS, authority_on
from tests.support import sizes

NEWCOMER, BOT = 777, 888
NOTICE = "Please take the tour, and keep the dough and flour tidy"
TEXTS = [" ".join(THEME_WORDS[n % 4][n // 4 : n // 4 + 4]) for n in range(16)]


def days_posts():
    """Six threads on the first theme. A bot posts in each, and a newcomer answers the first three."""
    rows, time = [], START + pd.Timedelta(days=241)
    for number in range(6):
        question = 9000 + 10 * number
        rows += [
            (question, 1, None, 100, TEXTS[4 * (number % 4)], "", 0),
            (question + 1, 2, question, BOT, None, NOTICE, 1),
        ]
        if number < 3:
            words = " ".join(THEME_WORDS[0][4 * number : 4 * number + 4])
            rows.append((question + 2, 2, question, NEWCOMER, None, words, 5))
    names = ["id", "post_type_id", "parent_id", "owner_user_id", "title", "body", "score"]
    return pd.DataFrame(rows, columns=names).assign(creation_date=time)


def test_the_index_takes_in_a_days_posts(ptem, site_stores, tmp_path):
    store, day = shutil.copytree(site_stores("ptem"), tmp_path / "store"), tmp_path / "day"
    run = open_run(store)
    assert NEWCOMER not in run.route(TEXTS[0], top=100)["user_id"].to_pylist()
    day.mkdir()
    days_posts().to_csv(day / "posts.csv")
    pd.DataFrame({"id": [NEWCOMER], "display_name": ["New"]}).to_csv(day / "users.csv")
    status, out, errors = ptem("update", store, day)
    assert (status, "Took 15 posts" in out, "1 of them new" in out) == (0, True, True), out + errors
    picks = run.route(TEXTS[0], top=100).to_pandas().set_index("user_id")
    assert (picks.display_name[NEWCOMER], BOT in picks.index) == ("New", False)

    days_posts().query("post_type_id == 1").to_csv(asked := tmp_path / "asked.csv")
    assert ptem("route", store, asked, "--output", tmp_path / "out", "--top", 100)[0] == 0
    rows = pd.read_parquet(tmp_path / "out")
    assert set(rows.query(f"user_id == {NEWCOMER}").question_id) == {9030, 9040, 9050}
    out = ptem("route", store, asked, "--output", tmp_path / "out", "--unanswered")[1]
    assert set(pd.read_parquet(tmp_path / "out").question_id) == {9030, 9040, 9050}
    assert "The other 3 have an answer" in out

    # The same posts come again, but the newcomer's have been deleted.
    posts = days_posts()
    posts["deletion_date"] = posts.creation_date.where(posts.owner_user_id == NEWCOMER)
    posts.to_parquet(tmp_path / "again.parquet")
    out = ptem("update", store, tmp_path / "again.parquet")[1]
    assert f"has {run.record.routing.posts + 12} posts" in out
    assert NEWCOMER not in run.route(TEXTS[0], top=100)["user_id"].to_pylist()


def test_answers_in_the_input_count_and_only_limits_the_candidates(ptem, site_stores, tmp_path):
    posts = days_posts().query(f"owner_user_id != {BOT}").replace({NEWCOMER: authority_on(0)})
    posts.to_csv(tmp_path / "posts.csv")
    (tmp_path / "only.txt").write_text(f"{authority_on(0)}\n2\n")
    job = ("route", site_stores("ptem"), tmp_path / "posts.csv", "--output", tmp_path / "out")
    assert ptem(*job, "--only", tmp_path / "only.txt", "--max-per-user", 9)[0] == 0
    picks = pd.read_parquet(tmp_path / "out").sort_values("rank").groupby("question_id").user_id
    assert picks.agg(list).tolist() == [[2]] * 3 + [[authority_on(0), 2]] * 3
    assert ptem(*job, "--unanswered")[0] == 0
    assert set(pd.read_parquet(tmp_path / "out").question_id) == {9030, 9040, 9050}


@pytest.mark.parametrize("text", ["", " ?! ", "How do I reset my password?"])
def test_it_says_when_it_has_no_match(ptem, site_stores, text):
    status, out, _ = ptem("route", site_stores("ptem"), "--text", text)
    assert (status, out.startswith("No match")) == (0, True)
    assert len(open_run(site_stores("ptem")).route(text)) == 0


def test_threads_get_what_one_caller_does(site_stores):
    shared, alone = open_run(site_stores("ptem")), open_run(site_stores("ptem"))
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda text: shared.route(text, tags=["theme1"], top=3), TEXTS))
    assert found == [alone.route(text, tags="<theme1>", top=3) for text in TEXTS]
    assert alone.route(TEXTS[0], only=[2, 3], exclude=3)["user_id"].to_pylist() == [2]
    with pytest.raises(InputError, match="top=0"):
        alone.route("dough", top=0)


def test_calibration_finds_the_true_chances():
    random = np.random.default_rng(0)
    shares = random.beta(0.5, 5, 50_000)
    truth = special.expit(0.7 + 0.6 * special.logit(shares))
    found = calibrate(shares, random.random(len(shares)) < truth, 5_000, 10_000)
    np.testing.assert_allclose(chances_of(shares, found), truth / 2, atol=0.01)


@pytest.mark.integration
@pytest.mark.parametrize("days", sizes(60, 1))
def test_an_updated_index_beats_a_frozen_one_and_its_chances_hold(
    ptem, spark, data, tmp_path, days
):
    name = "onstartups-2013.7z"
    posts = replay.all_posts(spark, data / name, tmp_path)
    cut = int(np.quantile(posts.time[posts.is_question], 0.87))
    until = ("--until", to_datetime(cut).isoformat(), "--topics", 30)
    assert ptem("fit", data / name, "--output", tmp_path / "store", *until)[0] == 0
    found = replay.replay(open_run(tmp_path / "store"), posts, cut, days)
    means = {name: own.mean() for name, own in found.items()}
    print(
        f"\n{name}, {len(found['router'])} questions:", {n: round(m, 3) for n, m in means.items()}
    )
    bins = pd.DataFrame({name: found[name] for name in ("chances", "answered")})
    bins = bins.groupby(pd.cut(bins.chances, [0, 0.02, 0.05, 0.1, 0.2, 1])).agg(["mean", "size"])
    print(bins)
    assert means["router"] > means["frozen router"] * (1.3 if days == 1 else 1)
    assert means["matches"] > 0.97
    assert 1 / 1.5 < means["chances"] / means["answered"] < 1.5
    if days == 1:
        baselines = ("answer count", "InDegree", "recency", "BM25", "similar threads")
        assert means["router"] > max(means[own] for own in baselines)


@pytest.mark.integration
def test_the_beer_site_has_no_match_for_a_password(ptem, data, tmp_path):
    assert ptem("fit", data / "beer-2020.7z", "--output", tmp_path, "--topics", 10)[0] == 0
    texts = "How do I reset my password?", "How long does a stout keep?"
    assert [len(open_run(tmp_path).route(text)) for text in texts] == [0, 10]
