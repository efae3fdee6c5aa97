"""A run as people are shown it. `show` and the report both take it from here."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from ptem_spark.common.arrays import Row
from ptem_spark.common.units import to_datetime
from ptem_spark.errors import InputError
from ptem_spark.files.run_ids import started_at
from ptem_spark.results.quality import described
from ptem_spark.results.run import Run
from ptem_spark.results.strain import Strain, strain_of
from ptem_spark.results.titles import (
    DRIFT_TITLES,
    FORM_UNITS,
    TERM_TITLES,
    VARIANT_TITLES,
    VOTE_MODEL_TITLES,
)

LEADER_TABLES = ("experts", "best_interactions", "top_authors")
MOST_NAMESAKES = 20
ROLES = ("user", "asker", "responder")


def labelled(user_id: object, name: str | None) -> str:
    return f"{name} ({user_id})" if name else str(user_id)


def _described(change: Row) -> str:
    if change["drift"] is None:
        return str(change["change"])
    said = next(title for most, title in DRIFT_TITLES.items() if change["drift"] < most)
    return f"{said}, renumbered" if change["change"] == "renumbered" else said


def _rows_of(table: pa.Table, user_ids: set[str]) -> list[Row]:
    # Arrow's compute functions take longer to import than `show` takes in all.
    ids = table["user_id"].to_pylist()
    places = [place for place, user in enumerate(ids) if str(user) in user_ids]
    return [table.slice(place, 1).to_pylist()[0] for place in places]


@dataclass(frozen=True)
class RunView:
    run: Run

    @cached_property
    def _leaders(self) -> dict[str, list[Row]]:
        return {name: self.run.rows(name) for name in LEADER_TABLES}

    @cached_property
    def _names(self) -> dict[str, str]:
        """Of the users who lead some topic."""
        rows = (row for rows in self._leaders.values() for row in rows)
        wanted = {str(row[f"{role}_id"]) for row in rows for role in ROLES if f"{role}_id" in row}
        parts = (
            self.run.read(part, ["user_id", "display_name"]) for part in self.run.parts("users")
        )
        named = (part for part in parts if part["display_name"].null_count < len(part))
        return {
            str(r["user_id"]): r["display_name"] for part in named for r in _rows_of(part, wanted)
        }

    def name_of(self, user_id: object) -> str:
        return labelled(user_id, self._names.get(str(user_id)))

    @cached_property
    def topics(self) -> list[Row]:
        """By id. Each has its typical threads, and its leaders' rows with their people's names."""
        topics: list[Row] = [
            row | {name: [] for name in (*LEADER_TABLES, "examples")}
            for row in self.run.rows("topics")
        ]
        for row in self.run.rows("topic_threads"):
            title = row["title"] or f"Question {row['question_id']}"
            topics[row["topic"]]["examples"].append(row | {"title": title})
        for name, rows in self._leaders.items():
            for row in rows:
                people = {
                    role: self.name_of(row[f"{role}_id"]) for role in ROLES if f"{role}_id" in row
                }
                topics[row["topic"]][name].append(row | people)
        return topics

    @property
    def largest_first(self) -> list[Row]:
        return sorted(self.topics, key=lambda topic: -topic["share"])

    @property
    def topic_quality(self) -> list[str]:
        """In sentences. A run of an earlier release has none."""
        quality, kind = self.run.record.topic_quality, self.run.kind
        return described(quality, kind.documents, kind.shared_out) if quality else []

    @cached_property
    def coefficients(self) -> dict[tuple[str, str], Row]:
        """By model and term."""
        return {(row["model"], row["term"]): row for row in self.run.rows("coefficients")}

    @property
    def vote_models(self) -> dict[str, str]:
        """The titles of those that the run has."""
        return {
            m: title
            for m, title in VOTE_MODEL_TITLES.items()
            if (m, "intercept") in self.coefficients
        }

    @property
    def coefficient_table(self) -> tuple[list[str], list[list[str]]]:
        """Its headers and rows."""
        cells = {
            key: f"{r['estimate']:.3f} ± {r['std_error']:.3f}"
            for key, r in self.coefficients.items()
        }
        rows = [
            [title, *(cells.get((m, term), "") for m in self.vote_models)]
            for term, title in TERM_TITLES.items()
        ]
        headers = ["Estimate ± standard error", *self.vote_models.values()]
        return headers, [row for row in rows if any(row[1:])]

    @property
    def popularity_units(self) -> str:
        unit = FORM_UNITS[self.run.record.verdict.form] if self.run.record.verdict else ""
        return f"Popularity is in points a day for the paper's model, and in {unit} for the others."

    @cached_property
    def variants(self) -> dict[str, Row]:
        """The rows of `robustness`, by their titles."""
        titles = VARIANT_TITLES | {f"topic_{n}": f"Topic {n}" for n in range(len(self.topics))}
        return {titles[row["variant"]]: row for row in self.run.rows("robustness")}

    @property
    def about_experts(self) -> str:
        """How they were chosen. A run of an earlier release says nothing."""
        if not self.run.has_table("robustness"):
            return ""
        if not (model := self.run.record.vote_model):
            return (
                "Experts have at least three answers on the topic, and are ranked by accepted "
                "answers and activity."
            )
        how = (
            "Experts have at least three answers on the topic, credibly get more votes there than "
            "the average user, and are ranked by their best answers and how lately they were active. "
        )
        if model.has_topical_expertise:
            return how + "Users here do better on some topics than on others."
        return how + (
            "The data show no topical expertise: users who do well on one topic do about as well "
            "on the others, so these are good answerers who are active on the topic."
        )

    @cached_property
    def trials(self) -> list[Row]:
        """There are none unless several numbers of topics were compared."""
        return rows if len(rows := self.run.rows("selection")) > 1 else []

    @property
    def criterion(self) -> tuple[str, str]:
        """The column of `selection` that chose the number of topics, and its title."""
        if self.run.settings.choose_by == "paper":
            return self.run.kind.criterion
        return "completion", "Completion (nats a word)"

    @property
    def convergence(self) -> list[str]:
        """A sentence for each test that the fit had to pass."""
        test, said = self.run.record.diagnostics.convergence, []
        if test.moved_share is not None:
            said.append(
                f"In the last round, {test.moved_share:.2%} of the {self.run.kind.documents} moved "
                f"to another topic (limit {test.moved_share_limit:.0%})."
            )
        elif test.trend is not None:
            said.append(
                f"The log joint's trend is {test.trend:.2f} times its noise (limit {test.trend_limit})."
            )
        for model, change, limit in (
            ("paper's", test.remaining_step, test.remaining_step_limit),
            ("adjusted", test.adjusted_change, test.adjusted_change_limit),
        ):
            if change is not None:
                said.append(
                    f"The {model} model's estimates last changed by {change:.2f} standard errors "
                    f"(limit {limit:.2g})."
                )
        return said

    def changes(self, kind: str, *changes: str) -> list[Row]:
        rows = (row for row in self.run.rows("changes") if row["kind"] == kind)
        return [row for row in rows if not changes or row["change"] in changes]

    @cached_property
    def topic_changes(self) -> list[Row]:
        """The greatest first. Each has the label that it `had`, and is `described`."""
        labels = self.run.record.lineage.previous_labels
        rows = [
            row
            | {"had": labels[old] if labels and old is not None else None}
            | {"described": _described(row)}
            for row in self.changes("topic")
            for old in [row["previous_topic"]]
        ]
        return sorted(rows, key=lambda row: -(2 if row["drift"] is None else row["drift"]))

    @property
    def period_of_changes(self) -> str:
        lineage, end = self.run.record.lineage, to_datetime(self.run.time_span()[1]).date()
        if not lineage.previous_end:
            return f"since the run of {started_at(str(lineage.previous_run)):%Y-%m-%d}"
        if (start := lineage.previous_end.date()) < end:
            return f"from {start} to {end}"
        return f"since the last run, with posts up to {end}"

    @cached_property
    def demand(self) -> list[Row]:
        """By topic. A run with no routing index has none."""
        return self.run.rows("topic_demand")

    @cached_property
    def strain(self) -> Strain | None:
        return strain_of(self.demand) if self.demand else None

    def _id_of(self, wanted: str) -> str:
        """An id wins over a name, and a name as it is spelled over one in another case."""
        tables = (
            self.run.read(part, ["user_id", "display_name"]) for part in self.run.parts("users")
        )
        key, found = wanted.strip().casefold(), {}
        for user, name in (r for t in tables for r in zip(*t.to_pydict().values(), strict=True)):
            if str(user) == wanted:
                return wanted
            if name and key in (name.strip().casefold(), labelled(user, name).casefold()):
                found[str(user)] = name
        found = {user: name for user, name in found.items() if name == wanted} or found
        if len(found) > 1:
            listed = ", ".join(labelled(*pair) for pair in sorted(found.items())[:MOST_NAMESAKES])
            raise InputError(
                f"{len(found)} users are called {wanted}: {listed}. Give --user an id."
            )
        return next(iter(found), wanted)

    def user(self, id_or_name: str) -> tuple[Row, list[Row]]:
        """Their row of `users`, and their row for each topic."""
        run, cells, user_id = (
            self.run,
            self.run.parts(self.run.kind.user_topics),
            self._id_of(id_or_name),
        )
        for number, part in enumerate(parts := run.parts("users")):
            for user in _rows_of(run.read(part), {user_id}):
                # Where a shard wrote a part of each table, its users' rows are all in that one.
                own = [cells[number]] if len(cells) == len(parts) else cells
                return user, [row for part in own for row in _rows_of(run.read(part), {user_id})]
        raise InputError(f"There is no user {user_id} in this run. {self.who_is_left_out}")

    @property
    def who_is_left_out(self) -> str:
        why = "It has only users who wrote an answer, so those who only ask or vote are left out."
        if not self.run.kind.models_votes:
            why = "It has only users who asked or answered in a thread that has an answer."
        elif (fewest := self.run.settings.min_answers) > 1:
            why = f"Users with fewer than {fewest} answers are left out (--min-answers)."
        dropped = self.run.record.dropped
        if dropped.get("not_selected") or dropped.get("after_until"):
            why += " Only the posts that --since, --until and --where chose count."
        return why
