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

LARGEST_LOG_MEAN = 25.0


def word_counts(vocabulary: Vocabulary, documents: pa.RecordBatch) -> sparse.csr_array:
    """From those of TEXT_PARTS that they have, weighted as in a fit."""
    return sum(
        vocabulary.count(coded_words(documents[name])) * (TITLE_WEIGHT if part == TITLE else 1)
        for name, part in TEXT_PARTS.items()
        if name in documents.column_names
    )


@dataclass(frozen=True)
class Predictor:
    vocabulary: Vocabulary
    log_words: Array
    shares: Array
    theta: dict[str, float]
    """Of the paper's model."""

    @classmethod
    def of(cls, table: Callable[[str], pa.Table]) -> "Predictor":
        """`table` gives a run's table by its name."""
        vocabulary = Vocabulary.from_table(table("spellings"))
        rows = table("coefficients").to_pylist()
        return cls(
            vocabulary,
            np.log(vocabulary.by_topic(table("topic_words"))),
            table("topics")["share"].to_numpy() + 1e-12,
            {row["term"]: row["estimate"] for row in rows if row["model"] == "paper"},
        )

    def _by_cell(self, cells: pa.ListArray, name: str, unseen: Array | float) -> Array:
        values = np.empty((len(cells), len(self.shares)))
        values[:] = unseen
        known = cells.is_valid().to_numpy(zero_copy_only=False)
        values[known] = cells.flatten().field(name).to_numpy().reshape(-1, len(self.shares))
        return values

    def predict(self, answers: pa.RecordBatch) -> dict[str, Array]:
        """They have their texts, `popularity`, and as `cells` the author's rows of `expertise`.

        An unseen author gets the prior.
        """
        cells, popularity = answers["cells"], answers["popularity"].to_numpy()
        scores = word_counts(self.vocabulary, answers) @ self.log_words
        chances = special.softmax(
            scores + np.log(self._by_cell(cells, "interest", self.shares)), axis=1
        )
        # The mean over the author's posterior, which is wider the less is known of them.
        scale = self.theta.get("expertise", 0.0)
        log_means = (
            self.theta["intercept"]
            + self.theta.get("popularity", 0.0) * popularity[:, None]
            + scale * self._by_cell(cells, "expertise", 0.0)
            + (scale * self._by_cell(cells, "expertise_sd", 1.0)) ** 2 / 2
        )
        return {
            "topic": chances.argmax(axis=1).astype(np.int32),
            "topic_probability": chances.max(axis=1),
            "expected_votes": (chances * np.exp(np.minimum(log_means, LARGEST_LOG_MEAN))).sum(
                axis=1
            ),
        }
