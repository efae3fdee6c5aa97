"""The examples in the README and the manual, each page in a folder of its own."""

import re
import shlex
import shutil
from importlib.util import find_spec

import pandas as pd
import py7zr
import pytest

from tests.community import community
from tests.support import ROOT, command, dump_xml, submit

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SCRIPTS_OWN = {"test", "integration", "slow", "lint", "extras"}
NAMES_A_CLUSTER = re.compile(r"://HOST|s3a://|/shared/|/lake/")


def examples(page, *languages):
    return re.findall(rf"^```(?:{'|'.join(languages)})\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(page):
    for line in "".join(examples(page, "bash", "cron")).splitlines():
        if "/submit.sh " in line:
            yield shlex.split(line.partition("/submit.sh ")[2].partition(">>")[0], comments=True)


@pytest.fixture(scope="module")
def files(spark, tmp_path_factory):
    """Those that the examples name, with the store that the README has its reader make."""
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
    archive = folder / "beer.stackexchange.com.7z"
    assert command("fit", archive, "--output", folder / "out", "--topics", 4)[0] == 0
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.integration
def test_the_examples_run(ptem, files, tmp_path, monkeypatch, page):
    made = shutil.ignore_patterns(*["out"] * (page.name == "README.md"))
    monkeypatch.chdir(folder := shutil.copytree(files, tmp_path / "reader", ignore=made))
    for words in commands(page):
        if words[0] == "benchmark":
            assert find_spec(f"benchmarks.{words[1]}")
        elif NAMES_A_CLUSTER.search(" ".join(words)):
            words = [ROOT / word if word.startswith("conf/") else word for word in words]
            done = submit(*words, "--dry-run")
            assert done.returncode == 0, done.stderr
        elif words[0] not in SCRIPTS_OWN:
            status, _, errors = ptem(*words)
            assert status == 0, (words, errors)
    for script in examples(page, "python"):
        if "airflow" not in script:
            # The tests' JVM keeps the working folder that it started in.
            exec(re.sub(r'"(posts.parquet|saved)"', rf'"{folder}/\1"', script), {})


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
