"""A table in LaTeX, which needs no package."""

from collections.abc import Iterable, Sequence

from ptem_spark.report.charts import CREATOR
from ptem_spark.results.literal import printable

ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}"}
    | {"±": r"$\pm$", "β": r"$\beta$", "ξ": r"$\xi$"}
)


def as_latex(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    head, *body = (
        " & ".join(printable(cell).translate(ESCAPES) for cell in row) + r" \\"
        for row in (headers, *rows)
    )
    opening = f"% {CREATOR}", rf"\begin{{tabular}}{{l{'r' * (len(headers) - 1)}}}"
    lines = *opening, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""
    return "\n".join(lines).encode()
