"""route, score and evaluate."""

import json
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from scipy import optimize, special

from ptem_spark.evaluation.metrics import Rankings, paired_interval
from ptem_spark.files.location import Location
from ptem_spark.pipeline import route
from ptem_spark.routing.features import PRIOR_WEIGHTS
from ptem_spark.routing.learning import (
    COUNT_ALONE,
    PRIOR_SD,
    Examples,
    Replay,
    _check,
    fit_weights,
)
from ptem_spark.settings import Parsing
from ptem_spark.sources.layout import find_tables
from ptem_spark.sources.plain_questions import plain_questions
from tests.community import THEME_WORDS, authority_on, topics_of_themes
from tests.support import THREAD_FIT, manifest_of, table_of


@pytest.fixture
def routed(ptem, site_stores, tmp_path):
    """Routes 12 questions. Question n is on theme n % 4, and the first is by that theme's authority."""
    titles = [" ".join(THEME_WORDS[n % 4][n : n + 3]) for n in range(12)]
    owners = [authority_on(0), *[None] * 11]
    pd.DataFrame({"Id": range(12), "Title": titles, "OwnerUserId": owners}).to_csv(
        tmp_path / "new.csv"
    )

    def route(*flags, model="ptem"):
        status, _, errors = ptem(
            "route", site_stores(model), tmp_path / "new.csv", "--output", tmp_path / "out", *flags
        )
        assert status == 0, errors
        return pd.read_parquet(tmp_path / "out").sort_values(["question_id", "rank"])

    return route


@pytest.mark.parametrize("model", ["ptem", "cat"])
def test_the_authority_on_a_questions_topic_comes_first_but_never_the_asker(routed, model):
    rows = routed("--top", 3, model=model)
    assert rows["rank"].tolist() == [1, 2, 3] * 12
    assert rows.query("rank == 1").user_id.tolist()[1:] == [
        authority_on(n % 4) for n in range(1, 12)
    ]
    assert authority_on(0) not in rows.query("question_id == 0").user_id.tolist()
    assert (rows.groupby("question_id").score.diff().dropna() <= 0).all()
    assert rows.reason.str.match("[A-Z0-9]").all()
    assert set(rows.query("user_id == 11").display_name) == {"member 11"}


def test_people_can_be_spared(routed, site, tmp_path):
    (tmp_path / "left.csv").write_bytes(b'\xef\xbb\xbfuser,why\r\n11,left\r\n"21"\r\n')
    everyone = routed("--top", 1000, "--exclude", tmp_path / "left.csv")
    assert (everyone.user_id.nunique(), {11, 21} & set(everyone.user_id)) == (18, set())

    answers = pd.read_parquet(site / "posts.parquet").query("post_type_id == 2")
    idle = answers.creation_date.max() - answers.groupby("owner_user_id").creation_date.max()
    assert set(routed("--top", 1000, "--active-within", 5).user_id) == set(
        idle[idle <= "5 days"].index
    )

    capped = routed("--top", 3, "--max-per-user", 2)
    assert (capped.user_id.value_counts().max(), capped["rank"].tolist()) == (2, [1, 2, 3] * 12)
    assert not capped.duplicated(["question_id", "user_id"]).any()


def test_one_text_is_routed_without_spark_numba_or_nltk(site_stores):
    script = (
        "import sys; from ptem_spark.cli.main import run; assert run(sys.argv[1:]) == 0; "
        "assert not {'pyspark', 'numba', 'nltk'} & set(sys.modules)"
    )
    command = ["route", site_stores("ptem"), "--text", " ".join(THEME_WORDS[2][:4]), "--top", "1"]
    done = subprocess.run(
        [sys.executable, "-c", script, *command], check=True, capture_output=True, text=True
    )
    assert "member 21 (21)" in done.stdout


