"""The examples in the README and the manual, run in one folder as a reader would run them."""

import re
import shlex
from importlib.util import find_spec

import pandas as pd
import py7zr
import pytest

from tests.community import community
from tests.support import ROOT, dump_xml, submit

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SCRIPTS_OWN = {"test", "slow", "lint", "extras"}
NAMES_A_CLUSTER = re.compile(r"://HOST|s3a://|/shared/|/lake/")


def examples(page, *languages):
    return re.findall(rf"^```(?:{'|'.join(languages)})\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(page):
    for line in "".join(examples(page, "bash", "cron")).splitlines():
        if "/submit.sh " in line:
            yield shlex.split(line.partition("/submit.sh ")[2].partition(">>")[0], comments=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The files that the examples name."""
    folder, (posts, _) = tmp_path_factory.mktemp("reader"), community()
    posts = posts.assign(title=posts.title.str.partition(" ")[0])
    posts.to_parquet(folder / "posts.parquet")
    rows = posts.rename(columns=lambda name: name.title().replace("_", "")).to_dict("records")
    with py7zr.SevenZipFile(folder / "beer.stackexchange.com.7z", "w") as archive:
        present = ({key: value for key, value in row.items() if pd.notna(value)} for row in rows)
        archive.writestr(dump_xml(present), "Posts.xml")
    later = posts[:20].assign(id=posts.id + 10_000)
    later.query("post_type_id == 1").to_csv(folder / "new.csv")
    later.query("post_type_id == 2").to_csv(folder / "new-answers.csv")
    forum = posts.rename(columns={"owner_user_id": "author", "score": "likes"})
    forum.assign(dislikes=0).to_csv(folder / "forum.csv")
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(ptem, spark, folder, monkeypatch, page):
    monkeypatch.chdir(folder)
    for command in commands(page):
        if command[0] == "benchmark":
            assert find_spec(f"benchmarks.{command[1]}")
        elif NAMES_A_CLUSTER.search(" ".join(command)):
            command = [ROOT / word if word.startswith("conf/") else word for word in command]
            done = submit(*command, "--dry-run")
            assert done.returncode == 0, done.stderr
        elif command[0] not in SCRIPTS_OWN:
            status, _, errors = ptem(*command)
            assert status == 0, (command, errors)
    for script in examples(page, "python"):
        if "airflow" not in script:
            # The tests' JVM keeps the working folder that it started in.
            exec(re.sub(r'"(posts.parquet|saved)"', rf'"{folder}/\1"', script), {})
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
