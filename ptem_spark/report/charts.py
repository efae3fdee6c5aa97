"""Charts that are narrow enough to be read on a phone. In a page, each is a data URI."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, cast

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import EngFormatter, MaxNLocator

from ptem_spark.common.arrays import Row

CREATOR = "Written by ptem-spark"
BLUE, ORANGE, _, GREY = COLOURS = ("#1f5fa8", "#c2560c", "#2b7a4b", "#6b7280")
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "ptem",
    "font.size": 11,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Chart:
    figure: Figure

    def svg(self) -> bytes:
        image = io.BytesIO()
        with _styled():
            FigureCanvasSVG(self.figure).print_svg(
                image, metadata={"Date": None, "Creator": CREATOR}
            )
        return image.getvalue()

    def __str__(self) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg()).decode()}"


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        yield


def as_pdf(pages: Iterable[Chart]) -> bytes:
    from matplotlib.backends.backend_pdf import PdfPages

    document = io.BytesIO()
    with _styled(), PdfPages(document, metadata={"Creator": CREATOR, "CreationDate": None}) as pdf:
        for page in pages:
            pdf.savefig(page.figure)
    return document.getvalue()


def chart[**Arguments](
    draw: Callable[Concatenate[Axes, Arguments], None],
) -> Callable[Arguments, Chart]:
    @wraps(draw)
    def drawn(*arguments: Arguments.args, **options: Arguments.kwargs) -> Chart:
        with _styled():
            figure = Figure((4.4, 2.7))
            draw(figure.add_axes((0.17, 0.18, 0.8, 0.78)), *arguments, **options)
        return Chart(figure)

    return drawn


@chart
def intervals(axes: Axes, rows: dict[str, Row], estimate: str, unit: str) -> None:
    height = 0.9 + 0.42 * len(rows)
    cast(Figure, axes.figure).set_figheight(height)
    axes.set_position((0.05, 0.55 / height, 0.9, 1 - 0.6 / height))
    axes.axvline(0, color=GREY, linewidth=1, linestyle=":")
    for place, (title, row) in enumerate(rows.items()):
        colour = ORANGE if row.get("disagrees") else BLUE
        axes.plot([row["ci_low"], row["ci_high"]], [-place] * 2, color=colour, linewidth=2.5)
        axes.plot(row[estimate], -place, "o", color=colour, markersize=7)
        axes.text(0, 0.22 - place, title, transform=axes.get_yaxis_transform(), color=colour)
    axes.set(yticks=[], ylim=(0.6 - len(rows), 0.7), xlabel=unit)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.spines["left"].set_visible(False)


@chart
def selection(axes: Axes, rows: list[Row], measure: str, title: str) -> None:
    axes.plot([row["topics"] for row in rows], [row[measure] for row in rows], "o-")
    for row in (row for row in rows if row["chosen"]):
        axes.plot(row["topics"], row[measure], "o", color=ORANGE, markersize=10, label="Chosen")
    if rows[0][measure] > 1000:
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
    axes.set_position((0.2, 0.18, 0.77, 0.78))
    axes.set(xlabel="Number of topics", ylabel=title)
    axes.legend()


@chart
def vote_check(axes: Axes, groups: list[Row]) -> None:
    predicted, observed, low, high = (
        [group[name] for group in groups] for name in ("predicted", "observed", "low", "high")
    )
    axes.fill_between(predicted, low, high, color=BLUE, alpha=0.2, label="The model's band")
    axes.plot(predicted, observed, "o", color=ORANGE, label="A group of answers")
    axes.set(xlabel="Predicted votes", ylabel="Votes received")
    axes.legend()


@chart
def trace(axes: Axes, log_joints: list[float]) -> None:
    axes.plot(
        range(1, len(log_joints) + 1), [round(value - log_joints[0], 3) for value in log_joints]
    )
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set_position((0.2, 0.18, 0.77, 0.78))
    axes.set(xlabel="Measured draw", ylabel="Log joint, less the first")


@chart
def lines(axes: Axes, series: dict[str, dict[int, float]], x_title: str, y_title: str) -> None:
    for (name, points), marker in zip(series.items(), "os^d", strict=False):
        axes.plot(list(points), list(points.values()), marker=marker, markersize=3.5, label=name)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.set(xlabel=x_title, ylabel=y_title)
    if series:
        axes.set_position((0.17, 0.18, 0.8, 0.64))
        axes.legend(loc="lower center", bbox_to_anchor=(0.45, 0.98), ncols=2, labelspacing=0.2)
