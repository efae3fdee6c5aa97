"""Expert lists, `score`, subsets, and forums with no votes."""

import numpy as np
import pandas as pd
import pytest

from ptem_spark.corpus.answer_corpus import prepare_answers
from ptem_spark.corpus.discussions import Discussions
from ptem_spark.corpus.gathering import gather
from ptem_spark.corpus.splits import Split, _dated_questions, _without
from ptem_spark.evaluation.expertise import expertise_metrics
from ptem_spark.files.location import Location
from ptem_spark.files.parquet import read_table
from ptem_spark.fit.writing import write_result
from ptem_spark.models.lineage import PreviousRun
from ptem_spark.models.ptem.prediction import Predictor, word_counts
from ptem_spark.pipeline.evaluate import unseen_answers
from ptem_spark.settings import Settings
from ptem_spark.store.drafts import Draft
from tests.community import authority_on, topics_of_themes
from tests.preparing import documents_of, posts_in
from tests.support import (
    THREAD_FIT,
    fit_shards,
    fitter_for,
    make_corpus,
    manifest_of,
    table_of,
    warnings_of,
)

SPECIALIST, GENERALIST, LUCKY, BRIEF, GONE = range(5)
DAY = 86_400_000_000


def planted_site(folder, extra=0):
    """Everyone has 12 answers on each of topics 0 to 2. On topic 3, nobody has three."""
    random, rows = np.random.default_rng(0), []
    for user in range(60):
        for number, topic in enumerate([0, 1, 2] * 12 + [3, 3] + [0] * extra * (user == 7)):
            is_good = user in (GENERALIST, GONE, BRIEF) or (user, topic) == (SPECIALIST, 0)
            votes = random.poisson(2 * np.exp(1.2 * is_good + random.normal(0, 0.4)))
            votes = {(LUCKY, 0): 500}.get((user, number), 30 if number >= 38 else votes)
            if user != BRIEF or number < 6:
                rows.append(
                    (user, topic, votes, (number * (10 if user == GONE else 60) + user) * DAY)
                )
    users, topics, votes, times = np.array(rows).T
    texts = [[2 * topic, 2 * topic + 1] * 10 for topic in topics]
    return make_corpus(folder, users, texts, votes, np.zeros(len(rows)), times)


