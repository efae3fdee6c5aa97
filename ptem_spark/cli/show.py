"""What is printed of any model's run."""

from abc import ABC, abstractmethod

from ptem_spark.cli.printing import Terminal, number
from ptem_spark.errors import InputError
from ptem_spark.store.people import Names
from ptem_spark.store.run import Run

SHOWN_WORDS = 7


class Printer(Terminal, ABC):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run, self.names = run, Names(run)

    @abstractmethod
    def _findings(self) -> None: ...

    @abstractmethod
    def _diagnostics(self) -> None: ...

    @abstractmethod
    def _topic_people(self, topic: int) -> None: ...

    @abstractmethod
    def user(self, user_id: str) -> None: ...

    def summary(self) -> None:
        corpus, fit = self.run.manifest["corpus"], self.run.manifest["fit"]
        self.line(
            f"Run {self.run.id}: {corpus['answers']:,} answers by {corpus['users']:,} users, "
            f"{corpus['words']:,} words, {fit['topics']} topics."
        )
        self.warnings(self.run.warnings)
        self._findings()
        self._changes()
        self._diagnostics()
        if (report := self.run.folder / "report.html").exists():
            self.line()
            self.line(f"Report: {report}")

    def _selection(self, measure: str, title: str) -> None:
        if len(rows := self.run.rows("selection")) > 1:
            self.heading("Number of topics")
            self.table(
                ["Topics", title, "Held-out log likelihood", "Coherence", ""],
                [
                    [
                        row["topics"],
                        number(row[measure], ",.0f"),
                        number(row["heldout_log_likelihood"], ".4f"),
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
        self.heading(f"Since run {lineage['previous_run']}")
        rows = self.run.rows("changes")
        for change in ("new", "retired", "renumbered"):
            for row in (row for row in rows if row["change"] == change):
                ids = " is now ".join(
                    str(row[key]) for key in ("previous_topic", "topic") if row[key] is not None
                )
                self.line(f"{change.capitalize()} topic {ids}: {row['name']}")
        if kept := [row for row in rows if row["change"] == "kept"]:
            most = max(kept, key=lambda row: row["drift"])
            self.line(
                f"{len(kept)} topics kept their ids. Topic {most['topic']} drifted most, by "
                f"{most['drift']:.2f} on a scale of 0 to 1."
            )
        for row in (row for row in rows if row["change"] == "moved"):
            self.line(
                f"The {row['name']} coefficient moved from {row['before']:.3f} to {row['after']:.3f}."
            )
        leaders = [row for row in rows if row["change"] == "rising" and row["after"] == 1]
        if leaders:
            self.line(
                "New top experts: "
                + ", ".join(f"{self.names(row['name'])} on topic {row['topic']}" for row in leaders)
            )

    def topic(self, topic: int) -> None:
        topics = self.run.rows("topics")
        if not 0 <= topic < len(topics):
            raise InputError(f"There is no topic {topic}. Topics run from 0 to {len(topics) - 1}.")
        row = topics[topic]
        unit = "answers" if "answers" in row else "tokens"
        self.heading(f"Topic {topic}: {row['label']}")
        self.line(f"{row[unit]:,} {unit} ({row['share']:.1%}), coherence {row['coherence']:.3f}.")
        self.line(f"Top words: {' '.join(row['top_words'])}")
        self._topic_people(topic)
