"""What changed between a run and the one it was refitted from."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from ptem_spark.common.arrays import Array, Row
from ptem_spark.common.units import to_micros
from ptem_spark.models.lineage import NO_TOPIC, PreviousRun, drift, match
from ptem_spark.results.titles import TERM_TITLES

RISING_WITHIN_RANK = 10


class Change(NamedTuple):
    kind: str
    change: str
    topic: int | None
    previous_topic: int | None
    name: str
    before: float | None
    after: float | None
    drift: float | None = None


def _topics(
    before: list[Row], after: list[Row], distances: Array, matched: Array
) -> Iterator[Change]:
    for row, old in zip(after, matched.tolist(), strict=True):
        topic, label, share = row["topic"], row["label"], row["share"]
        if old == NO_TOPIC:
            yield Change("topic", "new", topic, None, label, None, share)
        else:
            change, moved = "kept" if old == topic else "renumbered", distances[topic, old]
            yield Change("topic", change, topic, old, label, before[old]["share"], share, moved)
    for row in (row for row in before if row["topic"] not in matched):
        yield Change("topic", "retired", None, row["topic"], row["label"], row["share"], None)


def _experts(before: list[Row], after: list[Row], matched: Array, since: int) -> Iterator[Change]:
    ranks = {(row["topic"], str(row["user_id"])): row["rank"] for row in before}
    for row in after:
        old, user = int(matched[row["topic"]]), str(row["user_id"])
        earlier = ranks.get((old, user))
        # Without a new answer, it is the others who have fallen, or the topic that has moved.
        has_risen = (earlier is None or row["rank"] < earlier) and to_micros(
            row["last_on_topic"]
        ) > since
        if old != NO_TOPIC and has_risen and row["rank"] <= RISING_WITHIN_RANK:
            yield Change("expert", "rising", row["topic"], old, user, earlier, row["rank"])


def _coefficients(before: list[Row], after: list[Row], has_same_form: bool) -> Iterator[Change]:
    estimates = {(row["model"], row["term"]): row["estimate"] for row in before}
    for row in after:
        earlier = estimates.get((row["model"], row["term"]))
        if (
            earlier is not None
            and row["term"] in TERM_TITLES
            and (has_same_form or row["model"] == "paper")
        ):
            moved = abs(row["estimate"] - earlier) / row["std_error"]
            change, name = "moved" if moved > 1 else "steady", f"{row['model']} {row['term']}"
            yield Change("coefficient", change, None, None, name, earlier, row["estimate"], moved)


TYPES = ("string", "string", "int32", "int32", "string", "float64", "float64", "float64")


def changes(
    previous: PreviousRun,
    tables: dict[str, pa.Table],
    word_topic: Array,
    old_word_topic: Array,
    form: str | None,
) -> pa.Table:
    """The adjusted models are compared only if both runs give popularity this `form`."""

    def both(name: str) -> tuple[list[Row], list[Row]]:
        if name not in tables or name not in previous.tables:
            return [], []
        return previous.tables[name].to_pylist(), tables[name].to_pylist()

    distances = drift(word_topic, old_word_topic)
    matched = match(distances)
    rows = [
        *_topics(*both("topics"), distances, matched),
        *_experts(*both("experts"), matched, previous.last_time),
        *_coefficients(*both("coefficients"), form == previous.form),
    ]
    return pa.table(
        list(zip(*rows, strict=True)), pa.schema(zip(Change._fields, TYPES, strict=True))
    )
