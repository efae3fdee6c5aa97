"""A shard's answers as the contiguous arrays that kernels take."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptem_spark.common.arrays import Array
from ptem_spark.models.documents import Documents, TopicState, frozen
from ptem_spark.models.votes.history import History


class Texts(NamedTuple):
    user_starts: Array
    """(U + 1,). User u wrote the answers from user_starts[u] up to user_starts[u + 1]."""
    token_starts: Array
    """(A + 1,)"""
    words: Array
    """w, (N,), rising within an answer."""


class State(TopicState):
    # Running sums during an E-step.
    draws: Array
    """How many there have been."""
    visit_cells: Array
    visit_counts: Array
    """A run of the draws by answer and topic, less what they would be had no answer ever moved."""
    measured_topics: Array
    """The draws on which Q was computed, (draws, A)."""
    is_settled: Array
    """At the E-step's first sweep, (A,)."""
    # The estimates of a chain that has ended.
    topic_probability: Array
    """The share of draws that agree with `best_topics` (equation 4.1), (A,)."""
    cell_places: Array
    """Of the C cells that are published, as user · K + topic, in rising order."""
    interest: Array
    """Equation 4.3, (C,)."""
    expertise: Array
    expertise_sd: Array
    """Equation 4.2, (C,)."""
    overall_expertise: Array
    """Equation 4.7, (U,)."""
    # While the vote models are fitted.
    cells: Array
    cell_users: Array
    cell_topics: Array
    """A `Nesting`."""
    site_values: Array
    site_noises: Array
    """The mean and variance of each site, (H,)."""
    # Their estimates.
    log_vote_factors: Array
    adjusted_expertise: Array
    adjusted_sd: Array
    record_bounds: Array
    """(C,)"""
    general_factors: Array
    general_expertise: Array
    """On a topic where the user has no answer, (U,)."""
    skill: Array
    """s, (U,)."""


class Shard(Documents):
    @cached_property
    def texts(self) -> Texts:
        users = self.table["user_id"].combine_chunks()
        ends = pc.run_end_encode(users, run_end_type=pa.int64()).run_ends.to_numpy()
        return Texts(frozen(np.append(0, ends)), self.token_starts, self.words)

    @cached_property
    def votes(self) -> Array:
        return frozen(self.column("votes").astype(np.float64))

    @cached_property
    def history(self) -> History:
        return History.of(self.table["history"])

    @cached_property
    def distinct_votes(self) -> tuple[Array, Array]:
        """The distinct numbers of votes, and each answer's place among them."""
        votes, places = np.unique(self.votes, return_inverse=True)
        return votes, places.astype(np.int32)

    @cached_property
    def popularity(self) -> Array:
        return self.column("popularity")

    @cached_property
    def answers_by_user(self) -> Array:
        return np.diff(self.texts.user_starts)

    @cached_property
    def most_answers(self) -> int:
        return int(self.answers_by_user.max())

    @property
    def users(self) -> int:
        return len(self.answers_by_user)

    @property
    def user_of_answer(self) -> Array:
        return np.repeat(np.arange(self.users), self.answers_by_user)

    @cached_property
    def lengths(self) -> Array:
        return np.diff(self.token_starts)

    def cell_places(self, topics: Array, topic_count: int) -> Array:
        """Of each answer that has a topic."""
        return np.asarray((self.user_of_answer * topic_count + topics)[topics >= 0])
