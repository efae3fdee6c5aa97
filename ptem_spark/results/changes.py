"""What changed between a run and the one it was refitted from."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ptem_spark.common.arrays import Array
from ptem_spark.models.lineage import NO_TOPIC, PreviousRun, drift, match

RISING_WITHIN_RANK = 10

Row = dict[str, Any]


def _topics(before: list[Row], after: list[Row], distances: Array, matched: Array) -> Iterator[Row]:
    for topic, old in zip(after, matched.tolist(), strict=True):
        row = {
            "kind": "topic",
            "topic": topic["topic"],
            "name": topic["label"],
            "after": topic["share"],
        }
        if old == NO_TOPIC:
            yield row | {"change": "new"}
        else:
            yield row | {
                "change": "kept" if old == topic["topic"] else "renumbered",
                "previous_topic": old,
                "before": before[old]["share"],
                "drift": distances[topic["topic"], old],
            }
    for topic in before:
        if topic["topic"] not in matched:
            retired = {
                "previous_topic": topic["topic"],
                "name": topic["label"],
                "before": topic["share"],
            }
            yield {"kind": "topic", "change": "retired"} | retired


def _experts(before: list[Row], after: list[Row], matched: Array) -> Iterator[Row]:
    ranks = {(row["topic"], str(row["user_id"])): row["rank"] for row in before}
    for row in after:
        old, user = int(matched[row["topic"]]), str(row["user_id"])
        earlier = ranks.get((old, user))
        has_risen = earlier is None or row["rank"] < earlier
        if old != NO_TOPIC and has_risen and row["rank"] <= RISING_WITHIN_RANK:
            where = {"topic": row["topic"], "previous_topic": old, "name": user}
            yield {
                "kind": "expert",
                "change": "rising",
                "before": earlier,
                "after": row["rank"],
            } | where


def _coefficients(before: list[Row], after: list[Row]) -> Iterator[Row]:
    estimates = {(row["model"], row["term"]): row["estimate"] for row in before}
    for row in after:
        earlier = estimates.get((row["model"], row["term"]))
        if earlier is not None and not row["term"].startswith("period"):
            moved = abs(row["estimate"] - earlier) / row["std_error"]
            yield {
                "kind": "coefficient",
                "change": "moved" if moved > 1 else "steady",
                "name": f"{row['model']} {row['term']}",
                "before": earlier,
                "after": row["estimate"],
                "drift": moved,
            }


SCHEMA = pa.schema(
    {
        "kind": pa.string(),
        "change": pa.string(),
        "topic": pa.int32(),
        "previous_topic": pa.int32(),
        "name": pa.string(),
        "before": pa.float64(),
        "after": pa.float64(),
        "drift": pa.float64(),
    }
)


def changes(
    previous: PreviousRun, tables: dict[str, pa.Table], word_topic: Array, old_word_topic: Array
) -> pa.Table:
    def both(name: str) -> tuple[list[Row], list[Row]]:
        if name not in tables or name not in previous.tables:
            return [], []
        return previous.tables[name].to_pylist(), tables[name].to_pylist()

    distances = drift(word_topic, old_word_topic)
    matched = match(distances)
    rows = [
        *_topics(*both("topics"), distances, matched),
        *_experts(*both("experts"), matched),
        *_coefficients(*both("coefficients")),
    ]
    return pa.Table.from_pylist(rows, SCHEMA)
