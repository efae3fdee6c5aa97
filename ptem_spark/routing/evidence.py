"""What the posts before some time say of each user who could answer a question."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ptem_spark.common.arrays import Array
from ptem_spark.common.ids import places_of
from ptem_spark.common.units import MICROS_PER_DAY
from ptem_spark.corpus.record_layout import HALF_YEAR, RECENT_DAYS, UNIT, faded_column
from ptem_spark.corpus.vocabulary import TAG_MARK
from ptem_spark.routing.history import History, Questions
from ptem_spark.settings import Settings

BM25_SATURATION, BM25_LENGTH = 1.2, 0.75
SIMILAR_HALF_LIFE, INTEREST_HALF_LIFE, LASTING_INTEREST = 90, HALF_YEAR, 0.1
OTHER_RESPONSE = 0.2
"""In a similar thread, what an answer is worth that was not the best."""
PRIOR_ANSWERS, PRIOR_TAGGED = 5, 0.5
CELLS_AT_ONCE = 2**21


def _scaled(matrix: sparse.csr_array, values: Array) -> sparse.csr_array:
    return sparse.csr_array(
        (values.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape
    )


def _by_row(matrix: sparse.csr_array, values: Array) -> Array:
    return np.repeat(values, np.diff(matrix.indptr))


def _idf(matrix: sparse.csr_array) -> Array:
    found_in = np.bincount(matrix.indices, minlength=matrix.shape[1])
    return np.asarray(np.log1p((matrix.shape[0] - found_in + 0.5) / (found_in + 0.5)), np.float32)


def _unit_vectors(counts: sparse.csr_array, idf: Array) -> sparse.csr_array:
    weights = (1 + np.log(counts.data)) * idf[counts.indices]
    lengths = np.sqrt(_scaled(counts, weights**2).sum(axis=1))
    return _scaled(counts, weights / _by_row(counts, lengths))


@dataclass(frozen=True)
class Evidence:
    """Methods give an array by candidate, or by question and candidate."""

    history: History
    min_answers: int
    now: int
    newcomer_best: int = 0
    """With this many recent best answers, a user needs no `min_answers`. 0 admits nobody."""

    @classmethod
    def of_all(cls, history: History, min_answers: int, newcomer_best: int = 0) -> Evidence:
        return cls(history, min_answers, int(history.posts.time.max(initial=0)) + 1, newcomer_best)

    @classmethod
    def for_routing(cls, history: History, settings: Settings) -> Evidence:
        return cls.of_all(history, settings.min_candidate_answers, settings.newcomer_best_answers)

    @cached_property
    def _is_earlier(self) -> Array:
        return np.asarray(self.history.posts.time < self.now)

    @cached_property
    def _record_users(self) -> Array:
        return places_of(self.history.records["user_id"], self.history.posts.user_ids)

    @cached_property
    def candidates(self) -> Array:
        """As places in the history's `user_ids`."""
        posts = self.history.posts
        authors = posts.user[self._is_earlier & ~posts.is_question]
        answers = np.bincount(authors, minlength=len(posts.user_ids))
        answers[self._record_users] += self.history.records["answers"].to_numpy()
        lately = self._best_rows & (posts.time >= self.now - RECENT_DAYS * MICROS_PER_DAY)
        best = np.bincount(posts.user[lately], minlength=len(answers))
        is_newcomer = (best >= self.newcomer_best) & bool(self.newcomer_best)
        return np.flatnonzero(
            ((answers >= self.min_answers) | is_newcomer) & ~self.history.is_bot[:-1]
        )

    @cached_property
    def _best_rows(self) -> Array:
        return self.history.posts.best_responses(self._is_earlier)

    @cached_property
    def places(self) -> Array:
        """Each user's place among the candidates, or -1. It has one more entry, for user -1."""
        places = np.full(len(self.history.posts.user_ids) + 1, -1)
        places[self.candidates] = np.arange(len(self.candidates))
        return places

    @cached_property
    def rows(self) -> Array:
        """The candidates' earlier answers."""
        posts = self.history.posts
        return np.flatnonzero(
            self._is_earlier & ~posts.is_question & (self.places[posts.user] >= 0)
        )

    @cached_property
    def owners(self) -> Array:
        return np.asarray(self.places[self.history.posts.user[self.rows]])

    @cached_property
    def is_best(self) -> Array:
        return np.asarray(self._best_rows[self.rows])

    @cached_property
    def ages(self) -> Array:
        return np.asarray((self.now - self.history.posts.time[self.rows]) / MICROS_PER_DAY)

    def batches(self, questions: Questions) -> Iterator[tuple[slice, Questions]]:
        """Each is small enough for an array by question and candidate, or by question and thread."""
        size = max(1, CELLS_AT_ONCE // max(len(self.candidates), len(self.history.posts), 1))
        for start in range(0, len(questions), size):
            yield (rows := slice(start, start + size)), questions.take(rows)

    def faded(self, half_life: float) -> Array:
        return np.asarray(0.5 ** (self.ages / half_life))

    def total(self, by_answer: Array | None = None) -> Array:
        return np.bincount(self.owners, by_answer, len(self.candidates))

    @cached_property
    def _own_records(self) -> sparse.csr_array:
        """By candidate and record."""
        owners = self.places[self._record_users]
        cells = owners[owners >= 0], np.flatnonzero(owners >= 0)
        shape = len(self.candidates), len(owners)
        return sparse.csr_array((np.ones(len(cells[0]), np.float32), cells), shape)

    def _recorded(self, column: str) -> Array:
        return np.asarray(self._own_records @ self.history.records[column].to_numpy())

    def _days_since(self, column: str) -> Array:
        """By record."""
        return np.asarray((self.now - self.history.records[column].to_numpy()) / MICROS_PER_DAY)

    def _recorded_faded(self, half_life: int, best: bool = False) -> Array:
        left = self._own_records @ 0.5 ** (self._days_since("cut") / half_life)
        return np.asarray(self._recorded(faded_column(half_life, best)) * left / UNIT)

    def answers(self, half_life: int | None = None, *, best: bool = False) -> Array:
        """Over their whole record."""
        counted = self.is_best if best else np.ones(len(self.rows))
        if half_life is None:
            older = self._recorded("best_answers" if best else "answers")
            return np.asarray(self.total(counted) + older)
        older = self._recorded_faded(half_life, best)
        return np.asarray(self.total(counted * self.faded(half_life)) + older)

    def recent_answers(self) -> Array:
        return np.asarray(self.total(self.ages <= RECENT_DAYS) + self._recorded("recent_answers"))

    @cached_property
    def _older_terms(self) -> sparse.csr_array:
        return self._own_records @ self.history.record_counts

    @cached_property
    def _older_interest(self) -> Array:
        """What the recorded answers weigh now, in all."""
        lasting = LASTING_INTEREST * self._recorded("answers")
        return np.asarray(self._recorded_faded(INTEREST_HALF_LIFE) + lasting)

    def by_candidate(self, weights: Array, columns: Array, width: int) -> sparse.csr_array:
        shape = len(self.candidates), width
        return sparse.csr_array((weights.astype(np.float32), (self.owners, columns)), shape)

    @cached_property
    def idle_days(self) -> Array:
        idle = np.full(len(self.candidates), np.inf)
        owners, records = self._own_records.nonzero()
        idle[owners] = self._days_since("last_time")[records]
        np.minimum.at(idle, self.owners, self.ages)
        return idle

    @cached_property
    def _profiles(self) -> sparse.csr_array:
        """BM25's weights, by term and candidate, with all of a user's answers as one document."""
        counts = self.history.counts
        used = self.by_candidate(np.ones(len(self.rows)), self.rows, counts.shape[0]) @ counts
        used += self._older_terms
        lengths = used.sum(axis=1)
        damping = BM25_SATURATION * (
            1 - BM25_LENGTH + BM25_LENGTH * lengths / max(lengths.mean(), 1)
        )
        saturated = used.data * (BM25_SATURATION + 1) / (used.data + _by_row(used, damping))
        return _scaled(used, saturated * _idf(used)[used.indices]).T.tocsr()

    def bm25(self, questions: Questions) -> Array:
        present = _scaled(questions.counts, np.ones(questions.counts.nnz))
        return np.asarray((present @ self._profiles).toarray())

    @cached_property
    def _threads(self) -> tuple[sparse.csr_array, Array]:
        """Unit vectors, by term and thread, and the terms' weights in them."""
        posts, counts = self.history.posts, self.history.counts
        rows = np.flatnonzero(self._is_earlier)
        members = (np.ones(len(rows), np.float32), (posts.thread[rows], rows))
        used = sparse.csr_array(members, (len(posts), counts.shape[0])) @ counts
        idf = _idf(used[np.diff(used.indptr) > 0])
        return _unit_vectors(used, idf).T.tocsr(), idf

    def similarities(self, questions: Questions) -> Array:
        """By thread and question: the cube of the cosine, so that close threads stand out."""
        threads, idf = self._threads
        cosines = (_unit_vectors(questions.counts, idf) @ threads).toarray().T.copy()
        return np.asarray(cosines * cosines * cosines)

    @cached_property
    def _texts(self) -> sparse.csr_array:
        """The threads' unit vectors, and those of the users' records, which stand for older ones."""
        (threads, idf), records = self._threads, self.history.record_counts
        if not records.nnz:
            return threads
        return sparse.hstack([threads, _unit_vectors(records, idf).T], format="csr")

    def closest(self, questions: Questions, unknown: Array) -> Array:
        """The cosine of each with its closest text, if it also has some words that no text has."""
        idf = self._threads[1]
        weights = (1 + np.log(questions.counts.data)) * idf[questions.counts.indices]
        squares = (
            _scaled(questions.counts, weights**2).sum(axis=1) + unknown * idf.max(initial=0) ** 2
        )
        # The products are nearly dense, and a sparse maximum would first sort them.
        products = (_scaled(questions.counts, weights) @ self._texts).toarray()
        return np.asarray(products.max(axis=1, initial=0) / np.sqrt(np.maximum(squares, 1e-9)))

    def _credit(self, weights: Array) -> sparse.csr_array:
        posts = self.history.posts
        worth = np.where(self.is_best, 1, OTHER_RESPONSE) * posts.is_response[self.rows]
        return self.by_candidate(worth * weights, posts.thread[self.rows], len(posts))

    @cached_property
    def recent_credit(self) -> sparse.csr_array:
        """By candidate and thread."""
        return self._credit(self.faded(SIMILAR_HALF_LIFE))

    @cached_property
    def credit(self) -> sparse.csr_array:
        return self._credit(np.ones(len(self.rows)))

    @cached_property
    def pairs(self) -> sparse.csr_array:
        """Responses by asker, counted from 1, and candidate."""
        posts = self.history.posts
        askers = posts.asker[posts.thread[self.rows]]
        known = (askers >= 0) & posts.is_response[self.rows]
        pairs = self.by_candidate(known, askers + 1, len(posts.user_ids) + 1).T.tocsr()
        pairs.eliminate_zeros()
        return pairs

    @cached_property
    def _tagged(self) -> tuple[Array, sparse.csr_array, Array, Array]:
        """The tags' terms, credit by tag and candidate, and its total by candidate and share by tag."""
        history, credit = (
            self.history,
            self._credit(self.faded(INTEREST_HALF_LIFE) + LASTING_INTEREST),
        )
        tags = np.flatnonzero([term.startswith(TAG_MARK) for term in history.terms.words])
        answers, older = np.maximum(self._recorded("answers"), 1), self._older_terms[:, tags]
        worth = OTHER_RESPONSE + (1 - OTHER_RESPONSE) * self._recorded("best_answers") / answers
        older_credit = (worth * self._older_interest).astype(np.float32)
        older = _scaled(older, older.data * _by_row(older, older_credit / answers))
        by_tag = (credit @ history.counts[history.posts.starts][:, tags] + older).T.tocsr()
        totals = credit.sum(axis=1) + older_credit
        return tags, by_tag, totals, (by_tag.sum(axis=1) + 0.1) / (totals.sum() + 1)

    def tag_affinity(self, questions: Questions) -> Array:
        """The log of a candidate's answers under the question's tags, over what chance would give."""
        tags, by_tag, totals, shares = self._tagged
        asked = questions.counts[:, tags]
        used = np.unique(asked.indices)
        lifts = np.log(
            (by_tag[used].toarray() + PRIOR_TAGGED)
            / (np.outer(shares[used], totals) + PRIOR_TAGGED)
        )
        return np.asarray(
            asked[:, used] @ lifts / np.sqrt(np.maximum(asked.sum(axis=1), 1))[:, None]
        )

    def answers_to_asker(self, questions: Questions) -> Array:
        return np.asarray(self.pairs[questions.askers + 1].toarray())

    def by_topic(self, mixtures: Array, weights: Array) -> Array:
        """`mixtures` has a row for each of the history's posts."""
        return np.asarray(self.by_candidate(weights, self.rows, len(mixtures)) @ mixtures)

    def interest(self, mixtures: Array, record_mixtures: Array) -> Array:
        """By candidate and topic: their share of answers on it, over everyone's."""
        counts = self.by_topic(mixtures, self.faded(INTEREST_HALF_LIFE) + LASTING_INTEREST)
        counts += self._older_interest[:, None] * (self._own_records @ record_mixtures)
        overall = (counts.sum(axis=0) + 1e-3) / (counts.sum() + 1e-3)
        return np.asarray(
            (counts / overall + PRIOR_ANSWERS) / (counts.sum(axis=1, keepdims=True) + PRIOR_ANSWERS)
        )

    def expertise(self, mixtures: Array) -> Array:
        """By candidate and topic: log votes above those of the same period, shrunk to the user's mean."""
        posts = self.history.posts
        log_votes = np.log1p(posts.votes[self.rows])
        period = (
            np.argsort(np.argsort(self.ages, kind="stable"), kind="stable") * 10 // len(self.rows)
        )
        excess = (
            log_votes
            - (np.bincount(period, log_votes) / np.maximum(np.bincount(period), 1))[period]
        )
        skill = self.total(excess) / (self.total() + PRIOR_ANSWERS)
        answers = self.by_topic(mixtures, np.ones(len(self.rows)))
        return np.asarray(
            (self.by_topic(mixtures, excess) + PRIOR_ANSWERS * skill[:, None])
            / (answers + PRIOR_ANSWERS)
        )
