"""Ranks the people who could answer a question, from a published run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ptem_spark.common.arrays import Array
from ptem_spark.common.ids import as_published, places_of
from ptem_spark.common.lists import parse_ids, read_text
from ptem_spark.corpus.boilerplate import Boilerplate
from ptem_spark.corpus.text import TextRules, tokenize
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.files.parquet import parts_of, read_part
from ptem_spark.models.ranking import leading_in_columns
from ptem_spark.results.manifest import Calibration, RoutingEntry
from ptem_spark.results.run import Run
from ptem_spark.results.table_names import BOILERPLATE, ROUTING_INDEX
from ptem_spark.routing.chances import chances_of
from ptem_spark.routing.evidence import Evidence
from ptem_spark.routing.features import Features, Topics, blend, without_askers
from ptem_spark.routing.history import History, Questions, posts_parts, terms_of
from ptem_spark.routing.match import LEAST_MATCH, Matcher
from ptem_spark.routing.reasons import Explainer
from ptem_spark.routing.topic_classifier import TopicClassifier, softmax
from ptem_spark.settings import Routing, Settings

NOBODY = -1
SPARE_PICKS = 20
SAME_WORDS = 0.7
ROUTER_TABLES = (*ROUTING_INDEX, "topics", "topic_words", "spellings")


def indexed(run: Run) -> RoutingEntry:
    if not (routing := run.record.routing):
        raise InputError(
            f"Run {run.id} has no routing index. Make one with `ptem refit`, with --routing-posts "
            "above 0."
        )
    return routing


def _index_parts(run: Run) -> list[Location]:
    indexed(run)
    return [*posts_parts(run), *parts_of(run.folder / "routing_users")]


def index_version(run: Run) -> tuple[tuple[int, int], ...]:
    """It changes whenever `update` or `forget` rewrites the index."""
    parts = _index_parts(run)
    return tuple((info.size, info.mtime_ns) for info in map(Location.info, parts))


def has_text_user_ids(run: Run) -> bool:
    """An update may have brought the first such id, or `forget` taken the last."""
    parts = _index_parts(run)
    ids = pa.concat_tables(read_part(part, ["user_id"]) for part in parts)["user_id"]
    return bool(as_published(ids).type == pa.string())


def candidates_of(history: History, settings: Settings) -> pa.Array:
    return history.posts.user_ids.take(Evidence.for_routing(history, settings).candidates)


def _ids_in(flag: str, file: Path) -> frozenset[str]:
    try:
        return parse_ids(read_text(file))
    except ValueError as error:
        raise InputError(f"Cannot read {flag} {file}: {error}") from error


@dataclass(frozen=True)
class People:
    """Who may be suggested."""

    excluded: frozenset[str] = frozenset()
    only: frozenset[str] | None = None

    @classmethod
    def of(cls, routing: Routing) -> People:
        excluded = _ids_in("--exclude", routing.exclude) if routing.exclude else frozenset()
        if (only := _ids_in("--only", routing.only) if routing.only else None) == frozenset():
            raise InputError(f"--only {routing.only} lists nobody.")
        return cls(excluded, only)

    def includes(self, ids: pa.Array) -> Array:
        def is_in(listed: frozenset[str]) -> Array:
            return places_of(ids, pa.array(sorted(listed), pa.string())) >= 0

        return np.asarray(~is_in(self.excluded) & (self.only is None or is_in(self.only)))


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
    calibration: Calibration

    @staticmethod
    def features_of(run: Run, history: History) -> Features:
        classifier = TopicClassifier.of_run(run, history.terms)
        return Features(Evidence.for_routing(history, run.settings), Topics.of(classifier, history))

    @classmethod
    def open(cls, run: Run) -> Router:
        index, settings = indexed(run), run.settings
        features = cls.features_of(run, History.open(run))
        if not len(features.evidence.candidates):
            raise InputError(
                f"Run {run.id} has nobody to suggest: no user has "
                f"{settings.min_candidate_answers} or more answers (--min-candidate-answers)."
            )
        rules, boilerplate = TextRules.of(settings), Boilerplate.from_rows(run.rows(BOILERPLATE))
        return cls(features, index.weights, rules, boilerplate, run.labels, index.calibration)

    @property
    def evidence(self) -> Evidence:
        return self.features.evidence

    @cached_property
    def _people(self) -> pa.Table:
        posts = self.evidence.history.posts
        people = {"user_id": as_published(posts.user_ids), "display_name": posts.display_names()}
        return pa.table(people).take(self.evidence.candidates)

    def _allowed(self, routing: Routing, people: People) -> Array:
        allowed = people.includes(
            self.evidence.history.posts.user_ids.take(self.evidence.candidates)
        )
        if routing.active_within is not None:
            allowed &= self.evidence.idle_days <= routing.active_within
        return allowed

    def _questions(self, rows: pa.Table) -> tuple[Questions, Array]:
        """Also how well each matches the site."""
        history, texts = self.evidence.history, terms_of(rows, self.rules)
        questions = Questions(
            history.terms.count(texts), places_of(rows["user_id"], history.posts.user_ids)
        )
        return questions, self._matcher.matches(questions, history.terms.count_unknown(texts))

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.evidence)

    def matches(self, rows: pa.Table) -> Array:
        return self._questions(rows)[1]

    def _indexed_answers(self, ids: pa.ChunkedArray, questions: Questions) -> tuple[Array, Array]:
        """Their questions and users. A file may number its questions in its own way, so an id
        counts only if the indexed question also has most of the words.
        """
        history, posts = self.evidence.history, self.evidence.history.posts
        asked = places_of(posts.rows["question_id"], ids.cast(pa.string()).combine_chunks())
        own = np.flatnonzero(posts.is_question & (asked >= 0))
        words = questions.counts[asked[own]] > 0
        is_other = (words * (history.counts[own] > 0)).sum(axis=1) < SAME_WORDS * words.sum(axis=1)
        answers = ~posts.is_question & (asked >= 0) & ~np.isin(asked, asked[own[is_other]])
        return asked[answers], posts.user[answers]

    def _answers(self, rows: pa.Table, asked: Questions) -> tuple[Array, sparse.csr_array]:
        """Whether each question has an answer that is no bot's, and by question, its answerers."""
        history, places = self.evidence.history, self.evidence.places
        questions, users = self._indexed_answers(rows["question_id"], asked)
        if "answerers" in rows.column_names:
            given = rows["answerers"].combine_chunks()
            questions = np.append(questions, pc.list_parent_indices(given))
            users = np.append(users, places_of(given.flatten(), history.posts.user_ids))
        is_answered = np.bincount(questions[~history.is_bot[users]], minlength=len(rows)) > 0
        cells = questions[places[users] >= 0], places[users][places[users] >= 0]
        shape = len(rows), len(self.evidence.candidates)
        return is_answered, sparse.csr_array((np.ones(len(cells[0]), bool), cells), shape)

    def _scored(
        self, questions: Questions, answerers: sparse.csr_array
    ) -> Iterator[tuple[slice, Array, Array, Explainer]]:
        """Scores, in which the asker and those who have answered are ruled out, and shares."""
        for rows, batch in self.evidence.batches(questions):
            similar = self.evidence.similarities(batch)
            values = self.features.of(batch, similar)
            scores = without_askers(blend(values, self.weights), self.evidence, batch)
            shares = softmax(scores)
            scores[answerers[rows].nonzero()] = -np.inf
            explainer = Explainer(self.features, self.weights, self.labels, batch, values, similar)
            yield rows, scores, shares, explainer

    def _shared_out(
        self, questions: Questions, answerers: sparse.csr_array, top: int, allowed: Array, most: int
    ) -> Array:
        """Gives nobody more than `most` questions. Every first pick is made before any second."""
        chosen: list[list[int]] = [[] for _ in range(len(questions))]
        room, waiting, depth = allowed * most, np.arange(len(questions)), top + SPARE_PICKS
        for place in range(top):
            open_to = waiting
            while len(open_to) and room.any():
                wishes = []
                for rows, scores, shares, _ in self._scored(
                    questions.take(open_to), answerers[open_to]
                ):
                    scores[:, room == 0] = -np.inf
                    for row, question in enumerate(open_to[rows]):
                        scores[row, chosen[question]] = -np.inf
                    for row, picks in enumerate(leading(scores, depth)):
                        question = open_to[rows][row]
                        wishes += [(-shares[row, u], question, u) for u in picks if u != NOBODY]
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

    def route(self, rows: pa.Table, routing: Routing, people: People) -> pa.Table:
        """`rows` has `question_id`, `user_id`, `title`, `tags`, the tokenized `text`, and may have
        `answerers`. A question that is like nothing on the site gets no rows.
        """
        allowed = self._allowed(routing, people)
        questions, matches = self._questions(rows)
        is_answered, answerers = self._answers(rows, questions)
        wanted = np.flatnonzero((matches >= LEAST_MATCH) & ~(is_answered & routing.unanswered))
        rows, questions, answerers = rows.take(wanted), questions.take(wanted), answerers[wanted]
        top, shared = min(routing.top, len(allowed)), None
        if routing.max_per_user:
            shared = self._shared_out(questions, answerers, top, allowed, routing.max_per_user)
        found: dict[str, list[Array]] = {
            name: [np.zeros(0, int)] for name in ("row", "rank", "user", "score")
        }
        reasons: list[str] = []
        for part, scores, shares, explainer in self._scored(questions, answerers):
            picks = (
                leading(np.where(allowed, scores, -np.inf), top) if shared is None else shared[part]
            )
            row, rank = np.nonzero(picks != NOBODY)
            users = picks[row, rank]
            values = (row + part.start, rank + 1, users, shares[row, users])
            for column, value in zip(found.values(), values, strict=True):
                column.append(value)
            reasons += explainer.reasons(row, users)
        row, rank, users, shares = map(np.concatenate, found.values())
        chosen = self._people.take(users)
        return pa.table(
            {
                "question_id": rows["question_id"].take(row),
                "rank": rank.astype(np.int32),
                "user_id": chosen["user_id"],
                "score": chances_of(shares.astype(np.float64), self.calibration)
                * matches[wanted][row],
                "reason": pa.array(reasons, pa.string()),
                "display_name": chosen["display_name"],
            }
        )

    def _as_rows(self, text: str, tags: str | None, asker: str | None) -> pa.Table:
        words = self.boilerplate.removed_from(tokenize(pa.array([text], pa.string()), self.rules))
        given = {
            "question_id": "",
            "user_id": asker,
            "title": None,
            "tags": re.sub("[<>|,]", " ", tags or ""),
        }
        return pa.table(
            {name: pa.array([value], pa.string()) for name, value in given.items()}
            | {"text": words}
        )

    def route_text(
        self, text: str, tags: str | None, asker: str | None, routing: Routing, people: People
    ) -> pa.Table:
        return self.route(self._as_rows(text, tags, asker), routing, people).drop_columns(
            "question_id"
        )

    def matches_text(self, text: str, tags: str | None) -> bool:
        return bool(self.matches(self._as_rows(text, tags, None))[0] >= LEAST_MATCH)
