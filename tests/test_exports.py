"""Forums' own exports, read with no flags."""

import json
import shlex
import zipfile

import pandas as pd
import py7zr
import pytest
from pyspark.sql import functions as F

from ptem_spark import open_run
from ptem_spark.settings import Settings
from ptem_spark.sources.thanks import is_thanks
from tests import layouts
from tests.community import community
from tests.preparing import forum_in, posts_in
from tests.support import THREAD_FIT, manifest_of

IN_CI = layouts.discourse_csv, layouts.stack_exchange, layouts.github


def read(spark, source, scratch, **settings):
    with posts_in(spark, source, scratch, Settings(**settings)) as posts:
        rows = posts.named(posts.thread_rows()).toArrow().to_pandas()
        dropped = {reason: count for reason, count in posts.audit.dropped.items() if count}
        return (
            rows.sort_values(["is_question", "id"]).reset_index(drop=True),
            dropped,
            posts.orphans[0],
        )


@pytest.fixture(scope="module")
def beer(spark, data, tmp_path_factory):
    with py7zr.SevenZipFile(data / "beer-2020.7z") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("beer"))
    tables = (
        pd.read_xml(next(folder.rglob(f"{n}.xml")), parser="etree") for n in ("Posts", "Users")
    )
    return layouts.threads_of(*tables), read(spark, data / "beer-2020.7z", folder / "scratch")[0]


@pytest.mark.integration
@pytest.mark.parametrize(
    "write",
    [own if own in IN_CI else pytest.param(own, marks=pytest.mark.slow) for own in layouts.WRITERS],
)
def test_beer_in_each_layout_has_the_posts_of_its_dump(spark, beer, tmp_path, write):
    (threads, expected), folder = beer, tmp_path / "export"
    folder.mkdir()
    write(threads, folder)
    found, dropped, orphans = read(spark, folder, tmp_path)
    if write is not layouts.stack_exchange:
        asked = expected.query("is_question").set_index("id")
        is_accepted = expected.id.isin(asked.accepted_answer_id) & (write is not layouts.reddit)
        is_own = (
            expected.user_id == expected.question_id.map(asked.user_id)
        ) & ~expected.is_question
        assert dropped["asker_reply"] == (is_own & ~is_accepted).sum() > 0
        expected = expected[~is_own | is_accepted].reset_index(drop=True)
    columns = ["id", "question_id", "is_question", "user_id", "votes", "title", "time", "text"]
    columns += ["accepted_answer_id", "tags"] * (write is not layouts.reddit)
    columns += ["display_name"] * (write not in (layouts.reddit, layouts.github))
    tidy = {
        "time": expected.time // 10**6 * 10**6,
        "tags": expected.tags.str.split().map(sorted, "ignore").str.join(" ").astype("str"),
    }
    if write is layouts.discourse_csv:
        # One name starts with a space, which is skipped after a CSV file's comma.
        tidy["display_name"] = expected.display_name.str.lstrip()
    pd.testing.assert_frame_equal(found[columns], expected.assign(**tidy)[columns])
    assert orphans == 0


@pytest.mark.parametrize(
    "case, questions, answers, votes, no_owner",
    [
        ("discourse-json", 2, 4, 6, 0),
        ("spark-csv-backslash", 4, 12, None, 0),
        ("pushshift-zst", 0, None, None, None),
        ("reddit", 60, 118, None, 62),
    ],
)
def test_the_layout_cases(spark, data, tmp_path, case, questions, answers, votes, no_owner):
    rows, dropped, orphans = read(spark, data.parent / "cases" / case, tmp_path)
    kept = rows[~rows.is_question]
    assert rows.is_question.sum() == questions
    if answers is None:
        assert len(kept) + sum(dropped.values()) == 12
    else:
        assert (len(kept), orphans, dropped.get("no_owner", 0)) == (answers, 0, no_owner)
    assert votes in (None, kept.votes.sum())
    assert not {"x200b", "amp", "href"} & set(" ".join(rows.text.dropna()).split())


def post(number, user=2, text="Use a wort chiller.", topic=1, **more):
    own = {"id": 100 * topic + number, "topic_id": topic, "post_number": number, "post_type": 1}
    return own | {"user_id": user, "created_at": "2021-03-07T01:00:00Z", "cooked": text} | more


def topic(number, posts, **more):
    return json.dumps({"id": number, "title": "Cooling", "post_stream": {"posts": posts}} | more)


