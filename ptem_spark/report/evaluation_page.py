"""The report.html of `evaluate`."""

from collections import defaultdict
from typing import Any

import pyarrow as pa

from ptem_spark.files.location import Location
from ptem_spark.report import charts
from ptem_spark.report.glossary import MEANINGS
from ptem_spark.report.rendering import write_page
from ptem_spark.results.standings import standings_of
from ptem_spark.results.titles import BESIDE_THE_LEAD, TASKS, tags_note


def write_evaluation_page(
    target: Location, tables: dict[str, pa.Table], summary: dict[str, Any]
) -> None:
    curves: dict[str, dict[int, float]] = defaultdict(dict)
    precision: dict[str, dict[int, float]] = defaultdict(dict)
    results = standings_of(metrics := tables["metrics"].to_pylist())
    for row in tables["perplexity"].to_pylist():
        curves[row["model"]][row["sweep"]] = row["perplexity"]
    for row in metrics:
        _, _, cutoff = row["metric"].partition("precision@")
        if row["task"] == "interactions" and cutoff and row["value"] is not None:
            precision[row["method"]][int(cutoff)] = row["value"]
    drawn = {
        "perplexity": charts.lines(curves, "Sweeps", "Held-out perplexity"),
        "interactions": charts.lines(precision, "N", "Best pair in the top N"),
    }
    write_page(
        target,
        "evaluation.html",
        summary=summary,
        warnings=summary["warnings"],
        results=results,
        charts=drawn,
        tasks=TASKS,
        meanings=MEANINGS,
        formats=BESIDE_THE_LEAD,
        tags_note=tags_note("tags" in results, summary["settings"]["fit_tags"]),
    )
