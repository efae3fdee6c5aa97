"""A run, printed for a person. A section appears if the run has what it shows."""

from collections.abc import Callable
from string import Formatter

from ptem_spark.cli.printing import Terminal, number
from ptem_spark.common.arrays import Row
from ptem_spark.results.conclusions import conclusions
from ptem_spark.results.run import Run
from ptem_spark.results.titles import (
    ABOUT_THE_VOTE_MODELS,
    PER_TENFOLD,
    STEADY,
    TERM_TITLES,
    percent_interval,
)
from ptem_spark.results.view import RunView, labelled

SHOWN_WORDS, SHOWN_TAGS, TITLE_WIDTH = 7, 3, 100
SHOWN_TOPICS = 10

Columns = dict[str, str]
"""Each heading, and the pattern that a row is put into."""

EXPERTISE: Columns = {
    "Answers": "{answers}",
    "Interest": "{interest:.1%}",
    "Expertise (log votes)": "{adjusted_expertise:+.2f} ± {adjusted_sd:.2f}",
    "The paper's x": "{expertise:+.2f} ± {expertise_sd:.2f}",
}
OF_VOTES = ("Expertise (log votes)", "The paper's x")
# For each table of leaders: its heading and columns on a topic's page.
LEADERS: dict[str, tuple[str, Columns]] = {
    "experts": (
        "Top experts",
        {"User": "{user}", "Kind": "{kind}", "Answers": "{answers}", "Best": "{best_answers}"}
        | {"Expertise (log votes)": EXPERTISE["Expertise (log votes)"]}
        | {"Last active": "{last_active:%Y-%m-%d}", "Best thread": "{best_title}"},
    ),
    "best_interactions": (
        "Best interactions",
        {"Asker": "{asker}", "Responder": "{responder}", "Topic's probability": "{probability:.3f}"}
        | {"Authority": "{authority:.3f}", "Best answers": "{best_answers}"},
    ),
    "top_authors": (
        "Top authors",
        {"User": "{user}", "Tokens": "{tokens:,.0f}", "Topic's probability": "{probability:.3f}"},
    ),
}
# In the list of topics: the heading, a leader's pattern, and how many are shown.
LEADERS_IN_BRIEF = {
    "experts": ("Top experts", "{user}", 3),
    "best_interactions": (
        *("Best interactions (asker → responder)", "{asker} → {responder} {probability:.2f}"),
        2,
    ),
    "top_authors": ("Top authors", "{user}", 3),
}
# For each table of users' topics: a user's facts, the rows that are shown, and their columns.
USER_PAGES: dict[str, tuple[str, Callable[[list[Row]], list[Row]], Columns]] = {
    "expertise": (
        "{answers:,} answers. General skill {skill:+.2f} and the paper's overall expertise "
        "{overall_expertise:+.2f}, in standard deviations.",
        lambda rows: sorted(
            (row for row in rows if row["answers"]), key=lambda row: -row["answers"]
        ),
        EXPERTISE,
    ),
    "author_topics": (
        "{questions:,} questions, {answers:,} answers and {best_answers:,} best answers. "
        "InDegree {in_degree:.3f}.",
        lambda rows: sorted(rows, key=lambda row: -row["tokens"])[:SHOWN_TOPICS],
        {"Tokens": "{tokens:,.0f}", "Probability": "{probability:.1%}"},
    ),
}
DEMAND: Columns = {
    "Topic": "{topic}: {label}",
    "Questions": "{questions:,}",
    "Unanswered": "{unanswered:,}",
    "Active experts": "{active_experts:,}",
}
NO_EXPERT = "No expert"


def _filled(pattern: str, row: Row) -> str:
    names = (name for _, name, *_ in Formatter().parse(pattern) if name)
    return "" if any(row[name] is None for name in names) else pattern.format_map(row)


