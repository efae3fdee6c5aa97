"""The pages in a real browser, and stores from earlier releases."""

import os
import shutil
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.util import find_spec

import pandas as pd
import pytest

from ptem_spark import open_run
from ptem_spark.results.standings import standings_of
from ptem_spark.results.strain import strain_of
from ptem_spark.sources.community import community_name
from tests.community import HOSTILE
from tests.support import THREAD_FIT, command, latest, table_of

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
SCREENS = {"phone": {"width": 360, "height": 740}, "desktop": {"width": 1280, "height": 800}}
OPEN_ALL = "document.querySelectorAll('details').forEach(details => details.open = true)"
OUTSIDE_THEIR_CARDS = """[...document.querySelectorAll('.card *')].filter(part =>
    part.getBoundingClientRect().right > part.closest('.card').getBoundingClientRect().right
).map(part => part.outerHTML.slice(0, 80))"""
CONTROLS = "a, button, input, summary"


def tab_through(page):
    """Opens each folded part with the keyboard. Gives the controls that never got the focus."""
    page.evaluate("""() => {
        document.querySelectorAll('details').forEach(details => details.open = false);
        addEventListener('focusin', ({target}) => target.reached = true);
    }""")
    page.locator("h1").click()
    for _ in range(page.locator(CONTROLS).count()):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.matches('details:not([open]) > summary')"):
            page.keyboard.press("Enter")
    return page.eval_on_selector_all(
        CONTROLS, "all => all.filter(one => !one.reached).map(one => one.outerHTML)"
    )


@pytest.fixture(scope="module")
def browser():
    if not (CHROMIUM and find_spec("playwright")):
        pytest.skip("no browser: install Chromium and run ./submit.sh extras")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=OFFLINE, env=dict(os.environ)
        )


@pytest.fixture(params=SCREENS)
def visit(browser, request):
    @contextmanager
    def opened(path):
        """Fails at a console error, a request, or anything too wide or out of a keyboard's reach."""
        page, faults = browser.new_page(viewport=(screen := SCREENS[request.param])), []
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on(
            "request", lambda r: r.url.startswith(("data:", path.as_uri())) or faults.append(r.url)
        )
        page.goto(path.as_uri())
        yield page
        assert tab_through(page) == []
        assert page.evaluate(OUTSIDE_THEIR_CARDS) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= screen["width"]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert faults == []
        page.close()

    return opened


def profile_for(page, text):
    page.fill("#search", text)
    return page.inner_text("#user-name")


@pytest.mark.parametrize("model", ["ptem", "cat", "at"])
@pytest.mark.integration
def test_the_report_works_offline_and_keeps_text_as_text(visit, site_stores, model):
    with visit(latest(site_stores(model)) / "report.html") as page:
        shown = HOSTILE.replace("\x1b", "\ufffd")
        page.evaluate(OPEN_ALL)
        assert page.locator("#topics ~ .grid").first.inner_text().count(shown[:50]) > 1
        assert page.locator("img[src=x]").count() == 0
        assert page.locator("h2").first.inner_text() == (
            "Do votes follow popularity?" if model == "ptem" else "Topics"
        )
        for text, found in (
            ("MEMBER 21", "member 21 (21)"),
            ("member 21 (21)", "member 21 (21)"),
            ("zzz", "No member"),
            ("onerror", shown[:40]),
        ):
            assert profile_for(page, text).startswith(found)
            assert (page.locator("#user-topics tr").count() > 1) == (text != "zzz")

        page.fill("#topic-search", "Theme0")
        assert page.locator(".topic:visible").count() == 1
        page.locator("#user-topics a").last.press("Enter")
        assert page.locator(".topic:visible").count() == 4


@pytest.fixture(scope="module")
def refitted_beer(spark, data, tmp_path_factory):
    store = tmp_path_factory.mktemp("beer")
    for words in (("fit", "--until", "2017-01-01"), ("refit",)):
        assert command(*words, data / "beer-2020.7z", "--output", store)[0] == 0
    return store


@pytest.mark.integration
def test_a_real_sites_report_after_a_refit(visit, refitted_beer):
    run = open_run(refitted_beer)
    with visit(latest(refitted_beer) / "report.html") as page:
        assert page.inner_text("h1") == "Topics and experts of beer-2020"
        assert page.inner_text("#changes").startswith("What changed from 2016-12-")
        changes = page.text_content("#changes + .grid")
        assert all(label in changes for label in run.record.lineage.previous_labels)
        assert page.locator(".demand").count() == page.locator(".topic").count()
        assert page.evaluate("document.documentElement.scrollHeight") < 12_000

        # Both are also the start of an active member's id.
        assert "(50):" in profile_for(page, "50")
        assert 506 not in run.table("users")["user_id"].to_pylist()
        assert profile_for(page, "506") == "No member has this id."
        assert "left out" in page.inner_text("#absent")
        expert = page.locator(".topic a[data-user]").first
        expert.press("Enter")
        assert page.inner_text("#user-name").startswith(name := expert.inner_text())
        assert profile_for(page, name).startswith(name)
        assert "× to " in page.inner_text("#user-topics")


@pytest.fixture(scope="module")
def unconverged(spark, site, tmp_path_factory):
    store = tmp_path_factory.mktemp("unconverged")
    assert command("fit", site, "--output", store, *THREAD_FIT, "--max-sweeps", 5)[0] == 3
    return store


