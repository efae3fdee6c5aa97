"""`ptem export`: one run's tables, coefficients and figures."""

from collections.abc import Iterator, Sequence

from ptem_spark.errors import InputError
from ptem_spark.exporting.latex import as_latex
from ptem_spark.exporting.spreadsheets import SHEET_ROWS, as_csv, as_workbook
from ptem_spark.exporting.targets import format_of, write_file, write_folder
from ptem_spark.files.parquet import open_part
from ptem_spark.report.charts import as_pdf
from ptem_spark.report.run_page import figures_of
from ptem_spark.results.run import Run
from ptem_spark.results.table_names import PRIVATE
from ptem_spark.results.view import RunView


def _chosen(kind: str, wanted: Sequence[str], present: Sequence[str]) -> list[str]:
    if missing := [name for name in wanted if name not in present]:
        raise InputError(f"The run has no {kind} {missing[0]}. It has: {', '.join(present)}.")
    return list(dict.fromkeys(wanted or present))


class Export:
    def __init__(self, run: Run, tables: Sequence[str], figures: Sequence[str]) -> None:
        self.run, self.view = run, RunView(run)
        drawn = figures_of(self.view)
        self.tables = _chosen("table", tables, [n for n in run.table_names if n not in PRIVATE])
        self.figures = {name: drawn[name] for name in _chosen("figure", figures, list(drawn))}
        self.notes: list[str] = []

    def _rows(self, table: str) -> int:
        count = 0
        for part in self.run.parts(table):
            with open_part(part) as file:
                count += file.metadata.num_rows
        return count

    def _workbook(self) -> bytes:
        fitting = [name for name in self.tables if self._rows(name) <= SHEET_ROWS]
        if long := ", ".join(name for name in self.tables if name not in fitting):
            self.notes.append(f"A sheet has too few rows for {long}. Export those tables as CSV.")
        if not fitting:
            raise InputError(self.notes[-1])
        return as_workbook({name: self.run.table(name) for name in fitting})

    def files(self, form: str) -> Iterator[tuple[str, bytes]]:
        if form == "csv":
            for name in self.tables:
                yield f"{name}.csv", as_csv(map(self.run.read, self.run.parts(name)))
        elif form == "xlsx":
            yield "tables.xlsx", self._workbook()
        elif form == "tex" and self.view.coefficients:
            yield "coefficients.tex", as_latex(*self.view.coefficient_table)
        elif form in ("svg", "pdf"):
            for name, figure in self.figures.items():
                yield f"{name}.{form}", figure.svg() if form == "svg" else as_pdf([figure])

    def one_file(self, form: str) -> bytes:
        if form == "csv" and len(self.tables) > 1:
            raise InputError("A CSV file holds one table. Give --table, or a folder as --output.")
        if form == "pdf":
            return as_pdf(self.figures.values())
        for _, content in self.files(form):
            return content
        raise InputError("The run has no coefficients: it has no votes, or no model of them.")


def export(
    run: Run, output: str, forms: Sequence[str], tables: Sequence[str], figures: Sequence[str]
) -> str:
    made = Export(run, tables, figures)
    if form := format_of(output):
        if set(forms) - {form}:
            raise InputError(f"--output {output} is one {form} file. For --format, give a folder.")
        write_file(output, made.one_file(form))
        return " ".join([f"Wrote {output}.", *made.notes])
    usual = [*["csv"] * bool(tables), *["svg"] * bool(figures)] or ["csv", "tex", "svg"]
    names = write_folder(output, (file for form in forms or usual for file in made.files(form)))
    return " ".join([f"Wrote {', '.join(names) or 'nothing'} to {output}.", *made.notes])