def experts_by_theme(tables):
    topics = tables["topics"].to_pandas()
    themes = {row.topic: int(row.top_words[0][1:]) // 2 for row in topics.itertuples()}
    return tables["experts"].to_pandas().assign(theme=lambda rows: rows.topic.map(themes))


def test_experts_have_evidence_and_specialists_are_told_apart(tmp_path):
    tables = fit_shards(planted_site(tmp_path), Settings(topics=4), tmp_path)
    experts = experts_by_theme(tables)
    assert (experts.answers.min() >= 3, experts.lower_bound.min() > 0) == (True, True)
    assert set(experts.theme) == {0, 1, 2}
    assert not {LUCKY, BRIEF} & set(experts.user_id)
    kinds = experts.query("user_id < 2").set_index(["user_id", "theme"]).kind.to_dict()
    assert [kinds[GENERALIST, theme] for theme in range(3)] == ["generalist"] * 3
    assert [cell for cell, kind in kinds.items() if kind == "specialist"] == [(SPECIALIST, 0)]
    ranks = experts.pivot(index="theme", columns="user_id", values="rank")
    assert (ranks[GENERALIST] < ranks[GONE]).all()


def test_only_new_answers_make_a_rising_expert(tmp_path):
    before = fit_shards(corpus := planted_site(tmp_path / "a"), Settings(topics=4), tmp_path / "a")
    # As if the lists had been empty, so that everyone's rank improves.
    previous = PreviousRun(
        "ptem", before | {"experts": before["experts"][:0]}, last_time=corpus.last_time
    )
    after = fit_shards(
        planted_site(tmp_path / "b", 8), Settings(topics=4), tmp_path / "b", previous
    )
    assert after["changes"].to_pandas().query("change == 'rising'").name.tolist() == ["7"]


def test_all_cells_only_adds_rows(tmp_path):
    random = np.random.default_rng(0)
    texts = [[word] * 9 for word in random.integers(4, size=200)]
    corpus = make_corpus(
        tmp_path, np.arange(200) // 4, texts, random.poisson(3, 200), random.random(200)
    )
    few, every = (
        fit_shards(corpus, Settings(topics=4, all_cells=flag), tmp_path / str(flag))[
            "expertise"
        ].to_pandas()
        for flag in (False, True)
    )
    assert few.equals(every.query("answers > 0").reset_index(drop=True))
    np.testing.assert_allclose(every.groupby("user_id").interest.sum(), [1] * 50)


def test_threads_and_histories_take_in_the_answers_that_are_not_modelled(spark, site, tmp_path):
    posts = pd.read_parquet(site / "posts.parquet").astype({"owner_user_id": "Int64"})
    posts.loc[posts.owner_user_id == authority_on(1), "owner_user_id"] = pd.NA
    posts["view_count"], posts["CommunityOwnedDate"] = (
        "1,200",
        np.where(posts.id % 5, "NULL", "2/1/2020"),
    )
    posts.loc[posts.id % 2 == 0, "accepted_answer_id"] = pd.NA
    pd.concat([posts, posts[:9].assign(view_count="1.1k")]).to_csv(tmp_path / "posts.csv")
    with posts_in(spark, tmp_path / "posts.csv", tmp_path, Settings(since="2020-05-01")) as read:
        corpus = prepare_answers(read, Location.of(tmp_path / "corpus"), Settings())
    rows = [
        fact | {"owner_user_id": row["user_id"]}
        for row in documents_of(corpus).select(["user_id", "history"]).to_pylist()
        for fact in row["history"]
    ]
    answers = posts.query("post_type_id == 2").assign(
        time=lambda a: a.creation_date.astype("datetime64[us]").astype(int)
    )
    answers["place"] = answers.groupby("parent_id").cumcount() + 1
    found = pd.DataFrame(rows).merge(answers, on=["owner_user_id", "time"], validate="1:1")
    assert len(found) == answers.owner_user_id.count() > corpus.answers
    assert (found.is_modelled == (found.creation_date >= "2020-05-01")).all()
    assert (found.order == found.place).all()
    assert (found.is_wiki == (found.id % 5 == 0)).all()
    assert (found.views == 1200).all()
    np.testing.assert_allclose(found.delay * 24, found.place, rtol=1e-6)
    earlier = found.groupby("owner_user_id").score.cumsum() - found.score
    assert (found.points == earlier).all()


@pytest.mark.integration
def test_best_answers_are_those_that_routing_counts(spark, site, tmp_path):
    posts = pd.read_parquet(site / "posts.parquet")
    posts.loc[posts.id % 2 == 0, "accepted_answer_id"] = pd.NA
    posts.assign(score=posts.id % 3, owner_user_id=posts.id % 7 + 1).to_parquet(
        tmp_path / "p.parquet"
    )
    with posts_in(spark, tmp_path / "p.parquet", tmp_path) as read:
        threads = Discussions.of(gather(read.thread_rows(), Location.of(tmp_path / "rows")))
        documents = documents_of(
            prepare_answers(read, Location.of(tmp_path / "corpus"), Settings())
        )
    is_best = documents["history"].combine_chunks().flatten().field("is_best").cast("bool")
    expected = threads.rows["id"].filter(threads.best_responses()).cast("int64")
    assert sorted(documents["answer_id"].filter(is_best).to_pylist()) == sorted(
        expected.to_pylist()
    )


def test_score_uses_the_thread_but_none_of_its_votes(ptem, site, site_stores, tmp_path):
    posts = pd.read_parquet(site / "posts.parquet")[:60]
    posts = posts.assign(id=posts.id + 9000, parent_id=posts.parent_id + 9000)
    voted = posts.assign(id=posts.id + 100, parent_id=posts.parent_id + 100, score=posts.id % 40)
    alone = posts.assign(id=posts.id + 200, parent_id=posts.parent_id + 200).query(
        "post_type_id == 2"
    )
    pd.concat([posts, voted, alone]).to_parquet(tmp_path / "new.parquet")
    assert (
        ptem("score", site_stores("ptem"), tmp_path / "new.parquet", "--output", tmp_path / "out")[
            0
        ]
        == 0
    )
    scores = pd.read_parquet(tmp_path / "out").sort_values("answer_id")
    first, second, third = scores.expected_votes.to_numpy().reshape(3, -1)
    np.testing.assert_allclose(first, second)
    is_authority = scores.user_id[: len(first)] % 10 == 1
    assert first[is_authority].mean() == pytest.approx(6, rel=0.25)
    assert first[~is_authority].mean() == pytest.approx(1, rel=0.25)
    assert (third > 0).all()


def test_a_forum_with_no_votes_has_experts_and_no_verdict(ptem, site, tmp_path):
    posts = pd.read_parquet(site / "posts.parquet")
    posts.assign(score=1 * (posts.id % 90 == 0)).to_parquet(source := tmp_path / "posts.parquet")
    status, out, _ = ptem("fit", source, "--output", store := tmp_path / "out", *THREAD_FIT)
    assert (status, "Do votes follow" in out, "few_votes" in warnings_of(store)) == (0, False, True)
    assert (manifest_of(store)["verdict"], len(table_of(store, "robustness"))) == (None, 0)
    leaders = table_of(store, "experts").to_pandas().query("rank == 1").set_index("topic").user_id
    assert leaders[topics_of_themes(store)].tolist() == list(map(authority_on, range(4)))
    for words in (("show", "--topic", 0), ("show", "--user", 11), ("route", "--text", "dough")):
        assert ptem(words[0], store, *words[1:])[0] == 0
    assert ptem("export", store, "--output", tmp_path / "files")[0] == 0
    assert "no verdict" in ptem("compare", store)[2]


@pytest.mark.parametrize("answers", [7000, pytest.param(70_000, marks=pytest.mark.slow)])
def test_votes_with_no_overdispersion_converge(tmp_path, answers):
    random = np.random.default_rng(0)
    texts = [[word] * 9 for word in random.integers(4, size=answers)]
    times = random.integers(1, 1000 * DAY, answers).reshape(-1, 10)
    corpus = make_corpus(
        tmp_path,
        np.arange(answers) // 10,
        texts,
        random.poisson(2, answers),
        random.random(answers),
        np.sort(times).ravel(),
    )
    with fitter_for(corpus, Settings(topics=4)) as fitter:
        result = fitter.fit()[1]
    assert (result.summary.converged, result.diagnostics.vote_check.conclusion) == (True, "fits")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["onstartups-2013.7z", "beer-2020.7z", "atheism-2011", "matheducators-2014", "dba.meta-2024"],
)
def test_experts_and_scores_hold_on_a_fifth_of_the_threads(spark, data, tmp_path, name):
    settings, folder = Settings(), Location.of(tmp_path)
    with posts_in(spark, data / name, tmp_path) as posts:
        threads = (
            _dated_questions(posts).where("pmod(xxhash64(question_id, 7), 5) = 0").drop("time")
        )
        split = Split(posts, threads, _without(posts, threads), None, [])
        corpus = prepare_answers(split.training, folder / "corpus", settings)
        unseen = unseen_answers(split, settings, folder / "unseen")
        held_out = split.held_out(10**6, 1, folder / "threads")
    with fitter_for(corpus, settings) as fitter:
        fit, result = fitter.fit()
        write_result(fitter, fit, result, Draft(folder / "run", folder / "scratch", folder))
    model = result.entries["vote_model"]
    rows = {row["method"]: row for row in expertise_metrics(folder / "run", model, unseen)}
    print(name, {method: round(row["value"], 3) for method, row in rows.items()})
    assert min(rows[other]["ci_high"] for other in ("shrunk mean", "expertise without topics")) >= 0

    predictor = Predictor.of(lambda table: read_table(folder / "run" / table), model)
    by_words = word_counts(predictor.vocabulary, unseen) @ predictor.log_words
    best_ids = held_out.rows["id"].filter(held_out.best_responses()).to_pylist()
    answers = unseen.to_pandas().assign(
        topic=by_words.argmax(axis=1), best=lambda a: a.answer_id.isin(best_ids)
    )
    leaders = (
        pd.read_parquet(tmp_path / "run" / "experts").query("rank <= 5").astype({"user_id": str})
    )
    theirs = answers.merge(leaders, on=["user_id", "topic"]).best
    share, rate = theirs.sum() / answers.best.sum(), theirs.mean()
    print(f"The top five write {share:.1%} of the best answers, and {rate:.1%} of theirs are best")
    if name.startswith("onstartups"):
        assert rows["score"]["value"] >= 0.69
        assert (share >= 0.16, rate >= 0.45) == (True, True)
