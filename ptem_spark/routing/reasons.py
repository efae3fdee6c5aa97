"""Why someone is suggested: the facts behind the two largest parts of their score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ptem_spark.common.arrays import Array
from ptem_spark.common.run_warnings import counted
from ptem_spark.corpus.record_layout import RECENT_DAYS
from ptem_spark.routing.features import GROUPS, Features, blend
from ptem_spark.routing.history import Questions

TITLE_WIDTH, REASONS_GIVEN = 70, 2
LEAST_SIMILARITY, CLEAR_TOPIC = 0.1**3, 0.3


@dataclass(frozen=True)
class Explainer:
    features: Features
    weights: dict[str, float]
    labels: list[str]
    questions: Questions
    values: dict[str, Array]
    similarities: Array

    @cached_property
    def _totals(self) -> tuple[Array, Array, Array]:
        seen = self.features.evidence
        return seen.answers(), seen.answers(best=True), seen.recent_answers()

    @cached_property
    def _mixtures(self) -> Array:
        return self.features.topics.classifier.mixtures(self.questions.counts)

    def _track_record(self, question: int, user: int) -> str:
        answers, best, _ = self._totals
        return f"{counted(int(answers[user]), 'answer')}, {int(best[user]):,} of them the best"

    def _activity(self, question: int, user: int) -> str | None:
        recent = self._totals[2][user]
        return (
            f"{counted(int(recent), 'answer')} in the last {RECENT_DAYS} days" if recent else None
        )

    def _similar_thread(self, question: int, user: int) -> str | None:
        seen = self.features.evidence
        threads = seen.credit.indices[seen.credit.indptr[user] : seen.credit.indptr[user + 1]]
        similar = self.similarities[threads, question]
        if not len(threads) or similar.max() < LEAST_SIMILARITY:
            return None
        posts = seen.history.posts
        row = int(posts.starts[threads[similar.argmax()]])
        if title := posts.rows["title"][row].as_py():
            short = title if len(title) <= TITLE_WIDTH else title[: TITLE_WIDTH - 1] + "…"
            return f'answered the similar "{short}"'
        return f"answered the similar question {posts.rows['question_id'][row]}"

    def _asker(self, question: int, user: int) -> str | None:
        times = round(np.expm1(self.values["answered_asker"][question, user]))
        return f"gave this asker {counted(times, 'answer')}" if times else None

    def _topic(self, question: int, user: int) -> str | None:
        topic = self._mixtures[question].argmax()
        if (
            self._mixtures[question, topic] < CLEAR_TOPIC
            or self.features.interest[topic, user] <= 1
        ):
            return None
        habit = "is well voted" if self.features.expertise[topic, user] > 0 else "often answers"
        return f'{habit} on the topic "{self.labels[topic]}"'

    def reasons(self, questions: Array, users: Array) -> list[str]:
        tellers = (
            self._track_record,
            self._activity,
            self._similar_thread,
            self._asker,
            self._topic,
        )
        gains = []
        for names in GROUPS.values():
            part = blend({name: self.values[name] for name in names}, self.weights)
            rows = np.minimum(questions, len(part) - 1)
            gains.append(part[rows, users] - part.mean(axis=1)[rows])
        orders = np.argsort(-np.array(gains).T, axis=1, kind="stable").tolist()
        reasons = []
        for question, user, order in zip(questions.tolist(), users.tolist(), orders, strict=True):
            facts = filter(None, (tellers[group](question, user) for group in order))
            text = "; ".join(fact for _, fact in zip(range(REASONS_GIVEN), facts, strict=False))
            reasons.append(text[0].upper() + text[1:])
        return reasons
