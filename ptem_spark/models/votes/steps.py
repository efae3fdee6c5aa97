"""What a shard does while a vote model is fitted."""

from functools import lru_cache

import numpy as np

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.models.ptem.shard import Shard, State
from ptem_spark.models.votes.design import Design
from ptem_spark.models.votes.nested import Nested, Nesting
from ptem_spark.models.votes.sites import RULE, first_sites, match_sites

VIRAL = 2.5
"""An answer this many deviations above its prediction is given just the noise that explains it.

So the further out it is, the less it says of its author.
"""

design_of = lru_cache(maxsize=1)(Design.model_validate_json)


def begin_votes(shard: Shard, state: State) -> Arrays:
    """Takes the present draw of the topics."""
    history = shard.history
    nesting = Nesting.of(history.user, history.topics(state.topics))
    state.cells, state.cell_users, state.cell_topics = nesting
    state.site_values, state.site_noises = first_sites(history["votes"])
    return {}


class Given:
    """A shard's answers under some estimates."""

    def __init__(
        self, shard: Shard, state: State, *, design: str, theta: Array, levels: Array
    ) -> None:
        """`theta` has the terms' coefficients and then the variances, and `levels` the topics'."""
        self.state, self.history, self.theta = state, shard.history, theta
        self.design = design_of(design)
        self.nesting = Nesting(state.cells, state.cell_users, state.cell_topics)
        topics = state.cell_topics[state.cells]
        self.rows = np.empty((len(theta), len(topics)))
        for place, column in enumerate(self.design.columns(self.history, topics)):
            self.rows[place] = column
        self.fixed = np.einsum("p,ph->h", theta[:-3], self.rows[:-3]) + np.append(levels, 0)[topics]

    def nested(self) -> Nested:
        residuals = self.state.site_values - self.fixed
        return Nested(self.nesting, self.theta[-3:], residuals, self.state.site_noises)

    def predicted(self) -> tuple[Array, Array]:
        """The mean and variance of each answer's log mean, without its own votes."""
        residuals, variances = self.nested().cavities()
        return self.fixed + residuals, variances


def weigh_votes(shard: Shard, state: State, *, design: str, theta: Array, levels: Array) -> Arrays:
    """Renews the sites, and gives what a Newton step needs."""
    given = Given(shard, state, design=design, theta=theta, levels=levels)
    (means, variances), values = given.predicted(), state.site_values
    excess = match_sites(shard.history["votes"], means, variances, RULE, values, state.site_noises)
    if given.design.discounts_viral:
        needed = (np.maximum(values - means, 0) / VIRAL) ** 2 - variances
        np.maximum(state.site_noises, needed, out=state.site_noises)
    nested, has_topic = given.nested(), state.cell_topics >= 0
    given.rows[-3:] = nested.variance_rows()
    by_cell = nested.cell_scores, nested.cell_precisions
    return {
        "log_likelihood": np.array(nested.log_likelihood() + excess),
        "gradient": nested.gradient(given.rows),
        "information": nested.information(given.rows),
        "by_topic": np.array(
            [np.bincount(state.cell_topics[has_topic], v[has_topic], len(levels)) for v in by_cell]
        ),
    }


STEPS = (begin_votes, weigh_votes)
