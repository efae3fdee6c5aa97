"""A start from the run before."""

import math

import numpy as np

from ptem_spark.arrays import Array
from ptem_spark.models.lineage import Ancestor
from ptem_spark.models.ptem import em
from ptem_spark.models.ptem.chain import Chain
from ptem_spark.models.ptem.vote_model import LOG_DISPERSION, PAPER_TERMS


def _previous_theta(ancestor: Ancestor) -> Array:
    rows = ancestor.tables["coefficients"].to_pylist()
    estimates = {row["term"]: row["estimate"] for row in rows if row["model"] == "paper"}
    theta = np.array([estimates.get(term, 0.0) for term in PAPER_TERMS])
    theta[LOG_DISPERSION] = math.log(theta[LOG_DISPERSION])
    return theta


def warm_start(chain: Chain, ancestor: Ancestor) -> Array:
    """Draws every answer's topic under the old topics, so new and deleted posts need no care."""
    old = ancestor.starting_counts(chain.problem.corpus.vocabulary)
    chain.scatter(chain.problem.share)
    frequencies = chain.word_topic.sum(axis=1, keepdims=True)
    chain.assign_from(
        np.rint(frequencies * old / old.sum(axis=1, keepdims=True)), chain.problem.share
    )
    theta = _previous_theta(ancestor)
    for _ in range(min(chain.problem.settings.burn_in, chain.problem.settings.max_sweeps // 2)):
        chain.sweep(theta)
    return em.first_theta(chain)