@pytest.mark.integration
def test_an_unconverged_report_leads_with_its_warning(visit, unconverged):
    with visit(latest(unconverged) / "report.html") as page:
        assert "did not converge" in page.locator(".card").first.inner_text()
        assert "No. The fit did not converge in" in page.inner_text("#checks + .grid")


@pytest.fixture(scope="module")
def evaluation(spark, site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluation")
    assert command("evaluate", site, "--output", folder, "--sweeps", 10, *THREAD_FIT)[0] == 0
    return folder


@pytest.mark.integration
def test_the_evaluation_has_its_own_page(visit, evaluation):
    metrics = pd.read_parquet(evaluation / "metrics")
    with visit(evaluation / "report.html") as page:
        assert page.locator("img").count() >= 2
        assert page.locator(".conclusion").count() == metrics.task.nunique()
        best = metrics.query("task == 'routing' and metric == 'mrr'").value.max()
        assert page.locator(".best td").nth(1).inner_text() == f"{best:.3f}"
        explained = set(page.locator("dt").all_inner_texts())
        assert set(metrics.query("task != 'ablation'").method) <= explained


def test_show_keeps_diagnostics_behind_a_flag(site_stores):
    plain, full = (command("show", site_stores("ptem"), *f)[1] for f in ([], ["--diagnostics"]))
    headings = ("Do votes follow", "\nTopics\n", "lack answerers", "Did the fit settle? Yes.")
    assert (places := [plain.index(heading) for heading in headings]) == sorted(places)
    for figures in ("Monte Carlo error", "± standard error"):
        assert (figures in plain, figures in full) == (False, True)


def test_the_printed_rule_for_topics_that_lack_answerers_is_the_whole_rule():
    def strain(*counts):
        rows = enumerate(counts)
        since = datetime(2020, 1, 1, tzinfo=UTC)
        return strain_of(
            [
                {"topic": n, "since": since, "questions": q, "active_experts": e}
                for n, (q, e) in rows
            ]
        )

    # The site has 2 questions for each expert, and a small topic counts like a large one.
    found = strain((8, 1), (4, 0), (5, 0), (12, 3), (171, 96))
    assert (found.topics, "2.00 questions" in found.rule) == ([2, 0, 3], True)
    assert strain((9, 0), (9, 0)).topics == strain((9, 3), (8, 3)).topics == []


@pytest.mark.parametrize(
    ("task", "lead", "low", "high", "said"),
    [
        ("routing", 0.2, 0.1, 0.3, "“router” did best. It is clearly ahead of every other method."),
        ("routing", 0.1, -0.1, 0.3, "“router” did best. The lead over “other” is not clear."),
        ("routing", -0.2, -0.3, -0.1, "“other” did best. The lead over “router” is clear."),
        ("routing", -0.1, -0.3, 0.1, "“other” did best. The lead over “router” is not clear."),
        ("ablation", 0.2, 0.1, 0.3, "The router is clearly worse “other”."),
    ],
)
def test_an_evaluation_says_who_won(task, lead, low, high, said):
    names = ("method", "value", "difference", "ci_low", "ci_high")
    rows = [("router", 0.5, None, None, None), ("other", 0.5 - lead, lead, low, high)]
    shared = {"task": task, "metric": "mrr", "reference": "router"}
    found = standings_of([dict(zip(names, row, strict=True)) | shared for row in rows])[task]
    assert found.conclusion == said
    assert found.rows[0].values["mrr"] > found.rows[1].values["mrr"]
    assert [row.gap for row in found.rows if row.gap] == [-lead]


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("dumps/beer.stackexchange.com.7z", "beer.stackexchange.com"),
        ("/dumps/cooking/Posts.xml", "cooking"),
        ("s3a://lake/garden/posts/day=3/*.jsonl.gz", "garden"),
        ("/lake/forum/2024-01-31/", "forum"),
        ("/lake/forum/old/../posts", "forum"),
        ("hdfs:///posts", None),
        ("analytics.forum_posts", "analytics.forum_posts"),
    ],
)
def test_a_community_is_named_for_its_input(source, name):
    assert community_name(source) == name


def test_show_and_route_keep_names_and_titles_as_text(ptem, site_stores):
    for name, *flags in (["show"], ["show", "--user", 1], ["route", "--text", "dough flour"]):
        for model in ("ptem", "cat"):
            out = ptem(name, site_stores(model), *flags)[1]
            assert ("</script>" in out, "[red]" in out, "\x1b" in out) == (True, True, False)


def test_the_report_is_written_again_with_links(ptem, site_stores, tmp_path):
    store = shutil.copytree(site_stores("ptem"), tmp_path / "store")
    page, question = (
        latest(store) / "report.html",
        table_of(store, "topic_threads")["question_id"][0],
    )
    first = page.read_text()
    page.unlink()
    assert (ptem("report", store)[0], page.read_text() == first) == (0, True)
    assert ptem("report", store, "--site-url", "javascript:alert(1)")[0] == 2
    assert ptem("report", store, "--site-url", "https://forum.example/")[0] == 0
    assert f'href="https://forum.example/q/{question}"' in page.read_text()
