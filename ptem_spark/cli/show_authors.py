"""A run of AT, ART or C-AT, printed for a person."""

import pyarrow as pa

from ptem_spark.cli.printing import Row, number
from ptem_spark.cli.show import SHOWN_WORDS, Printer
from ptem_spark.errors import InputError
from ptem_spark.store.people import labelled
from ptem_spark.store.tables import read_part

SHOWN_LEADERS, SHOWN_TOPICS = 2, 10


class AuthorsPrinter(Printer):
    def _leaders(self, name: str, topic: int | None = None) -> list[Row]:
        rows = self.run.rows(name)
        return [self.names.added_to(row) for row in rows if topic in (None, row["topic"])]

    def _findings(self) -> None:
        self.heading("Topics")
        pairs, leaders = self._leaders("best_interactions"), dict[int, list[str]]()
        for row in pairs or self._leaders("top_authors"):
            text = (
                f"{row['asker']} → {row['responder']} {row['probability']:.2f}"
                if pairs
                else row["user"]
            )
            leaders.setdefault(row["topic"], []).append(text)
        self.table(
            [
                "Topic",
                "Share",
                "Top words",
                "Best interactions (asker → responder)" if pairs else "Top authors",
            ],
            [
                [
                    row["topic"],
                    f"{row['share']:.1%}",
                    " ".join(row["top_words"][:SHOWN_WORDS]),
                    "; ".join(leaders.get(row["topic"], [])[:SHOWN_LEADERS]),
                ]
                for row in sorted(self.run.rows("topics"), key=lambda row: -row["share"])
            ],
        )
        self._selection("perplexity", "Perplexity")

    def _diagnostics(self) -> None:
        fit, test = self.run.manifest["fit"], self.run.manifest["diagnostics"]["convergence"]
        self.heading("Diagnostics")
        self.line(
            f"{'Converged' if fit['converged'] else 'Not converged'} after {fit['sweeps']} sweeps. Trend of "
            f"the log joint: {number(test['trend'], '.2f')} times its noise (limit {test['trend_limit']})."
        )

    def _topic_people(self, topic: int) -> None:
        if pairs := self._leaders("best_interactions", topic):
            self.heading("Best interactions")
            self.table(
                ["Asker", "Responder", "Topic's probability", "Authority", "Best answers"],
                [
                    [
                        r["asker"],
                        r["responder"],
                        f"{r['probability']:.3f}",
                        f"{r['authority']:.3f}",
                        r["best_answers"],
                    ]
                    for r in pairs
                ],
            )
        self.heading("Top authors")
        self.table(
            ["User", "Tokens", "Topic's probability"],
            [
                [r["user"], f"{r['tokens']:,.0f}", f"{r['probability']:.3f}"]
                for r in self._leaders("top_authors", topic)
            ],
        )

    def _rows_of(self, name: str, user_id: str) -> list[Row]:
        parts = (read_part(part) for part in self.run.parts(name))
        found = (
            part.filter(part["user_id"].cast(pa.string()).to_numpy() == user_id) for part in parts
        )
        return [row for part in found for row in part.to_pylist()]

    def user(self, user_id: str) -> None:
        if not (found := self._rows_of("users", user_id)):
            raise InputError(f"There is no user {user_id} in this run.")
        user, labels = found[0], [row["label"] for row in self.run.rows("topics")]
        self.heading(f"User {labelled(user_id, user['display_name'])}")
        self.line(
            f"{user['questions']:,} questions, {user['answers']:,} answers and {user['best_answers']:,} "
            f"best answers. InDegree {user['in_degree']:.3f}."
        )
        cells = sorted(self._rows_of("author_topics", user_id), key=lambda row: -row["tokens"])
        self.table(
            ["Topic", "Tokens", "Probability"],
            [
                [
                    f"{row['topic']}: {labels[row['topic']]}",
                    f"{row['tokens']:,.0f}",
                    f"{row['probability']:.1%}",
                ]
                for row in cells[:SHOWN_TOPICS]
            ],
        )
