"""Merges the topics that several starts found into one set."""

import numpy as np
from scipy.spatial import distance

from ptem_spark.common.arrays import Array
from ptem_spark.models.lineage import profiles

COMPARED_WORDS = 2000


def _ward_groups(points: Array, sizes: Array, groups: int) -> Array:
    """Ward's clustering of points with weights, which scipy's linkage does not take."""
    costs = distance.squareform(distance.pdist(points, "sqeuclidean").astype(np.float32))
    for row, size in enumerate(sizes):
        costs[row] *= size * sizes / (size + sizes)
    np.fill_diagonal(costs, np.inf)
    labels, nearest = np.arange(len(points)), costs.argmin(axis=1)
    everyone = np.arange(len(points))
    for _ in range(len(points) - groups):
        kept = costs[everyone, nearest].argmin()
        gone = nearest[kept]
        merged = (
            (sizes[kept] + sizes) * costs[kept]
            + (sizes[gone] + sizes) * costs[gone]
            - sizes * costs[kept, gone]
        ) / (sizes[kept] + sizes[gone] + sizes)
        costs[kept] = costs[:, kept] = merged
        costs[gone] = costs[:, gone] = np.inf
        sizes[kept] += sizes[gone]
        labels[labels == gone] = kept
        stale = np.flatnonzero(((nearest == kept) | (nearest == gone)) & (labels == everyone))
        nearest[stale] = costs[stale].argmin(axis=1)
    return np.unique(labels, return_inverse=True)[1]


def pool_topics(word_topic: Array, topic_count: int) -> Array:
    """Adds up the columns of a words-by-topics count, the most alike first, until `topic_count`."""
    commonest = np.argsort(-word_topic.sum(axis=1), kind="stable")[:COMPARED_WORDS]
    sizes = word_topic.sum(axis=0) + 1.0
    groups = _ward_groups(profiles(word_topic[commonest]), sizes, topic_count)
    return np.column_stack(
        [word_topic[:, groups == group].sum(axis=1) for group in range(topic_count)]
    )
