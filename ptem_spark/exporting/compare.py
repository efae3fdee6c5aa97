"""`ptem compare`: several sites' verdicts side by side."""

from pathlib import PurePosixPath

import pyarrow as pa

from ptem_spark.common.arrays import Row
from ptem_spark.errors import InputError
from ptem_spark.exporting.latex import as_latex
from ptem_spark.exporting.spreadsheets import as_csv, as_workbook
from ptem_spark.exporting.targets import format_of, write_file, write_folder
from ptem_spark.report import charts
from ptem_spark.results.literal import printable
from ptem_spark.results.run import Run
from ptem_spark.results.titles import PER_TENFOLD, percent_interval

SIZE = ("percent_per_tenfold", "ci_low", "ci_high")
SCHEMA = pa.schema(
    {"site": "string", "answers": "int64", **dict.fromkeys(SIZE, "float64")}
    | dict.fromkeys(("effect", "form", "conclusion", "run_id"), "string")
)
HEADERS = ("Site", "Answers", PER_TENFOLD, "Conclusion")


def _conclusion(run: Run) -> str:
    if not (verdict := run.record.verdict):
        return "no verdict: too few votes" if run.kind.models_votes else "no verdict: not PTEM"
    if verdict.percent_per_tenfold is None:
        return "from an earlier release: refit it"
    said = {"positive": "more votes", "negative": "fewer votes"}.get(verdict.effect)
    said = said or ("little or no effect" if verdict.is_conclusive else "too small to tell")
    doubts = [row["variant"] for row in run.rows("robustness") if row["disagrees"]]
    said += f"; disagreeing: {', '.join(doubts)}" if doubts else ""
    return said if run.converged else f"{said}; not converged"


def compared(runs: dict[str, Run]) -> list[Row]:
    """A site is called by its store's last name, unless two share one."""
    names = [PurePosixPath(store).name for store in runs]
    rows = []
    for name, (store, run) in zip(names, runs.items(), strict=True):
        site = name if name and names.count(name) == 1 else store
        row = {"site": site, "answers": run.record.corpus.answers, "run_id": run.id}
        if found := run.record.verdict:
            size = found.percent_per_tenfold, found.tenfold_ci_low, found.tenfold_ci_high
            row |= dict(zip(SIZE, size, strict=True)) | {"effect": found.effect, "form": found.form}
        rows.append(dict.fromkeys(SCHEMA.names) | row | {"conclusion": _conclusion(run)})
    if all(row["percent_per_tenfold"] is None for row in rows):
        causes = "; ".join(f"{row['site']} ({row['conclusion']})" for row in rows)
        raise InputError(f"No store has a verdict to compare: {causes}.")
    return rows


def spelled(rows: list[Row]) -> list[list[str]]:
    """Under HEADERS."""
    return [[r["site"], f"{r['answers']:,}", percent_interval(r), r["conclusion"]] for r in rows]


def write_comparison(rows: list[Row], output: str) -> str:
    table = pa.Table.from_pylist(rows, SCHEMA)
    known = {printable(row["site"]): row for row in rows if row["ci_low"] is not None}
    plot = charts.intervals(known, "percent_per_tenfold", PER_TENFOLD)
    makers = {
        "csv": lambda: as_csv([table]),
        "xlsx": lambda: as_workbook({"comparison": table}),
        "tex": lambda: as_latex(HEADERS, spelled(rows)),
        "svg": plot.svg,
        "pdf": lambda: charts.as_pdf([plot]),
    }
    if form := format_of(output):
        write_file(output, makers[form]())
        return f"Wrote {output}."
    names = write_folder(output, ((f"comparison.{form}", make()) for form, make in makers.items()))
    return f"Wrote {', '.join(names)} to {output}."
