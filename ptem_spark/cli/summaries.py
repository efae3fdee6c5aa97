"""What `inspect`, `evaluate` and `route --text` print."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rich.filesize import decimal

from ptem_spark.cli.printing import Terminal, number
from ptem_spark.common.arrays import Row
from ptem_spark.common.units import spelled
from ptem_spark.results.standings import Standings, standings_of
from ptem_spark.results.titles import BESIDE_THE_LEAD, DROP_REASONS, TASKS, tags_note
from ptem_spark.results.view import labelled

if TYPE_CHECKING:
    from ptem_spark.pipeline.inspection import Inspection
    from ptem_spark.results.run import Run
    from ptem_spark.store.history import Listed

HALF_PLOT = 10


def print_inspection(found: Inspection) -> None:
    out, audit = Terminal(), found.audit
    for role, table in found.tables.items():
        version = "".join(
            f", {key} {table[key]}" for key in ("version", "snapshot_id") if key in table
        )
        rows = f", {found.others[role].sound_rows:,} rows" if role in found.others else ""
        kind = f"exported from {table['layout']}" if "layout" in table else table["format"]
        out.line(
            f"{role.capitalize()}: {table['name']} ({kind}{version}{rows})".replace(
                "(dataframe, ", "("
            )
        )
        if columns := table["columns"].items():
            out.line("  " + ", ".join(f"{field} ← {source}" for field, source in columns))
    out.heading(f"{audit.rows:,} rows of posts")
    if audit.earliest is not None and audit.latest is not None:
        first, last = (spelled(time, "s") for time in (audit.earliest, audit.latest))
        out.line(f"Dated from {first} to {last} UTC.")
    out.line(
        "A fit would model " + ", ".join(f"{n:,} {name}" for name, n in found.kept.items()) + "."
    )
    out.line(f"{found.with_question:,} of {audit.answers:,} answers meet their question.")
    if not found.kept["answers"]:
        out.line("That is too little to fit.")
    out.warnings(found.warnings)
    out.line()
    out.table(
        ["Dropped", "Reason", ""],
        [
            [f"{count:,}", reason, DROP_REASONS[reason]]
            for reason, count in found.dropped.items()
            if count
        ],
    )
    problems = {"posts": audit.first_problem} | {
        role: a.first_problem for role, a in found.others.items()
    }
    for role, problem in problems.items():
        if problem:
            effect = "" if role == "users" else ", which stops a fit unless it has --allow-bad-rows"
            out.line(f"The {role} have a bad row{effect}: {problem}.")


def _print_task(out: Terminal, standings: Standings, leading: str) -> None:
    others = {m: form for m, form in BESIDE_THE_LEAD.items() if m in standings.rows[0].values}
    intervals = ["95% interval"] * any(row.interval for row in standings.rows)
    out.line(standings.conclusion)
    out.table(
        ["Method", leading, f"Against {standings.reference}", *intervals, *others],
        [
            [
                row.method,
                number(row.values[leading], ".3f"),
                number(row.gap, "+z.3f"),
                *(
                    "{:+z.3f} to {:+z.3f}".format(*row.interval) if row.interval else ""
                    for _ in intervals
                ),
                *(number(row.values[m], form) for m, form in others.items()),
            ]
            for row in standings.rows
        ],
    )


def print_evaluation(metrics: list[Row], summary: dict[str, Any]) -> None:
    out = Terminal()
    counts = (
        "{held_out_questions:,} held-out questions, of which {counted_questions:,} have a best "
        "responder among the {candidates:,} candidates."
    )
    out.line(counts.format_map(summary))
    if summary["split"] == "random":
        out.line(f"For routing, {counts.format_map(summary['routing'])}")
    out.warnings(summary["warnings"])
    standings = standings_of(metrics)
    for task, (heading, metric) in TASKS.items():
        if own := standings.get(task):
            out.heading(heading)
            _print_task(out, own, metric)
        if task == "tags" and (note := tags_note(bool(own), summary["settings"]["fit_tags"])):
            out.line()
            out.line(note)


def print_comparison(headers: Sequence[str], spelled: list[list[str]], rows: list[Row]) -> None:
    """With each interval drawn around a bar at zero."""
    reach = max(abs(row[end] or 0) for row in rows for end in ("ci_low", "ci_high")) or 1

    def drawn(row: Row) -> str:
        if row["ci_low"] is None:
            return ""
        ends = (row[name] for name in ("ci_low", "percent_per_tenfold", "ci_high"))
        low, middle, high = (round(HALF_PLOT * (1 + value / reach)) for value in ends)
        marks = dict.fromkeys(range(low, high + 1), "─") | {HALF_PLOT: "│"} | {middle: "●"}
        return "".join(marks.get(place, "·") for place in range(2 * HALF_PLOT + 1))

    lines = ([*cells, drawn(row)] for cells, row in zip(spelled, rows, strict=True))
    Terminal().table([*headers, "95% interval"], lines)


def print_suggestions(rows: list[Row], has_match: bool) -> None:
    if not has_match:
        Terminal().line(
            "No match: nothing on this site is like the question, so nobody is suggested."
        )
    elif not rows:
        Terminal().line("Nobody is suggested: the flags rule out every candidate.")
    else:
        Terminal().table(
            ["Rank", "User", "Chance", "Reason"],
            [
                [
                    r["rank"],
                    labelled(r["user_id"], r["display_name"]),
                    f"{r['score']:.3f}",
                    r["reason"],
                ]
                for r in rows
            ],
        )


def print_runs(runs: list[Listed]) -> None:
    def facts(run: Run | None) -> list[object]:
        if not run:
            return [""] * 3
        return [run.settings.model, f"{run.record.corpus.answers:,}", run.record.fit.topics]

    Terminal().table(
        ["Run", "Status", "Model", "Answers", "Topics", "Size", ""],
        [
            [own.id, own.status, *facts(own.run), decimal(own.size), "latest" * own.is_latest]
            for own in runs
        ],
    )
