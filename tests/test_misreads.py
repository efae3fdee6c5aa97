"""Inputs that could be read wrongly without a word, and errors that must name their true cause."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ptem_spark.errors import InputError
from ptem_spark.models.kinds import unused_settings
from ptem_spark.settings import Settings
from tests.community import THEME_WORDS, authority_on
from tests.preparing import forum_in, posts_in
from tests.support import THREAD_FIT, command, manifest_of, table_of, warnings_of


@pytest.fixture
def posts(site):
    return pd.read_parquet(site / "posts.parquet")


@pytest.fixture
def read(spark, tmp_path):
    """Saves a table, and gives its audit, its warnings by code and its answers."""

    def saved_and_read(table, name="posts.parquet", saving=None, **settings):
        getattr(table, f"to_{name.partition('.')[2]}")(tmp_path / name, **saving or {})
        with posts_in(spark, tmp_path / name, tmp_path, Settings(**settings)) as found:
            answers = pd.DataFrame(found.answers().collect(), columns=found.answers().columns)
            warnings = found.all_warnings()
            return found.audit, {w["code"]: w["text"] for w in warnings}, answers

    return saved_and_read


def times_in(spark, tmp_path, columns, **settings):
    """Each column is a file of its own."""
    (folder := tmp_path / "times").mkdir()
    for number, times in enumerate(columns):
        row = {"post_type_id": 2, "parent_id": 1, "owner_user_id": 1, "score": 1, "body": "text"}
        table = pa.Table.from_pylist([row | {"id": 10 * number + n} for n in range(len(times))])
        pq.write_table(table.append_column("creation_date", times), folder / f"{number}.parquet")
    frames = (forum_in(spark, f, tmp_path, Settings(**settings)).posts for f in folder.iterdir())
    rows = sorted((int(row.id), row.creation_date) for frame in frames for row in frame.collect())
    return [time and datetime.fromtimestamp(time / 1e6, UTC).isoformat()[:23] for _, time in rows]


def test_compact_dates_are_dates(spark, tmp_path):
    numbers = [20240131, 202401311030, 20240131103005, 20240131103005250, 1706697005, 20241331]
    day, minute = "2024-01-31T00:00:00+00:", "2024-01-31T10:30:00+00:"
    expected = [day, minute, "2024-01-31T10:30:05+00:", "2024-01-31T10:30:05.250"]
    expected += [expected[2], None]
    columns = [
        pa.array(numbers),
        pa.array([*map(str, numbers), "20240131T103000Z"]),
        pa.array([20240131], pa.int32()),
        pa.array([20240131.0]),
    ]
    assert times_in(spark, tmp_path, columns) == [*expected, *expected, minute, day, day]


def test_a_compact_date_in_a_setting_is_a_date():
    assert Settings(since="20240131", until=20240131103000) == Settings(
        since="2024-01-31", until="2024-01-31T10:30"
    )


def test_a_date_order_also_reads_parquets_text(spark, tmp_path):
    found = times_in(spark, tmp_path, [pa.array(["01/02/2024 1:30 PM"])], date_order="dmy")
    assert found == ["2024-02-01T13:30:00+00:"]


def test_a_time_with_no_zone_is_utc_in_an_hour_that_the_sessions_zone_skips(spark, tmp_path):
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    try:
        columns = [pa.array(["2020-03-08T02:30"]), pa.array([datetime(2020, 3, 8, 2, 30)])]
        assert times_in(spark, tmp_path, columns) == ["2020-03-08T02:30:00+00:"] * 2
    finally:
        spark.conf.unset("spark.sql.session.timeZone")


def test_orc_times_are_utc_in_a_session_whose_jvm_has_another_zone(spark, posts, tmp_path):
    posts = posts[:2].assign(creation_date=pd.to_datetime(["2020-03-08T02:30", "2020-07-01T00:00"]))
    posts.to_orc(tmp_path / "posts.orc")
    zones = spark._jvm.java.util.TimeZone
    own = zones.getDefault()
    zones.setDefault(zones.getTimeZone("America/New_York"))
    try:
        rows = forum_in(spark, tmp_path / "posts.orc", tmp_path).posts.collect()
    finally:
        zones.setDefault(own)
    expected = [time.value // 1000 for time in posts.creation_date]
    assert [row.creation_date for row in rows] == expected
    posts.assign(creation_date=posts.creation_date.dt.tz_localize("UTC")).to_orc(tmp_path / "z.orc")
    rows = forum_in(spark, tmp_path / "z.orc", tmp_path).posts.collect()
    assert [row.creation_date for row in rows] == expected


def test_arrow_reads_parquet_as_spark_does_where_hadoop_cannot_run(
    spark, posts, tmp_path, monkeypatch
):
    posts.to_parquet(tmp_path / "posts", partition_cols=["post_type_id"], row_group_size=100)
    expected = sorted(forum_in(spark, tmp_path / "posts", tmp_path).posts.collect())
    monkeypatch.setattr("ptem_spark.spark.private.has_file_systems", lambda: False)
    assert sorted(forum_in(spark, tmp_path / "posts", tmp_path).posts.collect()) == expected


@pytest.mark.integration
def test_stray_dates_move_neither_the_origin_nor_the_routers_present(
    ptem, posts, site, site_stores, tmp_path
):
    answer = posts.query("owner_user_id == 12").iloc[[0] * 4]
    dates = ["1970-01-01", "2012-05-05", "2025-06-01", "2099-01-01"]
    strays = answer.assign(id=range(9000, 9004), creation_date=pd.to_datetime(dates))
    pd.concat([posts, strays]).to_parquet(source := tmp_path / "posts.parquet")
    flags = (*THREAD_FIT, "--users", site / "users.parquet")
    status, out, _ = ptem("fit", source, "--output", store := tmp_path / "out", *flags)
    found, clean = manifest_of(store), manifest_of(site_stores("ptem"))
    assert (status, found["corpus"], found["routing"]) == (0, clean["corpus"], clean["routing"])
    assert table_of(store, "answers").equals(table_of(site_stores("ptem"), "answers"))
    assert (found["dropped"]["stray_date"], warnings_of(store)["stray_dates"] in out) == (4, True)
    assert clean["warnings"] == []


def test_a_date_in_the_near_future_is_set_aside_unless_it_is_kept(read, posts):
    posts.creation_date += datetime.now() - posts.creation_date.max()
    posts.loc[1, "creation_date"] = datetime.now() + timedelta(days=20)
    assert read(posts)[0].dropped["stray_date"] == 1
    assert "stray_date" not in read(posts, keep_stray_dates=True)[0].dropped


def with_owner(posts, owner, users=(12, 22, 32), names=True):
    owners = posts.owner_user_id.map("user{}".format if names else int)
    return posts.assign(owner_user_id=owners.mask(posts.owner_user_id.isin(users), owner))


@pytest.mark.parametrize("owner, names", [("[deleted]", True), (0, False), ("None", False)])
def test_a_placeholder_is_nobody(read, posts, owner, names):
    table = with_owner(posts, owner, names=names).astype({"owner_user_id": type(owner)})
    audit, warnings, answers = read(table)
    assert audit.dropped["no_owner"] == posts.owner_user_id.isin((12, 22, 32)).sum()
    assert (answers.user_id.nunique(), str(owner) in warnings["placeholder_owner"]) == (17, True)
    assert ("owner_user_id" in audit.text_ids) == names


def test_the_flags_settle_who_is_somebody(read, posts):
    table = with_owner(posts, 0, names=False)
    _, warnings, answers = read(table, real_owner=["0"], placeholder_owner=["11"])
    assert (warnings, "0" in set(answers.user_id), "11" in set(answers.user_id)) == (
        {},
        True,
        False,
    )


def test_a_missing_owner_that_was_imported_as_0_among_consecutive_ids(ptem, data):
    out = ptem("inspect", data.parent / "cases" / "owner-zero")[1]
    assert ("149 answers, 12 users" in out, "The owner 0 is taken" in out) == (True, True)


def test_users_who_are_numbered_from_0_are_all_kept(read, posts):
    numbers = pd.factorize(posts.owner_user_id.mask(posts.index == 0, 12))[0]
    audit, warnings, answers = read(posts.assign(owner_user_id=numbers))
    assert (audit.dropped["no_owner"], warnings, "0" in set(answers.user_id)) == (0, {}, True)


def test_a_csv_user_named_none_is_a_user_unless_the_file_writes_none_for_nothing(read, posts):
    table, own = with_owner(posts, "None", users=[11]), (posts.owner_user_id == 11).sum()
    _, warnings, answers = read(table, "posts.csv")
    assert ((answers.user_id == "None").sum(), list(warnings)) == (own, ["doubtful_owner"])
    assert read(table, "posts.csv", {"na_rep": "None"})[0].dropped["no_owner"] == own


def test_answers_whose_question_is_missing_raise_a_warning(read, posts):
    count = (posts.post_type_id == 2).sum()
    prefixed = posts.assign(parent_id="t3_" + posts.parent_id.astype("string"))
    assert f"{count} of {count} answers" in read(prefixed)[1]["missing_questions"]
    lost = (posts.parent_id == 1).sum()
    assert read(posts[1:])[1]["missing_questions"].startswith(f"{lost} of")


@pytest.mark.parametrize(
    "spelling, where",
    [
        ("<{}><all>", "tags like '%<theme1>%'"),
        ("|all|{}|", "tags like '%|theme1|%'"),
        ("all,{}", "not (Tags not like '%<theme1>%')"),
    ],
)
def test_where_sees_tags_as_they_are_written(read, posts, spelling, where):
    tags = posts.tags.str.strip("<>").map(spelling.format, na_action="ignore")
    answers = read(posts.assign(tags=tags), where=where)[2]
    assert set(answers.query("selected").user_id) == {"11", "12", "13", "14", "15"}


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--where", "score > 1000"], "no answer meets --where score > 1000"),
        (["--since", "2021-06-01", "--model", "cat"], "no answer meets --since 2021-06-01"),
        (["--until", "2001-01-01"], "before --until"),
        (["--column", "owner_user_id=null"], "no answer has an owner"),
    ],
)
def test_an_empty_corpus_names_what_emptied_it(ptem, site, tmp_path, flags, cause):
    status, _, errors = ptem("fit", site, "--output", tmp_path, *flags)
    assert (status, cause in errors, "--min-answers" in errors) == (2, True, False)


def test_files_that_give_a_column_different_types_read_as_one_table(spark, posts, site, tmp_path):
    (folder := tmp_path / "posts").mkdir()
    questions, answers = (posts[posts.post_type_id == kind] for kind in (1, 2))
    questions.drop(columns="parent_id").to_parquet(folder / "a.parquet", index=False)
    answers[:100].to_parquet(folder / "b.parquet", index=False)
    answers[100:].assign(title=np.nan, parent_id=answers.parent_id.astype(float)).astype(
        {"creation_date": str}
    ).to_parquet(folder / "c.parquet", index=False)
    settings = Settings(since="2020-02-01", where="score > 0")
    found, expected = (
        sorted(forum_in(spark, source, tmp_path, settings).posts.collect())
        for source in (folder, site / "posts.parquet")
    )
    assert found == expected


@pytest.fixture
def delta(spark, site, tmp_path):
    """A table from which all but ten rows have been deleted."""
    frame = spark.read.parquet(str(site / "posts.parquet"))
    for rows in (frame, frame.where("id <= 10")):
        writer = rows.write.format("delta").partitionBy("post_type_id")
        writer.mode("overwrite").save(str(tmp_path / "delta"))
    return tmp_path / "delta"


@pytest.mark.lake
def test_a_delta_tables_deleted_rows_are_never_read(spark, delta, tmp_path):
    # Arrow has no driver for Hadoop's view of another file system.
    spark._jsc.hadoopConfiguration().set("fs.viewfs.mounttable.lake.link./data", tmp_path.as_uri())
    forum = forum_in(spark, "viewfs://lake/data/delta", tmp_path)
    assert (forum.posts.count(), forum.tables["posts"]["format"]) == (10, "delta")
    for part in (delta / "*" / "*.parquet", delta / "post_type_id=2"):
        with pytest.raises(InputError, match="in the Delta table"):
            forum_in(spark, part, tmp_path)


def test_a_table_whose_format_is_not_supported_is_not_read_as_parquet(spark, posts, tmp_path):
    (tmp_path / "table" / ".hoodie" / "timeline").mkdir(parents=True)
    posts.to_parquet(tmp_path / "table" / "file.parquet")
    with pytest.raises(InputError, match="Hudi"):
        forum_in(spark, tmp_path / "table", tmp_path)
    assert forum_in(spark, tmp_path / "table", tmp_path, Settings(format="parquet")).posts.count()


MAPPING = ("post_type_id=kind", "creation_date=when", "owner_user_id=author", "score=int(up) - 2")


def exported(posts, path):
    table = posts.rename(columns={"post_type_id": "kind", "owner_user_id": "author"})
    table = table.assign(
        when=table.creation_date.dt.strftime("%d/%m/%Y %H:%M:%S"), up=table.score + 2
    )
    table = table.assign(body=table.body + " café").drop(columns=["creation_date", "score"])
    table.to_csv(path, encoding="cp1252")
    return path


@pytest.fixture(scope="module")
def subset_store(spark, site, tmp_path_factory):
    """Of another forum's layout, and of only some of its answers."""
    folder = tmp_path_factory.mktemp("subset")
    source = exported(pd.read_parquet(site / "posts.parquet"), folder / "forum.csv")
    flags = [*THREAD_FIT, *(f"--column={entry}" for entry in MAPPING), "--encoding", "cp1252"]
    flags += ["--date-order", "dmy", "--since", "2020-05-01", "--where", "author != '11'"]
    assert command("fit", source, "--output", folder / "store", *flags)[0] == 0
    return folder / "store"


