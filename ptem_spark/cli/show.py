"""A run, printed for a person."""

from typing import Any

import pyarrow as pa
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ptem_spark.cli.literal import printable
from ptem_spark.errors import InputError
from ptem_spark.store.store import Run
from ptem_spark.store.tables import parts_of, read_part

SHOWN_WORDS, SHOWN_EXPERTS, SHOWN_VOTE_BINS = 7, 3, 8
PIPED_WIDTH = 120
MODEL_TITLES = {
    "adjusted": "Adjusted",
    "adjusted_as_of": "Adjusted, earlier votes only",
    "paper": "The paper's model",
}
TERM_TITLES = {
    "popularity": "popularity (β2)",
    "expertise": "topical expertise (β1)",
    "skill": "general skill",
    "activity": "activity",
    "intercept": "intercept (β0)",
    "dispersion": "dispersion (ξ)",
}

Row = dict[str, Any]


def _literal(value: object) -> Text:
    """Text from the input stays text: no markup, no terminal escapes."""
    return Text(printable(value))


def _number(value: float | None, pattern: str) -> str:
    return "-" if value is None else format(value, pattern)


class Printer:
    def __init__(self, run: Run) -> None:
        self.run, self.console = run, Console(highlight=False)
        if not self.console.is_terminal:
            self.console.width = PIPED_WIDTH

    def _heading(self, title: str) -> None:
        self.console.print()
        self.console.print(_literal(title), style="bold")

    def _line(self, text: str) -> None:
        self.console.print(_literal(text), soft_wrap=not self.console.is_terminal)

    def _table(self, headers: list[str], rows: list[list[object]]) -> None:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for header in headers:
            table.add_column(header, overflow="fold")
        for row in rows:
            table.add_row(*map(_literal, row))
        self.console.print(table)

    def _rows(self, name: str) -> list[Row]:
        return list(self.run.table(name).to_pylist())

    def summary(self) -> None:
        corpus, fit = self.run.manifest["corpus"], self.run.manifest["fit"]
        self._line(
            f"Run {self.run.id}: {corpus['answers']:,} answers by {corpus['users']:,} users, "
            f"{corpus['words']:,} words, {fit['topics']} topics."
        )
        if not fit["converged"]:
            self._line("This fit did not converge. Do not rely on its estimates.")
        self._popularity()
        self._topics()
        self._selection()
        self._changes()
        self._diagnostics()

    def _popularity(self) -> None:
        self._heading("Do votes follow popularity?")
        self._line(self.run.manifest["verdict"]["text"])
        cells = {
            (row["model"], row["term"]): f"{row['estimate']:.3f} ± {row['std_error']:.3f}"
            for row in self._rows("coefficients")
        }
        models = [model for model in MODEL_TITLES if (model, "popularity") in cells]
        self.console.print()
        self._table(
            ["Estimate ± standard error", *(MODEL_TITLES[model] for model in models)],
            [
                [title, *(cells.get((model, term), "") for model in models)]
                for term, title in TERM_TITLES.items()
            ],
        )

    def _topics(self) -> None:
        self._heading("Topics")
        experts: dict[int, list[str]] = {}
        for row in self._rows("experts"):
            experts.setdefault(row["topic"], []).append(str(row["user_id"]))
        self._table(
            ["Topic", "Share", "Top words", "Top experts (user ids)"],
            [
                [
                    row["topic"],
                    f"{row['share']:.1%}",
                    " ".join(row["top_words"][:SHOWN_WORDS]) if row["answers"] else row["label"],
                    ", ".join(experts.get(row["topic"], [])[:SHOWN_EXPERTS]),
                ]
                for row in sorted(self._rows("topics"), key=lambda row: -row["share"])
            ],
        )

    def _selection(self) -> None:
        if len(rows := self._rows("selection")) > 1:
            self._heading("Number of topics")
            self._table(
                ["Topics", "eAIC", "Held-out log likelihood", "Coherence", ""],
                [
                    [
                        row["topics"],
                        f"{row['eaic']:,.0f}",
                        _number(row["heldout_log_likelihood"], ".4f"),
                        f"{row['coherence']:.3f}",
                        "chosen" if row["chosen"] else "",
                    ]
                    for row in rows
                ],
            )

    def _changes(self) -> None:
        lineage = self.run.manifest["lineage"]
        if not lineage["previous_run"]:
            return
        self._heading(f"Since run {lineage['previous_run']}")
        rows = self._rows("changes")
        for change in ("new", "retired", "renumbered"):
            for row in (row for row in rows if row["change"] == change):
                ids = " is now ".join(
                    str(row[key]) for key in ("previous_topic", "topic") if row[key] is not None
                )
                self._line(f"{change.capitalize()} topic {ids}: {row['name']}")
        if kept := [row for row in rows if row["change"] == "kept"]:
            most = max(kept, key=lambda row: row["drift"])
            self._line(
                f"{len(kept)} topics kept their ids. Topic {most['topic']} drifted most, by "
                f"{most['drift']:.2f} on a scale of 0 to 1."
            )
        for row in (row for row in rows if row["change"] == "moved"):
            self._line(
                f"The {row['name']} coefficient moved from {row['before']:.3f} to {row['after']:.3f}."
            )
        leaders = [row for row in rows if row["change"] == "rising" and row["after"] == 1]
        if leaders:
            self._line(
                "New top experts: "
                + ", ".join(f"{row['name']} (topic {row['topic']})" for row in leaders)
            )
        if lineage["advice"]:
            self._line(lineage["advice"])

    def _diagnostics(self) -> None:
        fit, checks = self.run.manifest["fit"], self.run.manifest["diagnostics"]
        test = checks["convergence"]
        self._heading("Diagnostics")
        self._line(
            f"{'Converged' if fit['converged'] else 'Not converged'} after {fit['sweeps']} sweeps. "
            f"Remaining step: {test['remaining_step']:.2f} standard errors "
            f"(limit {test['remaining_step_limit']}). Trend of the log joint: "
            f"{_number(test['trend'], '.2f')} times its noise (limit {test['trend_limit']})."
        )
        if chains := checks["chains"]:
            self._line(
                f"The topics of {chains['count']} chains agree at NMI {chains['topic_nmi']:.2f}. "
                "Their coefficients differ by at most "
                f"{max(chains['range_in_std_errors'].values()):.2f} standard errors."
            )
        self.console.print()
        self._table(
            [
                "The paper's model",
                "Monte Carlo error",
                f"Effective sample size, of {test['measured_draws']}",
            ],
            [
                [
                    TERM_TITLES.get(term, term),
                    _number(row["monte_carlo_error"], ".2g"),
                    _number(row["effective_sample_size"], ".0f"),
                ]
                for term, row in (checks["parameters"] | {"log joint": checks["log_joint"]}).items()
            ],
        )
        self.console.print()
        self._table(
            ["Expected votes", "Answers", "Mean: seen / model", "Variance: seen / model"],
            [
                [
                    f"{row['expected_from']} to {row['expected_to'] or 'more'}",
                    f"{row['answers']:,}",
                    f"{row['observed_mean']:.2f} / {row['expected_mean']:.2f}",
                    f"{row['observed_variance']:.1f} / {row['expected_variance']:.1f}",
                ]
                for row in checks["mean_variance"][:SHOWN_VOTE_BINS]
            ],
        )

    def _expertise(self, first_header: str, rows: list[tuple[object, Row]]) -> None:
        self._table(
            [first_header, "Answers", "Interest", "Expertise (log votes)", "The paper's x"],
            [
                [
                    name,
                    row["answers"],
                    f"{row['interest']:.1%}",
                    f"{row['adjusted_expertise']:+.2f} ± {row['adjusted_sd']:.2f}",
                    f"{row['expertise']:+.2f} ± {row['expertise_sd']:.2f}",
                ]
                for name, row in rows
            ],
        )

    def topic(self, number: int) -> None:
        topics = self._rows("topics")
        if not 0 <= number < len(topics):
            raise InputError(f"There is no topic {number}. Topics run from 0 to {len(topics) - 1}.")
        row = topics[number]
        self._heading(f"Topic {number}: {row['label']}")
        self._line(
            f"{row['answers']:,} answers ({row['share']:.1%}), coherence {row['coherence']:.3f}."
        )
        self._line(f"Top words: {' '.join(row['top_words'])}")
        self._heading("Top experts, ranked by the lower 10% bound of their expertise")
        experts = (expert for expert in self._rows("experts") if expert["topic"] == number)
        self._expertise("User", [(expert["user_id"], expert) for expert in experts])

    def user(self, user_id: str) -> None:
        user, cells = self._find_user(user_id)
        labels = [row["label"] for row in self._rows("topics")]
        self._heading(f"User {user_id}")
        self._line(
            f"{user['answers']:,} answers. General skill {user['skill']:+.2f} and the paper's "
            f"overall expertise {user['overall_expertise']:+.2f}, in standard deviations."
        )
        answered = sorted((row for row in cells if row["answers"]), key=lambda row: -row["answers"])
        self._expertise(
            "Topic", [(f"{row['topic']}: {labels[row['topic']]}", row) for row in answered]
        )

    def _find_user(self, user_id: str) -> tuple[Row, list[Row]]:
        topics = self.run.manifest["fit"]["topics"]
        # A part of `expertise` has a row per topic for each user in the same part of `users`.
        for part in parts_of(self.run.folder / "users"):
            users = read_part(part)
            ids = users["user_id"].cast(pa.string()).to_pylist()
            if user_id in ids:
                place = ids.index(user_id)
                cells = read_part(self.run.folder / "expertise" / part.name)
                return users.slice(place, 1).to_pylist()[0], cells.slice(
                    place * topics, topics
                ).to_pylist()
        fewest = self.run.manifest["settings"]["min_answers"]
        raise InputError(
            f"There is no user {user_id} in this run. Users with fewer than {fewest} answers are left out."
        )
