"""A run's report.html."""

import html
import re
from urllib.parse import urlsplit

from ptem_spark.common.units import to_datetime
from ptem_spark.files.location import Location
from ptem_spark.files.run_ids import started_at
from ptem_spark.report import charts
from ptem_spark.report.digest import digest_of
from ptem_spark.report.rendering import write_page
from ptem_spark.report.topic_cards import topic_cards
from ptem_spark.report.user_index import user_index
from ptem_spark.results.conclusions import conclusions
from ptem_spark.results.run import Run
from ptem_spark.results.table_names import SHOWN_CELLS, SHOWN_USERS, TIMELINE
from ptem_spark.results.titles import (
    ABOUT_THE_VOTE_MODELS,
    DROP_REASONS,
    PER_TENFOLD,
    STEADY,
    TERM_TITLES,
)
from ptem_spark.results.view import RunView

SITE_URL = re.compile(r'<nav data-site-url="([^"]+)"')
SHARED_HOSTS = ("github.com", "reddit.com")


def figures_of(view: RunView) -> dict[str, charts.Chart]:
    checks, (criterion, title), drawn = view.run.record.diagnostics, view.criterion, {}
    rows = {name: view.coefficients.get((m, "popularity")) for m, name in view.vote_models.items()}
    if view.variants:
        drawn["verdict"] = charts.intervals(view.variants, "percent_per_tenfold", PER_TENFOLD)
    elif popularity := {name: row for name, row in rows.items() if row}:
        drawn["verdict"] = charts.intervals(popularity, "estimate", "Effect on log votes (β2)")
    if view.trials and all(row[criterion] is not None for row in view.trials):
        drawn["selection"] = charts.selection(view.trials, criterion, title)
    if checks.vote_check:
        drawn["vote_check"] = charts.vote_check(list(map(dict, checks.vote_check.groups)))
    if checks.log_joint.trace:
        drawn["trace"] = charts.trace(checks.log_joint.trace)
    return drawn


def _link_pattern(run: Run, site_url: str | None) -> str | None:
    """To a thread, with `{id}` in it. An export may know its path, or all of it."""
    own = run.record.input.tables.get("posts", {}).get("link", "/q/{id}")
    if not site_url:
        return None if own.startswith("/") else own
    path = "/" + "/".join(own.split("/")[-2:])
    return site_url if "{id}" in site_url else site_url.rstrip("/") + path


def _host(site_url: str | None) -> str | None:
    """A link that an export gave may be to a host of many communities."""
    host = urlsplit(site_url or "").hostname
    return None if host and host.removeprefix("www.") in SHARED_HOSTS else host


def write_report(run: Run, site_url: str | None = None) -> Location:
    view, digest = RunView(run), digest_of(run)
    site_url = _link_pattern(run, site_url or run.settings.site_url)
    write_page(
        target := run.folder / "report.html",
        "run.html",
        view=view,
        run=run.record,
        warnings=run.record.warnings,
        day=f"{started_at(run.id):%Y-%m-%d}",
        community=_host(site_url) or run.record.community or "the community",
        checks=conclusions(view),
        about_the_vote_models=ABOUT_THE_VOTE_MODELS,
        steady=STEADY,
        coefficients=view.coefficients,
        terms=TERM_TITLES,
        charts=figures_of(view),
        cards=topic_cards(view, digest[TIMELINE]["documents"].to_pylist(), site_url),
        site_url=site_url,
        labels={topic["topic"]: topic["label"] for topic in view.topics},
        dates=[f"{to_datetime(time):%b %Y}" for time in run.time_span()],
        users=user_index(digest[SHOWN_USERS], digest[SHOWN_CELLS]),
        reasons=DROP_REASONS,
    )
    return target


def refresh_report(run: Run) -> None:
    """Writes it again, with the links that it has."""
    page = run.folder / "report.html"
    found = SITE_URL.search(page.read().decode(errors="replace")) if page.exists() else None
    write_report(run, html.unescape(found[1]) if found else None)