def test_route_reads_as_the_fit_did_but_makes_its_own_choice(ptem, posts, subset_store, tmp_path):
    def routed(source, *flags):
        status, _, errors = ptem(
            "route", subset_store, source, "--output", tmp_path / "out", *flags
        )
        assert status == 0, errors
        return set(pd.read_parquet(tmp_path / "out").question_id)

    early = posts[posts.creation_date < "2020-01-12"]
    questions, source = early[early.post_type_id == 1], exported(early, tmp_path / "new.csv")
    assert routed(source) == set(questions.id)
    assert routed(source, "--since", "2020-01-09") == set(questions.id[-3:])

    pd.DataFrame({"key": [7], "title": THEME_WORDS[2][:1]}).to_csv(plain := tmp_path / "plain.csv")
    assert routed(plain, "--column", "questions.id=key") == {7}
    flags = ("--column", "id=key", "--since", "2020-01-09")
    status, _, errors = ptem("route", subset_store, plain, "--output", tmp_path / "out", *flags)
    assert (status, "--since needs dates" in errors) == (2, True)


def test_score_counts_the_answers_that_the_fit_left_out(ptem, posts, subset_store, tmp_path):
    users, when = [authority_on(1), authority_on(2)], pd.Timestamp("2020-12-01")
    own = posts[posts.owner_user_id.isin(users)].sort_values("owner_user_id")
    new = own.drop_duplicates("owner_user_id").assign(id=[9001, 9002], creation_date=when)
    source = exported(pd.concat([new, own[:3]]), tmp_path / "new.csv")
    assert ptem("score", subset_store, source, "--output", tmp_path / "out")[0] == 0
    found = pd.read_parquet(tmp_path / "out").set_index("answer_id").popularity[[9001, 9002]]
    origin = pd.Timestamp(manifest_of(subset_store)["corpus"]["origin"]).tz_localize(None)
    points = own.groupby("owner_user_id").score.sum()
    np.testing.assert_allclose(found, points / ((when - origin) / pd.Timedelta(days=1)))


@pytest.mark.parametrize(
    "arguments, flag",
    [
        (["route", "store", "--text", "dough", "--since", "2020-01-01"], "--since"),
        (["route", "store", "new.csv", "--output", "out", "--asker", "7"], "--asker"),
        (["fit", "posts", "--output", "store", "--publish-format", "delta"], "--publish-format"),
    ],
)
def test_a_flag_that_could_have_no_effect_is_refused(tmp_path, monkeypatch, arguments, flag):
    monkeypatch.chdir(tmp_path)
    status, _, errors = command(*arguments)
    assert (status, f"{flag} would have no effect" in errors) == (2, True)


def test_settings_that_turn_out_to_have_no_effect_are_named(read, posts):
    assert "--where" in read(posts, where="score > -1")[1]["unused_setting"]
    assert "no votes table" in read(posts, column=["votes.id=key"])[1]["unused_setting"]
    assert unused_settings(Settings(model="at", eta=3, preset="paper")) == ["eta"]
