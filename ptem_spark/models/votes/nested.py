"""A linear model with a normal effect for each user, each of their cells, and each answer.

With V the covariance of the answers, all that is needed is V⁻¹ times a vector, and nesting makes
that two rounds of sums. Variances are always in the order of VARIANCES.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ptem_spark.common.arrays import Array
from ptem_spark.kernels.compiling import kernel, summing_helper

VARIANCES = ("expertise", "skill", "noise")
EXPERTISE, SKILL, NOISE = range(3)
BLOCK = 512


class Nesting(NamedTuple):
    cell: Array
    """Of each answer."""
    user: Array
    topic: Array
    """These two are of each cell."""

    @classmethod
    def of(cls, users: Array, topics: Array) -> Nesting:
        """An answer with no topic is a cell of its own."""
        keys = users.astype(np.int64) << 32 | np.where(
            topics < 0, 2**16 + np.arange(len(users)), topics
        )
        _, firsts, cells = np.unique(keys, return_index=True, return_inverse=True)
        return cls(cells, users[firsts].astype(np.int64), topics[firsts])


@kernel
def _sum_by(groups: Array, weights: Array, rows: Array) -> Array:
    sums = np.zeros((len(rows), groups.max() + 1))
    for row in range(len(rows)):
        for item in range(len(groups)):
            sums[row, np.uint64(groups[item])] += weights[item] * rows[row, item]
    return sums


@summing_helper
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for item in range(len(first)):
        total += first[item] * second[item]
    return total


@kernel
def _products(rows: Array, weights: Array) -> Array:
    """Σ weight · a · b for each pair of rows. A threaded BLAS need not give the same bits twice."""
    products = np.zeros((len(rows), len(rows)))
    for start in range(0, len(weights), BLOCK):
        for row in range(len(rows)):
            weighted = rows[row, start : start + BLOCK] * weights[start : start + BLOCK]
            for other in range(row + 1):
                products[row, other] += _dot(weighted, rows[other, start : start + BLOCK])
                products[other, row] = products[row, other]
    return products


class Nested:
    """Given each answer's residual from the fixed terms, and the variance of its site."""

    def __init__(self, nesting: Nesting, variances: Array, residuals: Array, noises: Array) -> None:
        self.nesting, self.variances, self.residuals = nesting, variances, residuals
        self.weights = 1 / (noises + variances[NOISE])
        cell_weights = np.bincount(nesting.cell, self.weights)
        self.cell_shrink = 1 / (1 + variances[EXPERTISE] * cell_weights)
        self.cell_weights = cell_weights * self.cell_shrink
        self.user_weights = np.bincount(nesting.user, self.cell_weights)
        self.user_shrink = 1 / (1 + variances[SKILL] * self.user_weights)
        self.skill_variance = variances[SKILL] * self.user_shrink
        by_cell = self.cell_shrink * np.bincount(nesting.cell, self.weights * residuals)
        self.user_scores = self.user_shrink * np.bincount(nesting.user, by_cell)
        self.skill = variances[SKILL] * self.user_scores
        self.cell_scores = by_cell - self.cell_weights * self.skill[nesting.user]
        self.topical = variances[EXPERTISE] * self.cell_scores
        self.effect = self.skill[nesting.user] + self.topical
        self.effect_variance = self.cell_shrink * (
            variances[EXPERTISE] + self.cell_shrink * self.skill_variance[nesting.user]
        )
        self.scores = self.weights * (residuals - self.effect[nesting.cell])

    @cached_property
    def precisions(self) -> Array:
        """The diagonal of V⁻¹."""
        return np.asarray(
            self.weights * (1 - self.weights * self.effect_variance[self.nesting.cell])
        )

    @property
    def cell_precisions(self) -> Array:
        weights = self.cell_weights
        return np.asarray(weights * (1 - weights * self.skill_variance[self.nesting.user]))

    def cavities(self) -> tuple[Array, Array]:
        """Each answer's residual log mean as the others predict it, and the variance of that."""
        shared = self.effect_variance[self.nesting.cell] * self.weights / self.precisions
        return self.residuals - self.scores / self.precisions, self.variances[NOISE] + shared

    def log_likelihood(self) -> float:
        """Up to a constant."""
        logs = (np.log(part).sum() for part in (self.weights, self.cell_shrink, self.user_shrink))
        return float(sum(logs) - (self.residuals * self.scores).sum()) / 2

    def variance_rows(self) -> list[Array]:
        """For each variance, V's derivative in it times V⁻¹ times the residuals."""
        cell = self.nesting.cell
        return [self.cell_scores[cell], self.user_scores[self.nesting.user][cell], self.scores]

    def gradient(self, rows: Array) -> Array:
        """Of the log likelihood. `rows` has the terms and then `variance_rows`, (P, H)."""
        gradient = np.einsum("ph,h->p", rows, self.scores)
        traces = self.cell_precisions, self.user_weights * self.user_shrink, self.precisions
        gradient[-3:] = (gradient[-3:] - [trace.sum() for trace in traces]) / 2
        return np.asarray(gradient)

    def information(self, rows: Array) -> Array:
        """Among the variances it is the mean of the observed and the expected information."""
        by_cell = _sum_by(self.nesting.cell, self.weights, rows)
        by_user = _sum_by(self.nesting.user, self.cell_shrink, by_cell)
        information = _products(rows, self.weights) - _products(by_user, self.skill_variance)
        information -= _products(by_cell, self.variances[EXPERTISE] * self.cell_shrink)
        information[-3:, -3:] /= 2
        return information
