"""Who won each task of an evaluation. The terminal and the page both take it from here."""

from dataclasses import dataclass

from ptem_spark.common.arrays import Row
from ptem_spark.results.titles import TASKS

BETTER, WORSE, UNCLEAR = "clearly better", "clearly worse", "no clear difference"


@dataclass(frozen=True)
class Standing:
    method: str
    values: dict[str, float | None]
    gap: float | None
    """Its leading measure less the reference's. `metrics` has the reference's lead instead."""
    interval: tuple[float, float] | None

    @property
    def result(self) -> str:
        if not self.interval:
            return ""
        return BETTER if self.interval[0] > 0 else WORSE if self.interval[1] < 0 else UNCLEAR


@dataclass(frozen=True)
class Standings:
    task: str
    reference: str
    rows: list[Standing]
    """The best first."""

    def _with(self, result: str) -> str:
        return ", ".join(f"“{row.method}”" for row in self.rows if row.result == result)

    def _of_parts(self) -> str:
        said = f"The router is clearly worse {self._with(WORSE)}."
        if not self._with(WORSE):
            said = "No single part is clearly needed once the others are there."
        return f"{said} It is clearly better {self._with(BETTER)}." if self._with(BETTER) else said

    @property
    def conclusion(self) -> str:
        best, measure = self.rows[0], TASKS[self.task][1]
        if best.values[measure] is None:
            return "Too few threads were held out to tell."
        if self.task == "ablation":
            return self._of_parts()
        level = [row for row in self.rows if row.values[measure] == best.values[measure]]
        names = " and ".join(f"“{row.method}”" for row in level)
        said = f"{names} {'did best' if len(level) == 1 else 'share the first place'}."
        if not any(row.interval for row in self.rows):
            return f"{said} The differences have no interval, so a small one may be chance."
        if best.method != self.reference:
            how = "clear" if best.result == BETTER else "not clear"
            return f"{said} The lead over “{self.reference}” is {how}." if len(level) == 1 else said
        if close := self._with(UNCLEAR):
            return f"{said} The lead over {close} is not clear."
        return f"{said} It is clearly ahead of every other method."


def _standing(rows: list[Row], measure: str) -> Standing:
    row = next(row for row in rows if row["metric"] == measure)
    return Standing(
        row["method"],
        {own["metric"]: own["value"] for own in rows},
        None if row["difference"] is None else -row["difference"],
        None if row["ci_low"] is None else (-row["ci_high"], -row["ci_low"]),
    )


def standings_of(metrics: list[Row]) -> dict[str, Standings]:
    """For each task that the table `metrics` has."""
    found = {}
    for task, (_, measure) in TASKS.items():
        if own := [row for row in metrics if row["task"] == task]:
            methods = dict.fromkeys(row["method"] for row in own)
            rows = [_standing([r for r in own if r["method"] == m], measure) for m in methods]
            rows.sort(key=lambda row: (row.values[measure] is None, -(row.values[measure] or 0)))
            found[task] = Standings(task, own[0]["reference"], rows)
    return found
