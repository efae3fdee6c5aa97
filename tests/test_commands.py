"""The command line: what it publishes, what it prints, and how it refuses."""

import shutil
import subprocess
import sys
from io import StringIO

import numpy as np
import py7zr
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from rich.console import Console
from scipy import stats

from ptem_spark.common import progress
from tests.support import (
    ROOT,
    SMALL_FIT,
    adjusted_rand_index,
    assert_same_tables,
    contents,
    dump_xml,
    latest,
    manifest_of,
    status_of,
    table_of,
    tables_of,
)

NOT_TEXT = ["id", "post_type_id", "parent_id", "owner_user_id", "creation_date", "score"]
COLUMNS = {
    "coefficients": "model term estimate std_error ci_low ci_high",
    "topics": "topic label top_words share coherence",
    "topic_words": "topic word probability",
    "answers": "answer_id question_id user_id created_at votes popularity topic "
    "topic_probability expected_votes",
    "expertise": "user_id topic answers interest expertise expertise_sd adjusted_expertise adjusted_sd",
    "users": "user_id answers overall_expertise skill",
    "selection": "topics eaic heldout_log_likelihood chosen",
}


def test_the_store_has_its_documented_shape(store):
    tables, manifest = tables_of(store), manifest_of(store)
    for name, columns in COLUMNS.items():
        assert set(columns.split()) <= set(tables[name].column_names), name
    assert sorted(path.name for path in store.iterdir()) == [
        ".lock",
        "LATEST",
        "STATUS.json",
        "runs",
    ]
    assert status_of(store)["status"] == "published"
    assert status_of(store)["run_id"] == latest(store).name
    assert manifest["fit"]["converged"]
    assert (
        manifest["corpus"]["answers"] + sum(manifest["dropped"].values())
        == manifest["input"]["rows"]
    )
    assert tables["selection"]["heldout_log_likelihood"].to_pylist() == [None]


def test_estimates_agree_with_the_truth_and_with_the_papers_equations(store, forum):
    tables = {name: table.to_pandas() for name, table in tables_of(store).items()}
    answers, cells, words = tables["answers"], tables["expertise"], tables["topic_words"]
    truth = (
        pq.read_table(forum / "truth" / "answers")
        .to_pandas()
        .set_index("answer_id")
        .loc[answers.answer_id]
    )
    assert adjusted_rand_index(answers.topic.to_numpy(), truth.topic.to_numpy()) > 0.99
    np.testing.assert_allclose(answers.popularity, truth.popularity, rtol=1e-9)
    np.testing.assert_allclose(words.groupby("topic").probability.sum(), 1)

    totals = cells.groupby("user_id").answers.transform("sum")
    whole = cells.groupby("user_id").topic.transform("size") == 4
    alpha = manifest_of(store)["fit"]["alpha"]
    interest = (cells.answers + alpha) / (totals + 4 * alpha)
    np.testing.assert_allclose(cells.interest, interest, atol=0.005)
    overall = (cells.interest * cells.expertise)[whole].groupby(cells.user_id).sum()
    users = tables["users"].set_index("user_id")
    np.testing.assert_allclose(users.overall_expertise[overall.index], overall, atol=1e-6)
    assert users.general_expertise.mean() == pytest.approx(0, abs=1e-9)

    theta = tables["coefficients"].query("model == 'paper'").set_index("term").estimate
    expertise = answers.merge(cells, on=["user_id", "topic"], how="left").expertise
    means = np.exp(
        theta.intercept + theta.expertise * expertise + theta.popularity * answers.popularity
    )
    np.testing.assert_allclose(answers.expected_votes, means)

    bodies = pq.read_table(forum / "posts").to_pandas().set_index("id").body[answers.answer_id]
    phi = words.set_index(["topic", "word"]).probability.to_dict()
    log_words = sum(
        np.log(phi[k, w])
        for k, body in zip(answers.topic, bodies, strict=True)
        for w in body.split()
    )
    log_votes = stats.nbinom.logpmf(
        answers.votes, theta.dispersion, theta.dispersion / (theta.dispersion + means)
    )
    users, size = len(tables["users"]), words.word.nunique()
    estimated = users * 4 + len(answers) + users * 3 + (size - 1) * 4 + 4
    assert tables["selection"].eaic[0] == pytest.approx(
        2 * (estimated - log_words - log_votes.sum())
    )

    top = tables["topics"].top_words[0]
    holds = np.array([[word in body.split() for word in top] for body in bodies], float)
    joint, first, second = holds.T @ holds / len(holds), *np.triu_indices(10, 1)
    npmi = np.log(joint / np.outer(holds.mean(axis=0), holds.mean(axis=0))) / -np.log(joint)
    assert tables["topics"].coherence[0] == pytest.approx(npmi[first, second].mean())


