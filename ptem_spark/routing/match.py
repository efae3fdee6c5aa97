"""Whether a question is one for this site at all. A router's past has none that were not."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ptem_spark.common.arrays import Array
from ptem_spark.corpus.vocabulary import TAG_MARK
from ptem_spark.routing.evidence import Evidence
from ptem_spark.routing.history import Questions

# Chosen on four sites, with each other's questions as the strangers.
COSINE_WEIGHT, LEAST_COSINE, SHARED_VARIANCE = 2, 0.01, 0.05
EVEN_ODDS, SCALE = -7.0, 0.8
LEAST_MATCH = 0.33


@dataclass(frozen=True)
class Matcher:
    evidence: Evidence

    @cached_property
    def _commonness(self) -> tuple[Array, Array, float]:
        """Which terms are words, and how common each is, and an unknown one, in standard deviations."""
        history = self.evidence.history
        is_word = np.array([not term.startswith(TAG_MARK) for term in history.terms.words], bool)
        uses = np.concatenate([history.counts.indices, history.record_counts.indices])
        posts = np.bincount(uses, minlength=len(is_word)) * is_word
        logs, weights = np.log(posts + 0.5), posts / max(posts.sum(), 1)
        usual = (weights * logs).sum()
        spread = max(np.sqrt((weights * (logs - usual) ** 2).sum()), 1)
        return is_word * 1.0, is_word * (logs - usual) / spread, (np.log(0.5) - usual) / spread

    def _matches(self, questions: Questions, unknown: Array) -> Array:
        (is_word, known, absent), present = self._commonness, questions.counts > 0
        words = np.maximum(present @ is_word + unknown, 1)
        usualness = (present @ known + unknown * absent) / words
        usualness /= np.sqrt(1 / words + SHARED_VARIANCE)
        closeness = np.log(self.evidence.closest(questions, unknown) + LEAST_COSINE)
        return np.asarray(
            special.expit((usualness + COSINE_WEIGHT * closeness - EVEN_ODDS) / SCALE)
        )

    def matches(self, questions: Questions, unknown: Array) -> Array:
        """From 0 to 1, by how common their words are here and how close their closest threads are.

        `unknown` counts the words of each that the site does not have.
        """
        batches = self.evidence.batches(questions)
        found = (self._matches(batch, unknown[rows]) for rows, batch in batches)
        return np.concatenate([np.zeros(0), *found])
