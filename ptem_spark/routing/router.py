"""Ranks the people who could answer a question, from a published run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array
from ptem_spark.common.ids import as_published, places_of
from ptem_spark.corpus.boilerplate import Boilerplate
from ptem_spark.corpus.text import TextRules, tokenize
from ptem_spark.errors import InputError
from ptem_spark.models.ranking import leading_in_columns
from ptem_spark.results.manifest import RoutingEntry
from ptem_spark.results.run import Run
from ptem_spark.results.table_names import BOILERPLATE, ROUTING_INDEX
from ptem_spark.routing.evidence import Evidence
from ptem_spark.routing.features import Features, Topics, blend, without_askers
from ptem_spark.routing.history import History, Questions, terms_of
from ptem_spark.routing.reasons import Explainer
from ptem_spark.routing.topic_classifier import TopicClassifier, softmax
from ptem_spark.settings import Routing

NOBODY = -1
SPARE_PICKS = 20
ROUTER_TABLES = (*ROUTING_INDEX, "topics", "topic_words", "spellings")


def routing_index(run: Run) -> RoutingEntry:
    if not (routing := run.record.routing):
        raise InputError(
            f"Run {run.id} has no routing index. Make one with `ptem refit`, with --routing-posts "
            "above 0."
        )
    if not routing.candidates:
        raise InputError(
            f"Run {run.id} has nobody to suggest: no user has "
            f"{run.settings.min_candidate_answers} or more answers (--min-candidate-answers)."
        )
    return routing


def leading(scores: Array, count: int) -> Array:
    """Each row's best columns in order, with NOBODY for those that are ruled out."""
    picks = leading_in_columns(scores.T, count).T
    return np.where(np.isinf(np.take_along_axis(scores, picks, axis=1)), NOBODY, picks)


@dataclass(frozen=True)
class Router:
    features: Features
    weights: dict[str, float]
    rules: TextRules
    boilerplate: Boilerplate
    labels: list[str]

    @classmethod
    def open(cls, run: Run) -> Router:
        weights, settings = routing_index(run).weights, run.settings
        history = History.from_tables(
            {name: run.table(name) for name in ROUTING_INDEX if run.has_table(name)}
        )
        classifier = TopicClassifier.of_run(run, history.terms)
        features = Features(
            Evidence.of_all(history, settings.min_candidate_answers), Topics.of(classifier, history)
        )
        boilerplate = Boilerplate.from_rows(run.rows(BOILERPLATE))
        return cls(features, weights, TextRules.of(settings), boilerplate, run.labels)

    @property
    def evidence(self) -> Evidence:
        return self.features.evidence

    @cached_property
    def _people(self) -> pa.Table:
        posts = self.evidence.history.posts
        people = {"user_id": as_published(posts.user_ids), "display_name": posts.display_names()}
        return pa.table(people).take(self.evidence.candidates)

    def _allowed(self, routing: Routing, excluded: frozenset[str]) -> Array:
        ids = self.evidence.history.posts.user_ids.take(self.evidence.candidates)
        allowed = places_of(ids, pa.array(sorted(excluded), pa.string())) < 0
        if routing.active_within is not None:
            allowed &= self.evidence.idle_days <= routing.active_within
        return np.asarray(allowed)

    def _scored(self, questions: Questions) -> Iterator[tuple[slice, Array, Explainer]]:
        for start in range(0, len(questions), self.evidence.batch_size):
            batch = questions.take(rows := slice(start, start + self.evidence.batch_size))
            similar = self.evidence.similarities(batch)
            values = self.features.of(batch, similar)
            scores = without_askers(blend(values, self.weights), self.evidence, batch)
            yield (
                rows,
                scores,
                Explainer(self.features, self.weights, self.labels, batch, values, similar),
            )

    def _shared_out(self, questions: Questions, top: int, allowed: Array, most: int) -> Array:
        """Gives nobody more than `most` questions. Every first pick is made before any second."""
        chosen: list[list[int]] = [[] for _ in range(len(questions))]
        room, waiting, depth = allowed * most, np.arange(len(questions)), top + SPARE_PICKS
        for place in range(top):
            open_to = waiting
            while len(open_to) and room.any():
                wishes = []
                for rows, scores, _ in self._scored(questions.take(open_to)):
                    chances = softmax(scores)
                    scores[:, room == 0] = -np.inf
                    for row, question in enumerate(open_to[rows]):
                        scores[row, chosen[question]] = -np.inf
                    for row, picks in enumerate(leading(scores, depth)):
                        question = open_to[rows][row]
                        wishes += [(-chances[row, u], question, u) for u in picks if u != NOBODY]
                for _, question, user in sorted(wishes):
                    if len(chosen[question]) == place and room[user]:
                        chosen[question].append(user)
                        room[user] -= 1
                open_to = np.array(
                    sorted({q for _, q, _ in wishes if len(chosen[q]) == place}), int
                )
            waiting = np.array([q for q in waiting if len(chosen[q]) > place], int)
        return np.array([picks + [NOBODY] * (top - len(picks)) for picks in chosen]).reshape(
            -1, top
        )

    def route(
        self, rows: pa.Table, routing: Routing, excluded: frozenset[str] = frozenset()
    ) -> pa.Table:
        """`rows` has `question_id`, `user_id`, `title`, `tags` and the tokenized `text`."""
        history, allowed = self.evidence.history, self._allowed(routing, excluded)
        questions = Questions(
            history.terms.count(terms_of(rows, self.rules)),
            places_of(rows["user_id"], history.posts.user_ids),
        )
        top, shared = min(routing.top, len(allowed)), None
        if routing.max_per_user:
            shared = self._shared_out(questions, top, allowed, routing.max_per_user)
        found: dict[str, list[Array]] = {
            name: [np.zeros(0, int)] for name in ("row", "rank", "user", "score")
        }
        reasons: list[str] = []
        for part, scores, explainer in self._scored(questions):
            picks = (
                leading(np.where(allowed, scores, -np.inf), top) if shared is None else shared[part]
            )
            row, rank = np.nonzero(picks != NOBODY)
            users = picks[row, rank]
            values = (row + part.start, rank + 1, users, softmax(scores)[row, users])
            for column, value in zip(found.values(), values, strict=True):
                column.append(value)
            reasons += explainer.reasons(row, users)
        row, rank, users, chances = map(np.concatenate, found.values())
        people = self._people.take(users)
        return pa.table(
            {
                "question_id": rows["question_id"].take(row),
                "rank": rank.astype(np.int32),
                "user_id": people["user_id"],
                "score": chances.astype(np.float64),
                "reason": pa.array(reasons, pa.string()),
                "display_name": people["display_name"],
            }
        )

    def route_text(
        self, text: str, tags: str | None, asker: str | None, routing: Routing
    ) -> pa.Table:
        words = self.boilerplate.removed_from(tokenize(pa.array([text], pa.string()), self.rules))
        given = {
            "question_id": "",
            "user_id": asker,
            "title": None,
            "tags": re.sub("[<>|,]", " ", tags or ""),
        }
        rows = pa.table(
            {name: pa.array([value], pa.string()) for name, value in given.items()}
            | {"text": words}
        )
        return self.route(rows, routing, routing.excluded_users())
