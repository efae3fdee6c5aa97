"""Other forums' layouts, choosing rows, languages and inspect."""

import pandas as pd
import pytest

from ptem_spark.errors import InputError
from ptem_spark.settings import Settings
from tests.preparing import documents_of, forum_in, posts_in, prepared
from tests.support import THREAD_FIT, assert_same_tables, manifest_of, table_of


@pytest.fixture
def posts(site):
    return pd.read_parquet(site / "posts.parquet")


def test_two_tables_with_other_names_and_overlapping_text_ids(ptem, posts, site_stores, tmp_path):
    questions, answers = (
        posts[posts.post_type_id == kind].drop(columns="post_type_id") for kind in (1, 2)
    )
    number = {
        old: f"n{new:04d}" for part in (questions, answers) for new, old in enumerate(part.id)
    }
    questions = questions.assign(
        key=questions.id.map(number), accepted_answer_id=questions.accepted_answer_id.map(number)
    )
    questions.drop(columns=["id", "score"]).to_csv(tmp_path / "Questions.csv")
    answers = answers.assign(
        answer_id=answers.id.map(number), question_id=answers.parent_id.map(number)
    )
    answers = answers.assign(
        up=answers.score + 2, down=2, author=[{"id": user} for user in answers.owner_user_id]
    )
    answers = answers.drop(columns=["id", "parent_id", "score", "owner_user_id"])
    answers.to_json(tmp_path / "Answers.jsonl", orient="records", lines=True, date_format="iso")
    mapping = ("questions.id=key", "owner_user_id=author.id", "score=int(up) - int(down)")
    flags = (*THREAD_FIT, "--model", "cat", *(f"--column={entry}" for entry in mapping))
    assert ptem("fit", tmp_path, "--output", tmp_path / "out", *flags)[0] == 0
    expected, found = (
        table_of(s, "users").drop_columns("display_name")
        for s in (site_stores("cat"), tmp_path / "out")
    )
    assert found.equals(expected)
    assert "n0000" in table_of(tmp_path / "out", "threads")["question_id"].to_pylist()


@pytest.mark.parametrize("name", ["posts.parquet", "posts.csv"])
@pytest.mark.integration
def test_chosen_answers_keep_the_popularity_of_all(spark, posts, site_stores, tmp_path, name):
    getattr(posts.assign(forum=posts.id % 3), f"to_{name[6:]}")(tmp_path / name)
    where = "Forum > 0 and tags rlike 'theme[12]' and CreationDate < '2020-07-01'"
    settings = Settings(
        since="2020-03-01", until="2020-08-01", where=where, min_answers=1, max_df=1
    )
    corpus = prepared(spark, tmp_path / name, tmp_path, settings)
    found = documents_of(corpus).to_pandas().set_index("answer_id").sort_index()
    wanted = posts.query(
        "'2020-03-01' <= creation_date < '2020-07-01' and id % 3 > 0 and 10 < owner_user_id < 30"
    )
    assert found.index.tolist() == wanted.id.tolist()
    whole = table_of(site_stores("ptem"), "answers").to_pandas().set_index("answer_id")
    assert found.popularity.tolist() == whole.popularity[found.index].tolist()
    assert corpus.dropped["after_until"] == (posts.creation_date >= "2020-08-01").sum()
    assert corpus.answers + sum(corpus.dropped.values()) == len(posts)


def test_dates_are_pushed_down_and_other_rows_bodies_are_not_read(spark, site, tmp_path):
    pd.read_parquet(site / "posts.parquet").to_parquet(
        tmp_path / "p.parquet", coerce_timestamps="us"
    )
    settings = Settings(since="2020-03-01", until="2020-08-01")
    plan = forum_in(spark, tmp_path / "p.parquet", tmp_path, settings).posts._jdf.queryExecution()
    scans = plan.sparkPlan().collectLeaves()
    scans = [scans.apply(at).metadata() for at in range(scans.size())]
    (wide,) = (scan for scan in scans if "body" in scan.apply("ReadSchema"))
    assert "LessThan(creation_date,2020-08-01" in wide.apply("PushedFilters")
    assert "GreaterThanOrEqual(creation_date,2020-03-01" in wide.apply("PushedFilters")


def test_versions_of_a_row(spark, posts, tmp_path):
    older = posts[:30].assign(score=99, edited=9)
    pd.concat([posts.assign(edited=10), older, posts[:5].assign(edited=10)]).to_csv(
        tmp_path / "log.csv"
    )
    with (
        pytest.raises(InputError, match="--latest-by"),
        posts_in(spark, tmp_path / "log.csv", tmp_path),
    ):
        pass
    with posts_in(spark, tmp_path / "log.csv", tmp_path, Settings(latest_by="edited")) as read:
        assert (read.audit.dropped["superseded"], read.audit.dropped["duplicate"]) == (30, 5)
        assert read.answers().where("votes = 99").isEmpty()


@pytest.mark.integration
def test_patterns_partitions_and_allowed_bad_rows(ptem, posts, site, site_stores, tmp_path):
    for kind, part in posts.groupby("post_type_id"):
        (folder := tmp_path / "lake" / f"post_type_id={kind}").mkdir(parents=True)
        (folder / "a.csv").write_text(
            part.drop(columns="post_type_id").to_csv(index=False) + "oops,1\n" * (kind - 1)
        )
        (folder / "b.csv").write_text("not wanted")
    source, flags = (
        tmp_path / "lake" / "*" / "{a,z}.csv",
        (*THREAD_FIT, "--users", site / "users.parquet"),
    )
    status, out, _ = ptem("inspect", source)
    assert (status, "a.csv line" in out, f"{len(posts) + 1} rows" in out, "2020-01-01" in out) == (
        0,
        True,
        True,
        True,
    )
    assert ptem("fit", source, "--output", tmp_path / "out", *flags, "--allow-bad-rows")[0] == 0
    assert manifest_of(tmp_path / "out")["dropped"]["bad_row"] == 1
    assert table_of(tmp_path / "out", "bad_rows")["raw"].to_pylist() == ["oops,1\n"]
    assert_same_tables(site_stores("ptem"), tmp_path / "out", but="bad_rows")


@pytest.mark.parametrize(
    "source, flags, cause",
    [
        ("", ["--column", "ownr_user_id=x"], "Did you mean owner_user_id"),
        ("", ["--column", "score=points"], "points"),
        ("", ["--where", "scor > 1"], "--where scor > 1"),
        ("", ["--latest-by", "edited"], "edited"),
        ("nowhere.posts_table", [], "catalog"),
        ("s3://key:hunter2@bucket/posts", [], "credential"),
    ],
)
def test_a_wrong_name_is_refused(ptem, site, source, flags, cause):
    status, _, errors = ptem("inspect", source or site, *flags)
    assert (status, cause in errors, "hunter2" in errors) == (2, True, False), errors
