"""Reading and preparation in Spark, against sums worked by hand."""

from datetime import UTC, datetime, timedelta, timezone

import py7zr
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ptem_spark.corpus.partitioning import assign_shards
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.settings import Settings
from tests.preparing import documents_of, forum_in, prepared
from tests.support import dump_xml


def answer(id, owner, day, score, body="hops and malt", **more):
    owned = {} if owner is None else {"OwnerUserId": owner}
    date = f"2020-01-{day}T12:00:00.000"
    return (
        {
            "Id": id,
            "PostTypeId": 2,
            "ParentId": 1,
            "CreationDate": date,
            "Score": score,
            "Body": body,
        }
        | owned
        | more
    )


POSTS = [
    {"Id": 1, "PostTypeId": 1, "CreationDate": "2020-01-10T12:00:00.000", "AcceptedAnswerId": 2},
    answer(2, 7, 11, 4, "<p>Hops, hop &amp; malt</p>"),
    answer(10, 7, 12, -3),
    answer(9, 7, 12, 2, "the"),
    answer(11, 7, 20, 1),
    answer(11, 7, 20, 1),
    answer(12, 8, 13, 5),
    answer(13, None, 13, 5),
    answer(14, -1, 13, 5),
    answer(15, 7, 13, 50, DeletionDate="2020-02-01T00:00:00.000"),
    {"Id": 16, "PostTypeId": 5, "CreationDate": "2001-01-01T00:00:00.000"},
]
VOTES = [
    {"Id": id, "PostId": post, "VoteTypeId": kind, "CreationDate": f"2020-01-{day}T00:00:00.000"}
    for id, post, kind, day in [
        *[(1, 2, 2, 11), (1, 2, 2, 11), (2, 2, 2, 12), (3, 2, 2, 20), (4, 2, 1, 15), (5, 2, 5, 11)],
        *[(6, 10, 3, 12), (7, 10, 3, 12), (8, 10, 2, 13), (9, 9, 2, 14), (10, 99, 2, 11)],
    ]
]
LENIENT = {"min_answers": 2, "min_df": 0, "max_df": 1}


@pytest.fixture
def dump(tmp_path):
    folder = tmp_path / "site [2020]"
    folder.mkdir()
    (folder / "Posts.xml").write_text(dump_xml(POSTS))
    (folder / "votes.xml").write_text(dump_xml(VOTES, "votes"))
    return folder


def test_every_row_is_accounted_for_and_popularity_counts_strictly_earlier_votes(
    spark, dump, tmp_path
):
    corpus = prepared(spark, dump, tmp_path, Settings(**LENIENT))
    dropped = corpus.dropped
    answers = documents_of(corpus).to_pydict()
    assert set(dropped.values()) == {1}
    assert sum(dropped.values()) + corpus.answers == len(POSTS)
    assert corpus.vocabulary.words == ["hops", "malt"]
    assert answers["answer_id"] == [2, 9, 10, 11]
    assert answers["votes"] == [4, 2, 0, 1]
    assert answers["words"] == [[0, 0, 1], [], [0, 1], [0, 1]]
    assert answers["popularity"] == [0, 4 / 32, 4 / 32, 6 / 40]
    assert [fact["popularity_as_of"] for fact in answers["history"][0]] == [
        0,
        1 / 32,
        1 / 32,
        3 / 40,
    ]


def test_points_origin_and_whole_days_can_be_changed(spark, dump, tmp_path):
    changed = {
        "upvote_points": 10,
        "accepted_points": 15,
        "origin": "2020-01-01",
        "whole_days": True,
    }
    answers = documents_of(
        prepared(spark, dump, tmp_path, Settings(**LENIENT, **changed))
    ).to_pydict()
    assert answers["popularity"] == [0, 55 / 11, 55 / 11, 75 / 19]
    assert [fact["popularity_as_of"] for fact in answers["history"][0]] == [
        0,
        10 / 11,
        10 / 11,
        45 / 19,
    ]


def posts_in(spark, path, scratch):
    return sorted(forum_in(spark, path, scratch).posts.collect(), key=lambda row: int(row.id))


def test_only_the_needed_members_of_an_archive_are_unpacked(spark, dump, tmp_path):
    with py7zr.SevenZipFile(tmp_path / "site.7z", "w") as archive:
        archive.writeall(dump, "nested")
        archive.writestr("<badges/>", "nested/Badges.xml")
    assert posts_in(spark, tmp_path / "site.7z", tmp_path / "s") == posts_in(spark, dump, tmp_path)
    unpacked = next((tmp_path / "s").rglob("Posts.xml")).parent
    assert Location.of(unpacked).files() == ["Posts.xml", "votes.xml"]


NOON = datetime(2020, 1, 11, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    "time",
    [
        pa.array([NOON], pa.timestamp("ms", "UTC")),
        pa.array([NOON.replace(tzinfo=None)], pa.timestamp("us")),
        pa.array([NOON.replace(tzinfo=None)], pa.timestamp("ns")),
        pa.array(["2020-01-11 12:00:00"]),
        pa.array([NOON.astimezone(timezone(timedelta(hours=2))).isoformat()]),
        pa.array([int(NOON.timestamp())]),
    ],
    ids=str,
)
def test_parquet_columns_match_loosely_and_times_without_a_zone_are_utc(spark, tmp_path, time):
    columns = {"ID": [2.0], "Post Type Id": ["2"], "ParentId": [None], "owner_user_id": [" 7 "]}
    columns |= {"CREATIONDATE": time, "Score": [4.0], "Body": ["text"], "extra.column": [0]}
    pq.write_table(pa.table(columns), tmp_path / "table.parquet")
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        (row,) = posts_in(spark, tmp_path / "table.parquet", tmp_path)
    finally:
        spark.conf.unset("spark.sql.session.timeZone")
    assert (row.id, row.post_type_id, row.parent_id, row.owner_user_id, row.score) == (
        "2",
        2,
        None,
        "7",
        4,
    )
    assert (row.creation_date, row.problem) == (NOON.timestamp() * 10**6, None)


@pytest.mark.parametrize(
    "old, new, cause",
    [
        ('Score="-3"', 'Score="many"', 'id 10 has the unreadable score "many"'),
        ('Score="-3"', "", "id 10 has no score"),
        ('Score="-3"', 'Score="-3', 'malformed row .* <row Id="10"'),
        ('Id="12"', 'Id="10"', "differ share the id 10"),
        ("2020-01-20T", "2020-20-01T", "unreadable creation_date"),
    ],
)
def test_a_bad_row_stops_the_job_and_is_named(spark, tmp_path, old, new, cause):
    (tmp_path / "Posts.xml").write_text(dump_xml(POSTS).replace(old, new))
    with pytest.raises(InputError, match=cause):
        prepared(spark, tmp_path / "Posts.xml", tmp_path, Settings(**LENIENT))


def test_shards_hold_whole_users_and_equal_tokens(spark, forum, tmp_path):
    corpus = prepared(spark, forum, tmp_path, Settings(shards=4, max_df=1))
    assert max(corpus.shard_tokens) < 1.05 * min(corpus.shard_tokens)
    users = documents_of(corpus)["user_id"].to_numpy()
    assert (users[1:] != users[:-1]).sum() + 1 == corpus.users


def test_a_shard_past_the_limit_is_refused():
    with pytest.raises(InputError, match="--shards"):
        assign_shards({1: 6 * 10**8, 2: 6 * 10**8}, 1, "user_id")
