"""The topic and expected votes of answers that a fit has not seen, from their words and author."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse, special

from ptem_spark.common.arrays import Array
from ptem_spark.corpus.shard_files import TEXT_PARTS, TITLE, TITLE_WEIGHT
from ptem_spark.corpus.text import coded_words
from ptem_spark.corpus.vocabulary import Vocabulary
from ptem_spark.models.summary import Prediction, VoteModel
from ptem_spark.models.votes.history import Facts
from ptem_spark.models.votes.terms import Basis

LARGEST_LOG_MEAN = 25.0
ANSWER_FACTS = (
    "time",
    "order",
    "delay",
    "length",
    "thread_answers",
    "views",
    "is_wiki",
    "is_asker",
)
"""No vote of the answer's thread is among them."""


def word_counts(vocabulary: Vocabulary, documents: pa.RecordBatch) -> sparse.csr_array:
    """From those of TEXT_PARTS that they have, weighted as in a fit."""
    return sum(
        vocabulary.count(coded_words(documents[name])) * (TITLE_WEIGHT if part == TITLE else 1)
        for name, part in TEXT_PARTS.items()
        if name in documents.column_names
    )


def cell_columns(vote_model: VoteModel | None) -> list[str]:
    """Those of `expertise` that a run's Predictor needs."""
    own = ["log_vote_factor"] if vote_model else ["expertise", "expertise_sd"]
    return ["topic", "interest", *own]


@dataclass(frozen=True)
class Predictor:
    vocabulary: Vocabulary
    log_words: Array
    shares: Array
    prediction: Prediction | None
    theta: dict[str, float]
    """Of the paper's model, which is the best that a run from before 0.3.0 has."""

    @classmethod
    def of(cls, table: Callable[[str], pa.Table], vote_model: VoteModel | None) -> Predictor:
        """`table` gives a run's table by its name."""
        vocabulary = Vocabulary.from_table(table("spellings"))
        rows = table("coefficients").to_pylist()
        return cls(
            vocabulary,
            np.log(vocabulary.by_topic(table("topic_words"))),
            table("topics")["share"].to_numpy() + 1e-12,
            vote_model.prediction if vote_model else None,
            {row["term"]: row["estimate"] for row in rows if row["model"] == "paper"},
        )

    def by_cell(self, cells: pa.ListArray, name: str, elsewhere: Array | float) -> Array:
        """Authors by topics. `elsewhere` is for the topics that an author has no row for."""
        values, rows = np.empty((len(cells), len(self.shares))), cells.flatten()
        values[:] = elsewhere
        authors = np.repeat(np.arange(len(cells)), cells.value_lengths().fill_null(0))
        values[authors, rows.field("topic")] = rows.field(name)
        return values

    def _log_means(self, answers: pa.RecordBatch) -> Array:
        """By topic, over the author's posterior, which is wider the less is known of them."""
        cells = answers["cells"]
        if model := self.prediction:
            basis = Basis(period_starts=model.period_starts, means=model.means, ranges=model.ranges)
            terms = list(model.coefficients)
            columns = zip(basis.names(terms), basis.columns(terms, Facts(answers)), strict=True)
            own = np.sum([model.coefficients[name] * values for name, values in columns], axis=0)
            general = np.asarray(answers["general_factor"].fill_null(model.newcomer))[:, None]
            factors = self.by_cell(cells, "log_vote_factor", general)
            return np.asarray(own[:, None] + factors + model.levels)
        scale = self.theta.get("expertise", 0.0)
        return np.asarray(
            self.theta.get("intercept", np.nan)
            + self.theta.get("popularity", 0.0) * answers["popularity"].to_numpy()[:, None]
            + scale * self.by_cell(cells, "expertise", 0.0)
            + (scale * self.by_cell(cells, "expertise_sd", 1.0)) ** 2 / 2
        )

    def chances(self, answers: pa.RecordBatch) -> Array:
        """Of each topic."""
        scores = word_counts(self.vocabulary, answers) @ self.log_words
        interest = self.by_cell(answers["cells"], "interest", 0.0)
        # What is left of an author's interest goes to the other topics by their sizes.
        others = (interest == 0) * self.shares
        left = np.maximum(1 - interest.sum(axis=1, keepdims=True), 1e-12)
        interest += left * others / np.maximum(others.sum(axis=1, keepdims=True), 1e-300)
        return np.asarray(special.softmax(scores + np.log(interest), axis=1))

    def predict(self, answers: pa.RecordBatch) -> dict[str, pa.Array]:
        """They have their texts, ANSWER_FACTS, `popularity`, and the author's `general_factor` and `cells`.

        An unseen author gets the prior. A run without votes expects none in particular.
        """
        chances = self.chances(answers)
        means = np.exp(np.minimum(self._log_means(answers), LARGEST_LOG_MEAN))
        return {
            "topic": pa.array(chances.argmax(axis=1), pa.int32()),
            "topic_probability": pa.array(chances.max(axis=1)),
            "expected_votes": pa.array((chances * means).sum(axis=1), from_pandas=True),
        }