def test_shuffled_rows_and_text_ids_give_identical_tables(ptem, forum, store, tmp_path):
    posts = pq.read_table(forum / "posts")
    posts = posts.take(np.random.default_rng(0).permutation(len(posts)))
    for name in ("id", "parent_id", "owner_user_id"):
        posts = posts.set_column(
            posts.column_names.index(name), name, posts[name].cast(pa.string())
        )
    (tmp_path / "posts").mkdir()
    for start in range(0, len(posts), 300):
        pq.write_table(posts.slice(start, 300), tmp_path / "posts" / f"part-{start}.parquet")
    assert ptem("fit", tmp_path / "posts", "--output", tmp_path / "out", *SMALL_FIT)[0] == 0
    assert_same_tables(store, tmp_path / "out")
    assert (
        manifest_of(store)["input"]["fingerprint"]
        == manifest_of(tmp_path / "out")["input"]["fingerprint"]
    )


def test_a_list_of_topic_counts_chains_and_a_config_file(ptem, forum, tmp_path):
    config = tmp_path / "job.toml"
    config.write_text("topics = [2, 4, 6]\nchains = 2\nmax_df = 1\nseed = 5\norigin = 2020-01-01\n")
    status = ptem("fit", forum, "--output", tmp_path / "out", "--config", config, "--seed", 9)[0]
    manifest, selection = (
        manifest_of(tmp_path / "out"),
        table_of(tmp_path / "out", "selection").to_pydict(),
    )
    assert status == 0
    assert (manifest["settings"]["seed"], manifest["settings"]["chains"]) == (9, 2)
    assert (selection["topics"], selection["chosen"]) == ([2, 4, 6], [False, True, False])
    assert selection["heldout_log_likelihood"][0] < selection["heldout_log_likelihood"][1] < 0
    assert manifest["diagnostics"]["chains"]["topic_nmi"] > 0.99
    assert "2 chains agree" in ptem("show", tmp_path / "out", "--diagnostics")[1]
    assert min(table_of(tmp_path / "out", "answers")["topic"].to_pylist()) == 0


@pytest.mark.parametrize(
    "example", sorted((ROOT / "conf").glob("*.toml")), ids=lambda path: path.name
)
def test_example_settings_are_valid(ptem, example, tmp_path):
    status, _, errors = ptem("fit", tmp_path / "absent", "--output", tmp_path, "--config", example)
    assert (status, "does not exist" in errors) == (2, True)


@pytest.mark.integration
def test_a_fit_stopped_early_is_kept_but_never_replaces_a_good_run(ptem, forum, store, tmp_path):
    shutil.copytree(store, tmp_path / "used")
    for name in ("empty", "used"):
        status, _, errors = ptem(
            "fit", forum, "--output", tmp_path / name, *SMALL_FIT, "--max-sweeps", 5
        )
        assert (status, status_of(tmp_path / name)["status"]) == (3, "not converged")
        assert "did not converge in 5 sweeps" in errors
    assert manifest_of(tmp_path / "empty")["fit"]["converged"] is False
    assert latest(tmp_path / "used").name == latest(store).name
    assert len(list((tmp_path / "used" / "runs").iterdir())) == 2
    (tmp_path / "used" / "LATEST").write_text("")
    assert latest(store).name in ptem("show", tmp_path / "used")[1]


def spoil(kind, posts, folder):
    path = folder / "posts.parquet"
    answer = {"PostTypeId": 2, "CreationDate": "2020-01-01T00:00:00", "Score": 1}
    rows = [{"Id": n, **answer, "Body": f"text {n}"} for n in range(50)]
    if kind in ("Posts.xml", "between-rows.xml"):
        text = dump_xml(rows)
        (folder / kind).write_text(text[:900] if kind == "Posts.xml" else text[: text.rindex("</")])
        return folder / kind
    if kind == "site.7z":
        with py7zr.SevenZipFile(path := folder / kind, "w") as archive:
            archive.writestr(dump_xml(rows), "Posts.xml")
    else:
        changed = {
            "no rows": posts.slice(0, 0),
            "questions": posts.filter(pc.field("post_type_id") == 1),
            "stop words": posts.select(NOT_TEXT).append_column(
                "body", pa.repeat("the and", len(posts))
            ),
            "no score": posts.drop_columns("score"),
        }
        pq.write_table(changed.get(kind, posts), path)
    if kind in ("site.7z", "half"):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return path


