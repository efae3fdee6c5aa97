"""A PTEM run, printed for a person."""

import pyarrow as pa

from ptem_spark.cli.printing import Row, number
from ptem_spark.cli.show import SHOWN_WORDS, Printer
from ptem_spark.errors import InputError
from ptem_spark.store.people import labelled
from ptem_spark.store.tables import read_part
from ptem_spark.titles import TERM_TITLES, VOTE_MODEL_TITLES

SHOWN_EXPERTS, SHOWN_VOTE_BINS = 3, 8


class PtemPrinter(Printer):
    def _findings(self) -> None:
        self._popularity()
        self._topics()
        self._selection("eaic", "eAIC")

    def _popularity(self) -> None:
        self.heading("Do votes follow popularity?")
        self.line(self.run.manifest["verdict"]["text"])
        cells = {
            (row["model"], row["term"]): f"{row['estimate']:.3f} ± {row['std_error']:.3f}"
            for row in self.run.rows("coefficients")
        }
        models = [model for model in VOTE_MODEL_TITLES if (model, "popularity") in cells]
        self.line()
        self.table(
            ["Estimate ± standard error", *(VOTE_MODEL_TITLES[model] for model in models)],
            [
                [title, *(cells.get((model, term), "") for model in models)]
                for term, title in TERM_TITLES.items()
            ],
        )

    def _topics(self) -> None:
        self.heading("Topics")
        experts: dict[int, list[str]] = {}
        for row in self.run.rows("experts"):
            experts.setdefault(row["topic"], []).append(self.names(row["user_id"]))
        self.table(
            ["Topic", "Share", "Top words", "Top experts"],
            [
                [
                    row["topic"],
                    f"{row['share']:.1%}",
                    " ".join(row["top_words"][:SHOWN_WORDS]) if row["answers"] else row["label"],
                    ", ".join(experts.get(row["topic"], [])[:SHOWN_EXPERTS]),
                ]
                for row in sorted(self.run.rows("topics"), key=lambda row: -row["share"])
            ],
        )

    def _diagnostics(self) -> None:
        fit, checks = self.run.manifest["fit"], self.run.manifest["diagnostics"]
        test = checks["convergence"]
        self.heading("Diagnostics")
        self.line(
            f"{'Converged' if fit['converged'] else 'Not converged'} after {fit['sweeps']} sweeps. "
            f"Remaining step: {test['remaining_step']:.2f} standard errors "
            f"(limit {test['remaining_step_limit']}). Trend of the log joint: "
            f"{number(test['trend'], '.2f')} times its noise (limit {test['trend_limit']})."
        )
        if chains := checks["chains"]:
            self.line(
                f"The topics of {chains['count']} chains agree at NMI {chains['topic_nmi']:.2f}. "
                "Their coefficients differ by at most "
                f"{max(chains['range_in_std_errors'].values()):.2f} standard errors."
            )
        self.line()
        self.table(
            [
                "The paper's model",
                "Monte Carlo error",
                f"Effective sample size, of {test['measured_draws']}",
            ],
            [
                [
                    TERM_TITLES.get(term, term),
                    number(row["monte_carlo_error"], ".2g"),
                    number(row["effective_sample_size"], ".0f"),
                ]
                for term, row in (checks["parameters"] | {"log joint": checks["log_joint"]}).items()
            ],
        )
        self.line()
        self.table(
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
        self.table(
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

    def _topic_people(self, topic: int) -> None:
        self.heading("Top experts, ranked by the lower 10% bound of their expertise")
        experts = (expert for expert in self.run.rows("experts") if expert["topic"] == topic)
        self._expertise("User", [(self.names(expert["user_id"]), expert) for expert in experts])

    def user(self, user_id: str) -> None:
        user, cells = self._find_user(user_id)
        labels = [row["label"] for row in self.run.rows("topics")]
        self.heading(f"User {labelled(user_id, user.get('display_name'))}")
        self.line(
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
        for part, cells_part in zip(
            self.run.parts("users"), self.run.parts("expertise"), strict=True
        ):
            users = read_part(part)
            ids = users["user_id"].cast(pa.string()).to_pylist()
            if user_id in ids:
                place = ids.index(user_id)
                cells = read_part(cells_part)
                return users.slice(place, 1).to_pylist()[0], cells.slice(
                    place * topics, topics
                ).to_pylist()
        fewest = self.run.manifest["settings"]["min_answers"]
        raise InputError(
            f"There is no user {user_id} in this run. Users with fewer than {fewest} answers are left out."
        )