PLAIN = {
    "Id": [1, 2, 3],
    "Title": [" ".join(THEME_WORDS[0][:3]), None, "<div> & co"],
    "Body": [None, f"<p>{THEME_WORDS[1][0]}</p>", ""],
    "Tags": ["<theme2><x>", "['theme1', \"y\"]", None],
    "OwnerUserId": [11, None, 101],
    "CreationDate": pd.to_datetime(["2024-01-31 10:00:00.5", None, None]),
}
WRITERS = {
    "new.csv": pd.DataFrame.to_csv,
    "new.parquet": pd.DataFrame.to_parquet,
    "new.jsonl": partial(pd.DataFrame.to_json, orient="records", lines=True, date_format="iso"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_few_plain_questions_need_no_jvm_and_get_what_spark_gives(
    ptem, site_stores, tmp_path, monkeypatch, name
):
    ids = {"Id": ["a-1", "b", "3"]} if name == "new.jsonl" else {}
    WRITERS[name](pd.DataFrame(PLAIN | ids), tmp_path / name)
    arguments, found = (
        ("route", site_stores("ptem"), tmp_path / name, "--output", tmp_path / "out"),
        [],
    )
    for unused, stand_in in (("applying", None), ("plain_questions", lambda *given: None)):
        with monkeypatch.context() as patch:
            patch.setattr(route, unused, stand_in)
            status, out, errors = ptem(*arguments)
        assert status == 0, errors
        found.append((out, pq.read_table(tmp_path / "out").sort_by("question_id")))
    assert found[0] == found[1]


@pytest.mark.parametrize(
    "change",
    [
        *(
            {"Id": ids}
            for ids in ([1, 1, 2], [1, None, 2], ["1.2E+11", "2", "3"], [" 1", "2", "3"])
        ),
        *({"PostTypeId": kinds} for kinds in ([1, 2, 1], [1, None, 1])),
        *({"CreationDate": date} for date in ("2024-02-30", "01/02/2024", "soon")),
        {"DeletionDate": "2024-01-31"},
        {"Score": "many"},
        {"Tags": [["a"], [], []]},
        {"title": "twice"},
    ],
)
def test_questions_that_need_a_decision_are_left_to_spark(tmp_path, change):
    def read(columns):
        pd.DataFrame(columns).to_parquet(path := tmp_path / "new.parquet")
        return plain_questions(find_tables(str(path), Location.of(tmp_path), Parsing()), Parsing())

    assert (len(read(PLAIN)), read(PLAIN | change)) == (3, None)


def test_an_output_folder_with_other_content_is_left_alone(ptem, site, site_stores, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    status, _, errors = ptem("route", site_stores("ptem"), site, "--output", tmp_path)
    assert (status, "notes.txt" in errors, len(list(tmp_path.iterdir()))) == (2, True, 1)


def test_the_blend_is_the_maximum_of_its_posterior_and_yields_to_a_better_answer_count():
    random, prior = np.random.default_rng(0), np.array(list(PRIOR_WEIGHTS.values()))
    features, offsets = random.normal(size=(80, 6, len(prior))), random.normal(size=(80, 6))
    worth = np.eye(6)[features[..., 0].argmax(axis=1)]

    def loss(weights):
        chances = special.log_softmax(features @ weights + offsets, axis=1)
        return ((weights - prior) ** 2).sum() / 2 / PRIOR_SD**2 - (worth * chances).sum()

    examples = [Examples(features, offsets, worth)]
    np.testing.assert_allclose(
        list(fit_weights(examples).values()), optimize.minimize(loss, prior).x, atol=1e-3
    )
    ranks = random.random(50)
    assert Replay(examples, _check(ranks / 2, ranks)).weights() == COUNT_ALONE
    assert Replay(examples, _check(ranks, ranks / 2)).weights() != COUNT_ALONE


def test_metrics_against_sums_by_hand():
    tally, scores = Rankings("task"), np.array([[3.0, 2, 1], [1, 1, -np.inf], [1, 2, 3]])
    tally.add(
        "method", scores, np.array([1, 0, -1]), np.array([[0, 1, 1], [1, 0, 0], [1, 0, 0]], bool)
    )
    values = {row["metric"]: row["value"] for row in tally.metrics("method")}
    assert (values["mrr"], values["precision@1"], values["precision@5"]) == (
        (1 / 2 + 1 / 1.5) / 2,
        0,
        1,
    )
    assert values["ndcg@10"] == pytest.approx(
        ((3 / np.log2(3) + 1 / 2) / (3 + 1 / np.log2(3)) + 1) / 2
    )
    gaps = np.random.default_rng(0).normal(1, 2, 400)
    np.testing.assert_allclose(
        paired_interval(gaps), gaps.mean() + np.array([-1.96, 1.96]) * gaps.std() / 20, atol=0.02
    )


def test_score_follows_the_model_for_known_and_unseen_users(ptem, site, site_stores, tmp_path):
    store, posts = site_stores("ptem"), pd.read_parquet(site / "posts.parquet")
    new = (
        posts.query("owner_user_id == 11")
        .iloc[[0, 0, 0]]
        .assign(id=[9001, 9002, 9003], score=[40, 0, 0])
    )
    new = new.assign(
        owner_user_id=[11, 11, 777],
        creation_date=pd.to_datetime(["2021-01-01", "2021-01-02", "2021-01-02"]),
    )
    pd.concat([posts[:50], new]).to_parquet(tmp_path / "later.parquet")
    assert ptem("score", store, tmp_path / "later.parquet", "--output", tmp_path / "out")[0] == 0
    scores = pd.read_parquet(tmp_path / "out").sort_values("answer_id")
    own = table_of(store, "answers").to_pandas().query("user_id == 11")
    assert (scores.answer_id.tolist(), scores.known_user.tolist()) == (
        [9001, 9002, 9003],
        [True, True, False],
    )
    assert set(scores.topic) == set(own.topic)
    days = (
        new.creation_date - pd.Timestamp(manifest_of(store)["corpus"]["origin"]).tz_localize(None)
    ) / pd.Timedelta(days=1)
    np.testing.assert_allclose(scores.popularity, [own.votes.sum(), own.votes.sum() + 40, 0] / days)
    assert scores.expected_votes.min() == scores.expected_votes.iloc[2] > 0
    assert ptem("score", site_stores("cat"), site, "--output", tmp_path / "out")[0] == 2


def test_mrr_of_all_counts_a_best_responder_who_is_no_candidate_as_zero():
    rankings, best = Rankings("routing"), np.array([0, -1, 1, -1])
    rankings.add("router", np.tile([2.0, 1.0], (4, 1)), best, np.ones((4, 2), bool))
    found = {row["metric"]: (row["value"], row["threads"]) for row in rankings.metrics("router")}
    assert (found["mrr"], found["mrr of all"]) == ((0.75, 2), (0.375, 4))


def test_score_takes_an_answers_context_and_gives_questions_a_topic(
    ptem, spark, site_stores, tmp_path
):
    store, topic_of = site_stores("ptem"), topics_of_themes(site_stores("ptem"))
    own, asked = THEME_WORDS[1][1], THEME_WORDS[2][1]
    answer = {"post_type_id": 2, "owner_user_id": 777, "body": f"{own} {own}"}
    rows = [
        # The title outweighs the answer's two words only if it counts several times.
        {"id": 9001, "post_type_id": 1, "owner_user_id": 100, "title": asked, "body": "unheard"},
        answer | {"id": 9002, "parent_id": 9001},
        answer | {"id": 9003, "parent_id": 8000},
    ]
    posts = pd.DataFrame(rows).assign(creation_date=pd.Timestamp("2021-01-01"), score=0)
    posts.to_parquet(source := tmp_path / "new.parquet")
    assert "topics of 1 question " in ptem("score", store, source, "--output", tmp_path / "out")[1]
    scores = pd.read_parquet(tmp_path / "out").set_index("answer_id")
    assert scores.topic.to_dict() == {9002: topic_of[2], 9003: topic_of[1]}
    questions = spark.read.parquet(str(tmp_path / "out" / "_questions"))
    assert [tuple(row)[:2] for row in questions.collect()] == [(9001, topic_of[2])]


@pytest.fixture
def evaluate(ptem, tmp_path):
    """Gives the tables and the summary."""

    def evaluated(name, tables, *flags):
        (folder := tmp_path / name).mkdir()
        for role, table in tables.items():
            table.to_parquet(folder / f"{role}.parquet")
        flags = ("--output", folder / "out", "--sweeps", 30, *THREAD_FIT, *flags)
        status, out, errors = ptem("evaluate", folder, *flags)
        assert (status, "InDegree + ART" in out) == (0, True), errors
        names = ("predictions", "perplexity", "metrics")
        found = {table: pd.read_parquet(folder / "out" / table) for table in names}
        page = (folder / "out" / "report.html").read_text()
        return found, json.loads((folder / "out" / "evaluation.json").read_text()), page

    return evaluated


def votes_of(posts):
    """Each vote and acceptance is given on the day of its answer."""
    answers = posts.query("post_type_id == 2").rename(columns={"id": "post_id"})
    accepted = answers[answers.post_id.isin(posts.accepted_answer_id)].assign(vote_type_id=1)
    upvotes = answers.loc[answers.index.repeat(answers.score)].assign(vote_type_id=2)
    votes = pd.concat([accepted, upvotes])[["post_id", "vote_type_id", "creation_date"]]
    return votes.assign(creation_date=votes.creation_date.dt.floor("D"))


@pytest.mark.integration
def test_nothing_from_after_the_cut_reaches_a_prediction(evaluate, site):
    posts = pd.read_parquet(site / "posts.parquet")
    first, summary, page = evaluate("first", {"posts": posts, "votes": votes_of(posts)})
    cut = pd.Timestamp(summary["cut"]).tz_localize(None)
    later = posts.assign(accepted_answer_id=posts.accepted_answer_id + 1, score=range(len(posts)))
    later.loc[(posts.creation_date >= cut) & (posts.post_type_id == 2), "body"] += " unheard"
    votes = pd.concat([votes_of(posts), votes_of(later[:60]).assign(creation_date=cut.floor("D"))])
    second = evaluate("second", {"posts": later, "votes": votes})[0]
    assert first["predictions"].equals(second["predictions"])
    assert first["perplexity"].equals(second["perplexity"])
    assert not first["metrics"].equals(second["metrics"])
    mrr = first["metrics"].query("task == 'routing' and metric == 'mrr'").set_index("method")
    assert (mrr.value["router"], mrr.ci_low["answer count"] > 0) == (1, True)
    found = first["metrics"].set_index(["task", "metric", "method"]).value.sort_index()
    assert found["tags", "ami"].keys().tolist() == ["ART", "AT", "C-AT", "LDA", "NMF", "PTEM"]
    assert found["tags", "ami"][["PTEM", "NMF"]].tolist() == pytest.approx([1, 1])
    assert "NMF" in page
    assert found["expertise", "pairs ordered"][["expertise", "score"]].min() > 0.8
    curves = first["perplexity"].groupby("model").perplexity
    assert (curves.last() < 20).all()  # A theme has 15 words, and the site over 60.
    assert (summary["warnings"], "as the votes table has them" in page) == ([], True)


@pytest.mark.integration
def test_a_random_split_routes_only_from_the_past_and_says_what_leaks(evaluate, site):
    posts = pd.read_parquet(site / "posts.parquet")
    tables, summary, page = evaluate("random", {"posts": posts}, "--split", "random")
    asked = tables["predictions"].merge(posts, left_on="question_id", right_on="id")
    first, newest = asked.groupby("task").creation_date.min(), posts.creation_date.quantile(0.85)
    assert first["interactions"] < newest < min(first["routing"], first["ablation"])
    assert [warning["code"] for warning in summary["warnings"]] == ["later_votes", "random_split"]
    assert "given after the cut" in page


@pytest.mark.slow
def test_nothing_from_a_randomly_held_out_thread_reaches_the_author_models(evaluate, site):
    posts = pd.read_parquet(site / "posts.parquet")
    first = evaluate("first", {"posts": posts}, "--split", "random")[0]
    picks = first["predictions"].query("task == 'interactions'")
    held = posts.parent_id.fillna(posts.id).isin(picks.question_id)
    answers = held & (posts.post_type_id == 2)
    posts.loc[held, "accepted_answer_id"] += 1
    posts.loc[answers, "score"] = range(answers.sum())
    posts.loc[answers, "body"] += " unheard"
    second = evaluate("second", {"posts": posts}, "--split", "random")[0]
    assert picks.equals(second["predictions"].query("task == 'interactions'"))
    assert first["perplexity"].equals(second["perplexity"])
    assert not first["metrics"].equals(second["metrics"])


@pytest.mark.slow
def test_routing_on_onstartups_reproduces_the_baselines_and_beats_them(ptem, data, tmp_path):
    flags = ("--topics", 30, "--sweeps", 20)
    assert ptem("evaluate", data / "onstartups-2013.7z", "--output", tmp_path, *flags)[0] == 0
    rows = pd.read_parquet(tmp_path / "metrics").query("task == 'routing' and metric == 'mrr'")
    mrr = rows.set_index("method").value
    assert json.loads((tmp_path / "evaluation.json").read_text())["counted_questions"] == 370
    assert mrr[["answer count", "InDegree", "recency"]].round(3).tolist() == [0.070, 0.112, 0.208]
    assert mrr["router"] >= 1.4 * mrr[["answer count", "InDegree", "recency", "BM25"]].max()