@pytest.mark.parametrize(
    "kind, flags, cause",
    [
        ("no rows", [], "corpus is empty"),
        ("questions", [], "corpus is empty"),
        ("stop words", [], "vocabulary is empty"),
        ("no score", [], "no column score"),
        ("Posts.xml", [], "cut off"),
        ("between-rows.xml", [], "cut off"),
        ("site.7z", [], "cut off"),
        ("half", [], "posts.parquet is cut off"),
        ("whole", ["--topics", 1000], "more topics than"),
        ("whole", ["--origin", "2021-01-01"], "before the first answer"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_the_store_as_it_was(
    ptem, forum, store, tmp_path, kind, flags, cause
):
    output = shutil.copytree(store, tmp_path / "store")
    before = contents(output)
    source = spoil(kind, pq.read_table(forum / "posts"), tmp_path)
    status, out, errors = ptem("fit", source, "--output", output, *flags)
    assert (status, out) == (2, "")
    assert cause in errors.splitlines()[-1]
    assert "Exception thrown in" not in errors  # Spark's wrapper, in place of the cause.
    assert cause in status_of(output)["cause"]
    assert contents(output) == before


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--topics", "0"], "--topics 0: give auto"),
        (["--min-df", "5"], "--min-df 5: Input should be less than or equal to 1"),
        (["--min-df", "0.5", "--max-df", "0.4"], "above --max-df"),
        (["--topic", "5"], "Did you mean --topics"),
        (["--config", "absent.toml"], "absent.toml"),
    ],
)
def test_bad_settings_get_one_line(ptem, tmp_path, flags, message):
    status, _, errors = ptem("fit", "posts", "--output", tmp_path, *flags)
    assert (status, len(errors.splitlines())) == (2, 1)
    assert message in errors


def test_show(ptem, store, tmp_path):
    expert = table_of(store, "experts").to_pylist()[0]
    assert manifest_of(store)["verdict"]["text"] in ptem("show", store)[1]
    estimate = f"{expert['adjusted_expertise']:+.2f} ± {expert['adjusted_sd']:.2f}"
    assert estimate in ptem("show", store, "--topic", 0)[1]
    assert estimate in ptem("show", store, "--user", expert["user_id"])[1]
    for arguments in ([store, "--topic", 4], [store, "--user", "nobody"], [tmp_path]):
        status, _, errors = ptem("show", *arguments)
        assert (status, errors.startswith("ptem: There is no")) == (2, True)


@pytest.mark.integration
def test_ids_with_markup_and_escapes_stay_text(ptem, forum, tmp_path):
    posts = pq.read_table(forum / "posts")
    owners = pa.array([f"[red]\x1b[2J{owner}" for owner in posts["owner_user_id"].to_pylist()])
    pq.write_table(
        posts.drop_columns("owner_user_id").append_column("owner_user_id", owners),
        tmp_path / "p.parquet",
    )
    status, out, _ = ptem("fit", tmp_path / "p.parquet", "--output", tmp_path / "out", *SMALL_FIT)
    assert (status, "[red]" in out, "\x1b" in out) == (0, True, False)


def test_show_loads_neither_spark_nor_the_compiler(store):
    script = (
        "import sys; from ptem_spark.cli.main import run; assert run(['show', sys.argv[1]]) == 0; "
        "assert not {'pyspark', 'numba', 'nltk'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, store], check=True, capture_output=True)


def test_simulate_writes_blocks_in_spark_and_overwrites_nothing(ptem, tmp_path):
    flags = ["--users", 6000, "--words-per-answer", 2, "--days", 1000, "--activity-spread", 1]
    assert ptem("simulate", "--output", tmp_path / "forum", *flags)[0] == 0
    posts, truth = (pq.read_table(tmp_path / "forum" / name) for name in ("posts", "truth/answers"))
    assert len(list((tmp_path / "forum" / "posts").iterdir())) == 2
    assert len(posts["id"].unique()) == len(posts) > len(truth) > 50_000
    assert set(posts["parent_id"].drop_null().to_pylist()) <= set(posts["id"].to_pylist())
    assert ptem("simulate", "--output", tmp_path / "forum")[0] == 2
    status, _, errors = ptem(
        "simulate", "--output", tmp_path / "wild", "--users", 600, "--answers-per-user", 200
    )
    assert (status, "diverge" in errors, (tmp_path / "wild").exists()) == (2, True, False)


def test_demo(ptem, tmp_path):
    status, out, _ = ptem("demo", "--output", tmp_path)
    assert (status, manifest_of(tmp_path)["fit"]["topics"]) == (0, 8)
    assert "dough flour oven" in out


@pytest.mark.parametrize("answers, topics", [(1, "auto"), (5, "5"), (12, "auto")])
def test_a_tiny_corpus_gives_a_sound_run(ptem, forum, tmp_path, answers, topics):
    posts = pq.read_table(forum / "posts").filter(pc.field("score") > 0).slice(0, answers)
    pq.write_table(posts, tmp_path / "posts.parquet")
    lenient = ["--min-answers", 1, "--max-df", 1, "--topics", topics, "--max-sweeps", 1500]
    status, _, errors = ptem(
        "fit", tmp_path / "posts.parquet", "--output", tmp_path / "out", *lenient
    )
    assert status == 0, errors
    verdict = manifest_of(tmp_path / "out")["verdict"]
    assert verdict is None or not verdict["is_conclusive"]


def test_a_terminal_gets_progress_bars(monkeypatch):
    screen = StringIO()
    monkeypatch.setattr(progress, "console", Console(file=screen, force_terminal=True, _environ={}))
    shown = progress.Progress()
    for stage in ("first", "second"):
        with shown.stage(stage):
            shown.begin(f"{stage} sweeps", 4)
            shown.advance()
        assert f"{stage} sweeps" in screen.getvalue()
    assert "25%" in screen.getvalue()
