"""Charts as data URIs, narrow enough to be read on a phone. None shows text from the input."""

import base64
import io
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import EngFormatter, MaxNLocator

from ptem_spark.common.arrays import Row

Arguments = ParamSpec("Arguments")

BLUE, ORANGE, _, GREY = COLOURS = ("#1f5fa8", "#c2560c", "#2b7a4b", "#6b7280")
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "ptem",
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "legend.frameon": False,
}


def chart(draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, str]:
    @wraps(draw)
    def as_uri(*arguments: Arguments.args, **options: Arguments.kwargs) -> str:
        with matplotlib.rc_context(STYLE):
            figure, image = Figure((4.4, 2.7)), io.BytesIO()
            draw(figure.add_axes((0.17, 0.18, 0.8, 0.78)), *arguments, **options)
            FigureCanvasSVG(figure).print_svg(image, metadata={"Date": None, "Creator": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"

    return as_uri


@chart
def intervals(axes: Axes, rows: dict[str, Row]) -> None:
    axes.set_position((0.05, 0.18, 0.9, 0.78))
    axes.axvline(0, color=GREY, linewidth=1, linestyle=":")
    for place, (title, row) in enumerate(rows.items()):
        colour = ORANGE if row["model"] == "paper" else BLUE
        axes.plot([row["ci_low"], row["ci_high"]], [-place] * 2, color=colour, linewidth=2.5)
        axes.plot(row["estimate"], -place, "o", color=colour, markersize=8)
        where = axes.get_yaxis_transform()
        axes.text(0, 0.2 - place, title, transform=where, color=colour, backgroundcolor="white")
    axes.set(
        yticks=[], ylim=(0.5 - len(rows), 0.6), xlabel="Effect of popularity on log votes (β2)"
    )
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
def mean_and_variance(axes: Axes, rows: list[Row]) -> None:
    means = [row["expected_mean"] for row in rows]
    for measure, colour in (("variance", ORANGE), ("mean", BLUE)):
        axes.plot(means, [row[f"expected_{measure}"] for row in rows], color=colour)
        seen = [row[f"observed_{measure}"] for row in rows]
        axes.plot(means, seen, "o", color=colour, label=f"{measure.title()} of votes")
    axes.set(xlabel="Expected votes", ylabel="Seen (dots), model (lines)")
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
        axes.legend()
