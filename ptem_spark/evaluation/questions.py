"""Held-out questions, and who in fact answered them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from ptem_spark.common.arrays import Array
from ptem_spark.common.ids import places_of
from ptem_spark.corpus.discussions import Discussions
from ptem_spark.models.documents import END_OF_TIME
from ptem_spark.routing.evidence import Evidence
from ptem_spark.routing.history import History, Questions
from ptem_spark.routing.router import NOBODY

MOST_TEST_QUESTIONS = 2000


@dataclass(frozen=True)
class HeldOutQuestions:
    evidence: Evidence
    question_ids: pa.Array
    questions: Questions
    best: Array
    """Of each question, as a place among the candidates."""
    responded: sparse.csr_array

    @classmethod
    def of(
        cls, evidence: Evidence, posts: Discussions, threads: Array, counts: sparse.csr_array
    ) -> HeldOutQuestions:
        """`counts` has the terms of the questions of `threads`."""
        users = places_of(posts.rows["user_id"], evidence.history.posts.user_ids)
        places, is_best = evidence.places[users], posts.best_responses()
        best = np.full(len(posts), NOBODY)
        best[posts.thread[is_best]] = places[is_best]
        rows = np.flatnonzero(posts.is_response & (places >= 0))
        responded = sparse.csr_array(
            (np.ones(len(rows), bool), (posts.thread[rows], places[rows])),
            (len(posts), len(evidence.candidates)),
        )
        starts = posts.starts[threads]
        ids = posts.rows["question_id"].take(starts).combine_chunks()
        return cls(
            evidence, ids, Questions(counts, users[starts]), best[threads], responded[threads]
        )

    def batches(self) -> Iterator[tuple[Questions, Array, Array]]:
        for rows, questions in self.evidence.batches(self.questions):
            yield questions, self.best[rows], self.responded[rows].toarray()


def validation_questions(history: History, min_answers: int) -> HeldOutQuestions:
    """The newest tenth of the training questions, to be answered from the posts before them."""
    posts = history.posts
    threads = np.flatnonzero(posts.is_question[posts.starts])
    threads = threads[np.argsort(posts.time[posts.starts[threads]], kind="stable")]
    threads = threads[len(threads) * 9 // 10 :][:MOST_TEST_QUESTIONS]
    evidence = Evidence(
        history, min_answers, int(posts.time[posts.starts[threads]].min(initial=END_OF_TIME))
    )
    return HeldOutQuestions.of(evidence, posts, threads, history.counts[posts.starts[threads]])