def _in_brief(topic: Row) -> list[str]:
    """The lines that the list of topics gives it."""
    lines = [topic["label"]]
    if topic["share"]:
        lines.append(f"  Words: {' '.join(topic['top_words'][:SHOWN_WORDS])}")
    if topic["top_tags"]:
        lines.append(f"  Tags: {' '.join(topic['top_tags'][:SHOWN_TAGS])}")
    for title in (thread["title"] for thread in topic["examples"][:1]):
        lines.append(f"  Typical: {title[:TITLE_WIDTH]}{'…' * (len(title) > TITLE_WIDTH)}")
    return lines


class Printer(Terminal):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run, self.record, self.view = run, run.record, RunView(run)

    def _rows(self, columns: Columns, rows: list[Row]) -> None:
        """A column that the run has no values for is left out."""
        shown = {
            heading: [_filled(pattern, row) for row in rows]
            for heading, pattern in columns.items()
            if self.view.coefficients or heading not in OF_VOTES
        }
        shown = {heading: cells for heading, cells in shown.items() if any(cells) or not rows}
        self.table(list(shown), zip(*shown.values(), strict=True))

    def summary(self, diagnostics: bool = False) -> None:
        corpus, community = self.record.corpus, self.record.community
        self.line(
            f"Run {self.run.id}{f' of {community}' if community else ''}: {corpus.answers:,} answers "
            f"by {corpus.users:,} users, {corpus.words:,} words, {self.record.fit.topics} topics."
        )
        self.warnings(self.record.warnings)
        for section in (self._verdict, self._topics, self._strain, self._changes, self._checks):
            section()
        if diagnostics:
            for section in (self._vote_models, self._trials, self._diagnostics):
                section()
        else:
            self.line("`ptem show --diagnostics` gives the figures behind these.")
        if (report := self.run.folder / "report.html").exists():
            self.line()
            self.line(f"Report: {report}")

    def _verdict(self) -> None:
        if not self.record.verdict:
            return
        self.heading("Do votes follow popularity?")
        self.line(self.record.verdict.text)

    def _strain(self) -> None:
        if not (strain := self.view.strain):
            return
        self.heading("Topics that lack answerers")
        demand = self.view.demand
        if rows := [demand[topic] | {"label": self.run.labels[topic]} for topic in strain.topics]:
            self._rows(DEMAND, rows)
        self.line(strain.rule if rows else f"None. {strain.rule}")

    def _checks(self) -> None:
        self.heading("Checks")
        for check in conclusions(self.view).values():
            self.line(" ".join(check))

    def _vote_models(self) -> None:
        if not self.record.verdict:
            return
        self.heading("The vote models")
        self.line(ABOUT_THE_VOTE_MODELS)
        self.line()
        if self.view.variants:
            self.table(
                ["Measured as", f"{PER_TENFOLD} (95% interval)", "Answers", ""],
                (
                    [
                        title,
                        percent_interval(row),
                        f"{row['answers']:,}",
                        "disagrees" * row["disagrees"],
                    ]
                    for title, row in self.view.variants.items()
                ),
            )
            self.line()
        self.table(*self.view.coefficient_table)
        self.line(self.view.popularity_units)
        for row in self.view.changes("coefficient", "moved"):
            self.line(
                "The {name} coefficient moved from {before:.3f} to {after:.3f}.".format_map(row)
            )

    def _topics(self) -> None:
        table = next(filter(self.run.has_table, LEADERS_IN_BRIEF))
        heading, pattern, count = LEADERS_IN_BRIEF[table]
        self.heading("Topics")
        if self.view.about_experts:
            self.line(self.view.about_experts)
            self.line()
        self.table(
            ["Topic", "Share", "Label", heading],
            (
                [
                    row["topic"],
                    f"{row['share']:.1%}",
                    _in_brief(row),
                    list(map(pattern.format_map, row[table][:count])) or NO_EXPERT,
                ]
                for row in self.view.largest_first
            ),
        )

    def _trials(self) -> None:
        if not self.view.trials:
            return
        criterion, title = self.run.kind.criterion
        self.heading("Number of topics")
        self.table(
            ["Topics", "Completion", title, "Held-out log likelihood", "Coherence", ""],
            (
                [
                    row["topics"],
                    number(row.get("completion"), ".3f"),
                    number(row[criterion], ",.0f"),
                    number(row["heldout_log_likelihood"], ".4f"),
                    f"{row['coherence']:.3f}",
                    "chosen" if row["chosen"] else "",
                ]
                for row in self.view.trials
            ),
        )

    def _changes(self) -> None:
        if not self.record.lineage.previous_run:
            return
        self.heading(f"What changed {self.view.period_of_changes}")
        changes = self.view.topic_changes
        changed = [row for row in changes if row["described"] != STEADY]
        for row in changed:
            topic = row["previous_topic"] if row["topic"] is None else row["topic"]
            was = f" (was {row['previous_topic']}: {row['had'] or '?'})" * (
                row["drift"] is not None
            )
            self.line(f"Topic {topic}, {row['described']}: {row['name']}{was}")
        self.line(f"Topics that are {STEADY}: {len(changes) - len(changed)}.")
        if leaders := [row for row in self.view.changes("expert") if row["after"] == 1]:
            named = (f"{self.view.name_of(row['name'])} on topic {row['topic']}" for row in leaders)
            self.line(f"New top experts: {', '.join(named)}")

    def _diagnostics(self) -> None:
        fit, checks = self.record.fit, self.record.diagnostics
        test, chains = checks.convergence, checks.chains
        self.heading("Diagnostics")
        said = [f"{'Converged' if fit.converged else 'Not converged'} after {fit.sweeps} sweeps."]
        said += self.view.convergence
        if chains and chains.topic_nmi is not None:
            said.append(f"The topics of {chains.count} chains agree at NMI {chains.topic_nmi:.2f}.")
        if chains and chains.range_in_std_errors:
            spread = max(chains.range_in_std_errors.values())
            said.append(f"Their coefficients differ by at most {spread:.2f} standard errors.")
        self.line(" ".join(said))
        if not checks.parameters:
            return
        self.line()
        self.table(
            [
                "The paper's model",
                "Monte Carlo error",
                f"Effective sample size, of {test.measured_draws}",
            ],
            (
                [
                    TERM_TITLES.get(term, term),
                    number(row.monte_carlo_error, ".2g"),
                    number(row.effective_sample_size, ".0f"),
                ]
                for term, row in [*checks.parameters.items(), ("log joint", checks.log_joint)]
            ),
        )

    def topic(self, topic: int) -> None:
        self.run.check_topic(topic)
        row = self.view.topics[topic]
        unit = "answers" if "answers" in row else "tokens"
        self.heading(f"Topic {topic}: {row['label']}")
        self.line(f"{row[unit]:,} {unit} ({row['share']:.1%}), coherence {row['coherence']:.3f}.")
        self.line(f"Top words: {' '.join(row['top_words'])}")
        if row["top_tags"]:
            self.line(f"Commonest tags: {' '.join(row['top_tags'])}")
        if row["examples"]:
            self.heading("Most typical threads")
            self._rows({"Question": "{question_id}", "Title": "{title}"}, row["examples"])
        for table in filter(self.run.has_table, LEADERS):
            self.heading(LEADERS[table][0])
            if row[table]:
                self._rows(LEADERS[table][1], row[table])
            else:
                self.line(f"{NO_EXPERT}: nobody has a good enough record on this topic.")
            if table == "experts" and self.view.about_experts:
                self.line(self.view.about_experts)

    def user(self, id_or_name: str) -> None:
        (user, cells) = self.view.user(id_or_name)
        (facts, shown, columns) = USER_PAGES[self.run.kind.user_topics]
        self.heading(f"User {labelled(user['user_id'], user['display_name'])}")
        self.line(facts.format_map(user))
        rows = [row | {"label": self.view.topics[row["topic"]]["label"]} for row in shown(cells)]
        self._rows({"Topic": "{topic}: {label}"} | columns, rows)
