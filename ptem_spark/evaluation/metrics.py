"""Measures of a ranking, and paired bootstrap intervals for their differences."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array, Row
from ptem_spark.results.titles import MRR_OF_ALL
from ptem_spark.routing.features import ranks_of
from ptem_spark.routing.router import NOBODY, leading

CUTOFFS, LISTED, RESAMPLES = (1, 5, 10, 20), 10, 2000
BEST_GAIN, OTHER_GAIN = 3, 1


def paired_interval(differences: Array, weights: Array | None = None) -> tuple[float, float]:
    """For the sum of the differences over the sum of the weights, resampling the threads."""
    weights = np.ones(len(differences)) if weights is None else weights
    random = np.random.default_rng(0)
    draws = (random.integers(len(weights), size=len(weights)) for _ in range(RESAMPLES))
    low, high = np.quantile(
        [differences[d].sum() / weights[d].sum() for d in draws], [0.025, 0.975]
    )
    return float(low), float(high)


def compare(
    task: str, metric: str, values: dict[str, Array], reference: str, weights: Array | None = None
) -> Iterator[Row]:
    """A row for each method. Its `difference` is the reference's value less its own."""
    for method, own in values.items():
        total = len(own) if weights is None else weights.sum()
        row = {"task": task, "method": method, "metric": metric, "threads": len(own)}
        row |= dict.fromkeys(("value", "difference", "ci_low", "ci_high")) | {
            "reference": reference
        }
        if total:
            row["value"] = float(own.sum() / total)
        if total and method != reference:
            gap = values[reference] - own
            row["difference"] = float(gap.sum() / total)
            row["ci_low"], row["ci_high"] = paired_interval(gap, weights)
        yield row


@dataclass
class Rankings:
    """What some methods made of the held-out questions, a batch at a time."""

    task: str
    picks: dict[str, list[Array]] = field(default_factory=dict)
    ranks: dict[str, list[Array]] = field(default_factory=dict)
    gains: dict[str, list[Array]] = field(default_factory=dict)

    def add(self, method: str, scores: Array, best: Array, responded: Array) -> None:
        """`best` is each question's best responder, and NOBODY if that is no candidate."""
        picks, counted = leading(scores, LISTED), np.flatnonzero(best != NOBODY)
        worth = responded[counted] * float(OTHER_GAIN)
        worth[np.arange(len(counted)), best[counted]] = BEST_GAIN
        discounts = 1 / np.log2(np.arange(picks.shape[1]) + 2)
        found = np.take_along_axis(worth, picks[counted], axis=1) * (picks[counted] != NOBODY)
        ideal = -np.sort(-worth, axis=1)[:, : picks.shape[1]]
        self.picks.setdefault(method, []).append(picks)
        self.ranks.setdefault(method, []).append(ranks_of(scores[counted], best[counted]))
        self.gains.setdefault(method, []).append(
            (found * discounts).sum(1) / (ideal * discounts).sum(1)
        )

    def metrics(self, reference: str) -> Iterator[Row]:
        ranks = {method: np.concatenate(parts) for method, parts in self.ranks.items()}
        measures = {"mrr": {method: 1 / rank for method, rank in ranks.items()}}
        # Where the best responder is no candidate, or there is none, every method gets 0.
        measures[MRR_OF_ALL] = {
            method: np.pad(1 / rank, (0, sum(map(len, self.picks[method])) - len(rank)))
            for method, rank in ranks.items()
        }
        for cutoff in CUTOFFS:
            measures[f"precision@{cutoff}"] = {
                m: 1.0 * (rank <= cutoff) for m, rank in ranks.items()
            }
        measures[f"ndcg@{LISTED}"] = {m: np.concatenate(parts) for m, parts in self.gains.items()}
        for metric, values in measures.items():
            yield from compare(self.task, metric, values, reference)

    def _labelled(self, method: str, columns: dict[str, Any]) -> pa.Table:
        table = pa.table(columns)
        labels = {"task": self.task, "method": method}
        return pa.table({n: pa.repeat(value, len(table)) for n, value in labels.items()} | columns)

    def predictions(self, question_ids: pa.Array, user_ids: pa.Array) -> Iterator[pa.Table]:
        for method, parts in self.picks.items():
            row, rank = np.nonzero((picks := np.vstack(parts)) != NOBODY)
            users = user_ids.take(picks[row, rank])
            yield self._labelled(
                method, {"question_id": question_ids.take(row), "rank": rank + 1, "user_id": users}
            )

    def best_ranks(self, counted_ids: pa.Array) -> Iterator[pa.Table]:
        for method, parts in self.ranks.items():
            yield self._labelled(
                method, {"question_id": counted_ids, "rank": np.concatenate(parts)}
            )
