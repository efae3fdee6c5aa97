"""All that is known of earlier releases' runs. They are upgraded in memory, and never rewritten."""

from typing import Any

import pyarrow as pa

from ptem_spark.common.run_warnings import warning
from ptem_spark.files.location import Location
from ptem_spark.models.kinds import KINDS
from ptem_spark.results.manifest import fit_warnings
from ptem_spark.results.table_names import EVERY_TABLE, OF_EVERY_MODEL

ADDED_COLUMNS = {
    "answers": {"accepted": pa.bool_(), "points": pa.float64(), "order": pa.int32()},
    "experts": {
        "best_answers": pa.int64(),
        "last_active": pa.timestamp("us", "UTC"),
        **dict.fromkeys(("kind", "best_title"), pa.string()),
    },
    "users": {"display_name": pa.string()},
    "topics": {"auto_label": pa.string(), "top_tags": pa.list_(pa.string())},
    "topic_threads": {"rank": pa.int32()},
}
"""Some earlier release lacks each of these. They read as null."""
ADDED_TABLES = {"topic_threads", "robustness"}
PARTIAL_POPULARITY = warning(
    "partial_popularity",
    "This run is from a release that kept no record of the answers that it did not model, so "
    "`score` leaves them out of popularity. `ptem refit` mends that.",
)


def _as_they_were(settings: dict[str, Any], corpus: dict[str, Any]) -> dict[str, Any]:
    """Spells out the defaults that have changed since, so that a refit keeps them."""
    documents = corpus.get("threads", corpus["answers"])
    return settings | {
        "context": False,
        "priors": "paper",
        "splits": False,
        "choose_by": "paper",
        "min_df": min(0.01, 250 / documents) if settings["min_df"] is None else settings["min_df"],
        "min_candidate_answers": settings["min_answers"],
    }


def upgraded(manifest: dict[str, Any], folder: Location) -> dict[str, Any]:
    if "tables" in manifest:
        return manifest
    kind = KINDS[manifest["settings"]["model"]]
    checks = manifest["diagnostics"]
    dropped = manifest["dropped"]
    present = {child.name for child in folder.children()}.intersection(EVERY_TABLE)
    warnings = fit_warnings(manifest["fit"]["converged"], manifest["lineage"]["advice"])
    if kind.models_votes and (dropped.get("not_selected") or dropped["too_few_answers"]):
        warnings.append(PARTIAL_POPULARITY)
    return manifest | {
        "is_upgraded": True,
        "settings": _as_they_were(manifest["settings"], manifest["corpus"]),
        "input": {"tables": {}, "placeholder_owners": []} | manifest["input"],
        "diagnostics": checks | {"log_joint": {"trace": []} | checks["log_joint"]},
        "routing": manifest.get("routing"),
        "warnings": warnings,
        "tables": dict.fromkeys(
            sorted({*present, *OF_EVERY_MODEL, *kind.tables} - (ADDED_TABLES - present)), 1
        ),
    }


def with_added_columns(name: str, table: pa.Table, wanted: list[str] | None) -> pa.Table:
    for column, kind in ADDED_COLUMNS.get(name, {}).items():
        if column not in table.column_names and (wanted is None or column in wanted):
            table = table.append_column(column, pa.nulls(len(table), kind))
    return table
