"""A run's report.html."""

from typing import Any

from ptem_spark.files import Location
from ptem_spark.report import charts
from ptem_spark.report.rendering import write_page
from ptem_spark.report.topic_cards import timeline, topic_cards
from ptem_spark.report.user_index import user_index
from ptem_spark.run_ids import started_at
from ptem_spark.store.people import Names
from ptem_spark.store.run import Run
from ptem_spark.titles import DROP_REASONS, MODEL_NAMES, TERM_TITLES, VOTE_MODEL_TITLES


def _charts(run: Run, coefficients: dict[tuple[str, str], dict[str, Any]]) -> dict[str, str]:
    checks, tried, drawn = run.manifest["diagnostics"], run.rows("selection"), {}
    popularity = {
        title: row
        for model, title in VOTE_MODEL_TITLES.items()
        if (row := coefficients.get((model, "popularity")))
    }
    if popularity:
        drawn["intervals"] = charts.intervals(popularity)
    measure, title = ("eaic", "eAIC") if popularity else ("perplexity", "Held-out perplexity")
    if len(tried) > 1 and all(row[measure] is not None for row in tried):
        drawn["selection"] = charts.selection(tried, measure, title)
    if checks.get("mean_variance"):
        drawn["mean_variance"] = charts.mean_and_variance(checks["mean_variance"])
    if log_joints := checks["log_joint"].get("trace"):
        drawn["trace"] = charts.trace(log_joints)
    return drawn


def write_report(run: Run, site_url: str | None = None) -> Location:
    coefficients = {(row["model"], row["term"]): row for row in run.rows("coefficients")}
    sizes, dates = timeline(run)
    cards = topic_cards(run, sizes, site_url or run.settings.site_url)
    write_page(
        target := run.folder / "report.html",
        "run.html",
        run=run.manifest,
        run_id=run.id,
        warnings=run.warnings,
        day=f"{started_at(run.id):%Y-%m-%d}",
        model=MODEL_NAMES[run.settings.model],
        coefficients=coefficients,
        vote_models={
            m: title for m, title in VOTE_MODEL_TITLES.items() if (m, "intercept") in coefficients
        },
        terms=TERM_TITLES,
        charts=_charts(run, coefficients),
        cards=cards,
        labels={card["topic"]: card["label"] for card in cards},
        dates=dates,
        users=user_index(run),
        changes=run.rows("changes"),
        name_of=Names(run),
        reasons=DROP_REASONS,
    )
    return target