def test_what_is_not_a_public_answer_stays_out_and_is_counted(spark, tmp_path):
    liked = {"actions_summary": [{"id": 2, "count": 3}], "updated_at": "2021-04-01T00:00:00Z"}
    posts = [
        post(1, 1),
        post(2),
        post(3, 1),
        post(4, 1, accepted_answer=True),
        post(5, 3, "Thanks!"),
    ]
    posts += [
        post(6, -1),
        post(7, post_type=3, text=""),
        post(8, post_type=4),
        post(9, hidden=True),
    ]
    posts.append(post(10, deleted_at="2021-03-08T01:00:00Z"))
    files = {
        "first.json": topic(1, posts, category_id=5),
        "first again.json": topic(1, [posts[0], post(2, **liked), post(9)]),
        "message.json": topic(
            2, [post(n, n, topic=2) for n in (1, 2)], archetype="private_message"
        ),
        "other.json": topic(3, [post(n, n, topic=3) for n in (1, 2)], category_id=6),
        "site.json": '{"categories": [{"id": 5}]}',
        "__MACOSX/._first.json": "\0\5",
        "README.md": "An archive",
    }
    with zipfile.ZipFile(tmp_path / "forum.zip", "w") as archive:
        for name, text in files.items():
            archive.writestr(f"../forum/{name}", text)
    rows, dropped, _ = read(spark, tmp_path / "forum.zip", tmp_path / "s", where="category_id = 5")
    assert rows.query("not is_question")[["id", "votes"]].values.tolist() == [
        ["102", 3],
        ["104", 0],
    ]
    once = ("asker_reply", "thanks", "system", "moderation", "hidden", "deleted", "not_a_post")
    others = {"private": 3, "superseded": 2, "question": 2, "duplicate": 1, "not_selected": 1}
    assert dropped == dict.fromkeys(once, 1) | others
    assert not (tmp_path / "forum").exists()


def test_a_table_of_posts_needs_its_topics_to_be_known_as_public(spark, tmp_path):
    (folder := tmp_path / "export").mkdir()
    pd.DataFrame(post(n, n, topic=t) for t in (1, 2) for n in (1, 2)).to_csv(folder / "posts.csv")
    assert [own["code"] for own in forum_in(spark, folder, tmp_path).warnings] == ["may_be_private"]
    pd.DataFrame({"id": [1], "title": "Cooling"}).to_csv(folder / "topics.csv")
    assert read(spark, folder, tmp_path)[1] == {"question": 1, "no_thread": 2}


THANKS = [
    "Thanks!",
    "<p>Thank you so much, that worked perfectly <img src='/emoji/smile.png'></p>",
    "+1",
    "<aside class='quote'>Use a wort chiller and stir often</aside><p>Great, thanks for the chiller tip</p>",
    "I have the same problem. Any updates?",
    '<a class="mention" href="https://example.org/u/x">@some.one</a> thx',
    "Danke schön",
]
ANSWERS = [
    "Use a wort chiller. Thanks",
    "Yes.",
    "Thanks for asking. Cool the wort in an ice bath, then pitch.",
    "Thanks, see <a href='https://example.org'>this</a>",
    "Try this: `ls`, it works",
    "Thanksgiving ale",
]


def test_thanks_are_told_from_short_answers(spark):
    texts = spark.range(1).select(F.explode(F.lit(THANKS + ANSWERS)).alias("body"))
    assert [row.body for row in texts.where(is_thanks("body")).collect()] == THANKS


def test_an_unknown_layout_gets_its_keys_and_flags_that_work(ptem, tmp_path):
    rows = [
        {
            "pid": n,
            "thread_id": 1 if n > 1 else None,
            "author": {"id": n},
            "posted_at": "2021-03-07",
        }
        | {"likes": 1, "content": "malt"}
        for n in (1, 2, 3)
    ]
    (file := tmp_path / "forum.json").write_text(json.dumps({"posts": rows}, indent=1))
    status, out, errors = ptem("inspect", file)
    assert (status, out, "author.id, content, likes, pid" in errors) == (2, "", True)
    status, out, errors = ptem("inspect", file, *shlex.split(errors.rpartition("do: ")[2]))
    assert (status, "2 of 2 answers meet their question" in out) == (0, True), errors
    assert ("body ← content" in out, "title ←" in out) == (True, False)


@pytest.mark.integration
def test_an_export_is_fitted_routed_and_linked_with_no_flags(ptem, tmp_path):
    posts, users = (
        own.rename(columns=lambda name: name.title().replace("_", "")) for own in community()
    )
    (folder := tmp_path / "export").mkdir()
    layouts.discourse_topics(threads := layouts.threads_of(posts, users), folder)
    assert ptem("fit", folder, "--output", store := tmp_path / "store", *THREAD_FIT)[0] == 0
    assert manifest_of(store)["input"]["tables"]["posts"]["layout"] == "Discourse"
    assert "member 11" in open_run(store).table("users")["display_name"].to_pylist()
    assert ptem("report", store, "--site-url", "https://example.org/")[0] == 0
    assert 'href="https://example.org/t/' in next(store.rglob("report.html")).read_text()
    one = folder / f"topic-{threads[0]['Id']}.json"
    assert "for 1 questions" in ptem("route", store, one, "--output", tmp_path / "routed")[1]
    assert "Took" in ptem("update", store, folder)[1]
    assert ptem("score", store, one, "--output", tmp_path / "scored")[0] == 0
