"""The pages in a real browser, and stores from earlier releases."""

import os
import shutil
from contextlib import contextmanager
from importlib.util import find_spec

import pytest

from tests.community import HOSTILE
from tests.support import THREAD_FIT, latest, table_of

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def visit():
    if not (CHROMIUM and find_spec("playwright")):
        pytest.skip("no browser: install Chromium and run ./submit.sh extras")
    from playwright.sync_api import sync_playwright

    @contextmanager
    def opened(path):
        """Fails at a console error, a request, or a page wider than a phone."""
        page, faults = browser.new_page(viewport=PHONE), []
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on(
            "request", lambda r: r.url.startswith(("data:", path.as_uri())) or faults.append(r.url)
        )
        page.goto(path.as_uri())
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert faults == []

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=OFFLINE, env=dict(os.environ)
        )
        yield opened


@pytest.mark.parametrize("model", ["ptem", "cat", "at"])
@pytest.mark.integration
def test_the_report_works_offline_on_a_phone_and_keeps_text_as_text(visit, site_stores, model):
    with visit(latest(site_stores(model)) / "report.html") as page:
        shown = HOSTILE.replace("\x1b", "\ufffd")
        assert page.locator("#topics ~ .grid").first.inner_text().count(shown[:50]) > 1
        assert page.locator("img[src=x]").count() == 0
        assert page.locator("h2").first.inner_text() == (
            "Do votes follow popularity?" if model == "ptem" else "Topics"
        )
        for text, found in (
            ("MEMBER 21", "member 21 (21)"),
            ("onerror", shown[:40]),
            ("zzz", "No user"),
        ):
            page.fill("#search", text)
            assert page.inner_text("#user-name").startswith(found)
            assert (page.locator("#user-topics tr").count() > 1) == (text != "zzz")


@pytest.mark.integration
def test_the_evaluation_has_its_own_page(visit, ptem, site, tmp_path):
    assert ptem("evaluate", site, "--output", tmp_path, "--sweeps", 10, *THREAD_FIT)[0] == 0
    with visit(tmp_path / "report.html") as page:
        assert page.locator("img").count() >= 2
        assert "InDegree + ART" in page.inner_text("body")


def test_show_and_route_keep_names_and_titles_as_text(ptem, site_stores):
    for command in (["show"], ["show", "--user", 1], ["route", "--text", "dough flour"]):
        for model in ("ptem", "cat"):
            out = ptem(command[0], site_stores(model), *command[1:])[1]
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
