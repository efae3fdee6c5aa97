"""Groups threads by their words. Gibbs sweeps refine such groups well, but seldom find them.

A thread is a point: its tf-idf, reduced to about as many directions as there are topics.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import pairwise

import numpy as np
from scipy import sparse
from sklearn.cluster import AgglomerativeClustering, KMeans, kmeans_plusplus
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import normalized_mutual_info_score
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import ThreadpoolController

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.corpus.shard_files import OPENING, OWN, TITLE
from ptem_spark.engines.base import Engine
from ptem_spark.models.sample import Sample, members

PART_WEIGHTS = {TITLE: 0.5, OPENING: 1.0, OWN: 1.5}
"""Each part is scaled to a length of its own, so that long answers do not drown the question."""
SPARE_DIRECTIONS, POWER_ITERATIONS = 12, (2, 8)
"""With fewer, a small sample's last directions are partly noise, and two seeds' topics differ more."""
WORK_OF_DIRECTIONS = 2e9
"""Weights × directions × iterations, above which there are fewer iterations."""
LLOYD_ITERATIONS = 30
WORK_OF_SEEDING, POINTS_A_CENTRE = 2e6, 20
"""Above this many points × centres, the first centres are picked from only some of the points."""


_thread_pools = cache(ThreadpoolController)


def use_one_thread() -> None:
    """For a job that runs beside others, which `reproducibly` would end the limit for."""
    _thread_pools().limit(limits=1)


@contextmanager
def reproducibly() -> Iterator[None]:
    """Sums over several threads would depend on the number of cores."""
    with _thread_pools().limit(limits=1), warnings.catch_warnings():
        # It says that there are fewer distinct threads than topics.
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def tf_idf(sample: Sample) -> sparse.csr_array:
    weigh = TfidfTransformer(sublinear_tf=True).fit_transform
    parts = (weight * weigh(sample.by_thread(part)) for part, weight in PART_WEIGHTS.items())
    return sparse.csr_array(normalize(sum(parts)))


def directions_for(topic_count: int) -> int:
    """A power of two, so that the candidates for K can share a few decompositions."""
    return 1 << (topic_count + SPARE_DIRECTIONS).bit_length()


def principal_scores(weights: sparse.csr_array, directions: int, seed: int) -> Array:
    """Threads by directions, the strongest first."""
    left, strengths, _ = randomized_svd(
        weights,
        min(directions, *weights.shape),
        n_oversamples=0,
        n_iter=int(
            np.clip(WORK_OF_DIRECTIONS / max(weights.nnz * directions, 1), *POWER_ITERATIONS)
        ),
        random_state=seed,
    )
    return np.asarray(left * strengths)


def points_of(scores: Array, topic_count: int) -> Array:
    # What all threads share takes up one direction, and says nothing of their subjects.
    kept = scores[:, : topic_count + 1]
    return np.asarray(normalize(kept - kept.mean(axis=0)))


def centres_of(points: Array, topics: Array, topic_count: int) -> Array:
    chosen = members(topics, topic_count)
    return np.asarray(chosen @ points / np.maximum(chosen.sum(axis=1), 1)[:, None])


def distances(points: Array, centres: Array) -> Array:
    """Squared."""
    return np.asarray(euclidean_distances(points, centres, squared=True))


def k_means(points: Array, count: int, seed: int) -> KMeans:
    count = min(count, len(points))
    first: str | Array = "k-means++"
    if len(points) > (enough := max(int(WORK_OF_SEEDING / count), POINTS_A_CENTRE * count)):
        some = np.random.default_rng(seed).choice(points, enough, replace=False)
        first = kmeans_plusplus(some, count, random_state=seed)[0]
    return KMeans(count, init=first, n_init=1, max_iter=LLOYD_ITERATIONS, random_state=seed).fit(
        points
    )


def k_means_run(number: int, *, points: Array, count: int, seeds: Array) -> Arrays:
    use_one_thread()
    with reproducibly():
        found = k_means(points, count, int(seeds[number]))
    return {"centres": found.cluster_centers_, "labels": found.labels_}


def cluster(
    engine: Engine, points: Array, topic_count: int, seeds: list[int]
) -> tuple[Array, float]:
    """Each point's topic, and the mean NMI between the runs that were merged to find them.

    One run ends with some subjects fused and others split, and which ones differs by run. Merging
    the centres of several keeps those that recur.
    """
    runs = engine.share_out(
        k_means_run, len(seeds), points=points, count=topic_count, seeds=np.array(seeds)
    )
    found, count = np.vstack([run["centres"] for run in runs]), len(runs[0]["centres"])
    merged = centres_of(found, AgglomerativeClustering(count).fit_predict(found), count)
    agreements = [normalized_mutual_info_score(a["labels"], b["labels"]) for a, b in pairwise(runs)]
    return KMeans(count, init=merged).fit(points).labels_, float(np.mean(agreements))
