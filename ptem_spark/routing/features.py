"""The evidence on a candidate for a question, on scales at which it can be added up."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ptem_spark.common.arrays import Array
from ptem_spark.corpus.record_layout import BEST_HALF_LIFE, HALF_YEAR, MONTH, WEEK
from ptem_spark.routing.evidence import PRIOR_ANSWERS, Evidence
from ptem_spark.routing.history import History, Questions
from ptem_spark.routing.topic_classifier import TopicClassifier

# Each feature's weight on a site with no past to learn from. Learned weights are shrunk to these.
PRIOR_WEIGHTS = {
    "answers": 0.2,
    "best_rate": 0.5,
    "answers_this_week": 0.15,
    "answers_this_month": 0.15,
    "answers_this_year": 0.15,
    "recent_best_answers": 0.15,
    "idle": -0.15,
    "similar_threads": 0.2,
    "recent_similar_threads": 0.2,
    "own_words": 0.2,
    "similarity_per_answer": 0.2,
    "tags": 0.3,
    "answered_asker": 0.2,
    "interest": 0.3,
    "expertise": 0.3,
}
GROUPS = {
    "track record": ("answers", "best_rate"),
    "recent activity": (
        *("answers_this_week", "answers_this_month", "answers_this_year"),
        *("recent_best_answers", "idle"),
    ),
    "similar text": (
        "similar_threads",
        "recent_similar_threads",
        "own_words",
        "similarity_per_answer",
        "tags",
    ),
    "the asker's past": ("answered_asker",),
    "topics": ("interest", "expertise"),
}
FLOOR = 0.05


def _log_lift(values: Array) -> Array:
    """How many times the candidates' mean each value is."""
    mean = values.mean(axis=-1, keepdims=True)
    return np.asarray(np.log(values / (mean + np.float32(1e-30)) + np.float32(FLOOR)))


def _times(mixtures: Array, by_candidate: Array) -> Array:
    # Unlike BLAS, this gives a question the same bits whatever its batch.
    return np.asarray(sparse.csr_array(mixtures) @ by_candidate)


@dataclass(frozen=True)
class Topics:
    classifier: TopicClassifier
    mixtures: Array
    """Of the history's posts."""
    record_mixtures: Array

    @classmethod
    def of(cls, classifier: TopicClassifier, history: History) -> Topics:
        return cls(
            classifier,
            classifier.mixtures(history.counts),
            classifier.shares(history.record_counts),
        )


@dataclass(frozen=True)
class Features:
    evidence: Evidence
    topics: Topics

    @cached_property
    def _of_users(self) -> dict[str, Array]:
        seen = self.evidence
        answers, best = seen.answers(), seen.answers(best=True)
        usual = (best.sum() + 1) / (answers.sum() + 2)
        features = {
            "answers": np.log(answers),
            "best_rate": np.log((best + 10 * usual) / (answers + 10)),
            "answers_this_week": _log_lift(seen.answers(WEEK)),
            "answers_this_month": _log_lift(seen.answers(MONTH)),
            "answers_this_year": _log_lift(seen.answers(HALF_YEAR)),
            "recent_best_answers": _log_lift(seen.answers(BEST_HALF_LIFE, best=True)),
            "idle": np.log1p(seen.idle_days),
        }
        return {name: values[None].astype(np.float32) for name, values in features.items()}

    @cached_property
    def _credit_totals(self) -> Array:
        return np.asarray(self.evidence.credit.sum(axis=1))

    @cached_property
    def interest(self) -> Array:
        """By topic and candidate."""
        interest = self.evidence.interest(self.topics.mixtures, self.topics.record_mixtures)
        return np.ascontiguousarray(interest.T, np.float32)

    @cached_property
    def expertise(self) -> Array:
        return np.ascontiguousarray(self.evidence.expertise(self.topics.mixtures).T, np.float32)

    def of(self, questions: Questions, similarities: Array | None = None) -> dict[str, Array]:
        """Each by question and candidate, or with one row if it is the same for all questions."""
        seen, mixtures = self.evidence, self.topics.classifier.mixtures(questions.counts)
        similar = seen.similarities(questions) if similarities is None else similarities
        by_user = (seen.credit @ similar).T.copy()
        usual = by_user.sum(axis=1, keepdims=True) / max(self._credit_totals.sum(), 1) + np.float32(
            1e-30
        )
        return self._of_users | {
            "similar_threads": _log_lift(by_user),
            "similarity_per_answer": np.log(
                (by_user / usual + PRIOR_ANSWERS) / (self._credit_totals + PRIOR_ANSWERS)
            ),
            "tags": seen.tag_affinity(questions),
            "recent_similar_threads": _log_lift((seen.recent_credit @ similar).T.copy()),
            "own_words": _log_lift(seen.bm25(questions)),
            "answered_asker": np.log1p(seen.answers_to_asker(questions)),
            "interest": np.log(_times(mixtures, self.interest)),
            "expertise": _times(mixtures, self.expertise),
        }


def blend(features: dict[str, Array], weights: dict[str, float]) -> Array:
    scores = np.zeros(
        np.broadcast_shapes(*(values.shape for values in features.values())), np.float32
    )
    for name, values in features.items():
        scores += np.float32(weights.get(name, 0.0)) * values
    return scores


def without_askers(scores: Array, evidence: Evidence, questions: Questions) -> Array:
    scores = np.array(
        np.broadcast_to(scores, (len(questions), len(evidence.candidates))), np.float64
    )
    places = evidence.places[questions.askers]
    scores[np.flatnonzero(places >= 0), places[places >= 0]] = -np.inf
    return scores


def ranks_of(scores: Array, wanted: Array) -> Array:
    """From 1. A candidate that ties with others is in the middle of them."""
    own = scores[np.arange(len(wanted)), wanted][:, None]
    return np.asarray((scores > own).sum(axis=1) + ((scores == own).sum(axis=1) + 1) / 2)
