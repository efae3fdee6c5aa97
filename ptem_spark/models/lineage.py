"""Which topics of a new fit continue which topics of the run before it."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import optimize
from scipy.spatial import distance

from ptem_spark.common.arrays import Array
from ptem_spark.corpus.vocabulary import Vocabulary

NO_TOPIC = -1
TIE = 0.05


def profiles(word_topic: Array) -> Array:
    """A row for each topic, such that distances between rows are √2 times Hellinger's."""
    return np.asarray(np.sqrt(word_topic / np.maximum(word_topic.sum(axis=0), 1e-300)).T)


@dataclass(frozen=True)
class PreviousRun:
    """The run that a refit starts from."""

    TABLES: ClassVar = ("topics", "topic_words", "spellings", "coefficients", "experts")

    model: str
    tables: dict[str, pa.Table]
    seeds: dict[str, list[str]] = field(default_factory=dict)
    last_time: int = 0
    """Of its newest document."""
    form: str | None = None
    """Of popularity in its adjusted model, if that is this release's model."""

    @property
    def topic_count(self) -> int:
        return len(self.tables["topics"])

    def continues(self, model: str, topic_count: int) -> bool:
        """Whether a fit can start from this run's topics."""
        return (model, topic_count) == (self.model, self.topic_count)

    def starting_counts(self, vocabulary: Vocabulary) -> Array:
        """A new word is at first as likely in one topic as in another."""
        counts = self.word_topic(vocabulary)
        counts[~counts.any(axis=1)] = counts.sum(axis=0) + 1
        return counts

    def word_topic(self, vocabulary: Vocabulary) -> Array:
        """Its tokens by word and topic, over a new vocabulary. A new word's row is zero."""
        old, rows = self.tables["spellings"], self.tables["topic_words"]
        # A word is shown as its commonest spelling, which can change. Any spelling finds it.
        spellings = vocabulary.spellings
        places = pc.index_in(old["spelling"], spellings["spelling"].cast(pa.string()))
        known = old.append_column("number", spellings["number"].take(places)).drop_null()
        numbers = known["number"].take(pc.index_in(rows["word"], known["word"].combine_chunks()))
        rows = rows.append_column("number", numbers).drop_null()
        counts = np.zeros((len(vocabulary.words), self.topic_count))
        topics = rows["topic"].to_numpy()
        sizes = self.tables["topics"]["tokens"].to_numpy() + 1
        tokens = rows["probability"].to_numpy() * sizes[topics]
        counts[rows["number"].to_numpy(), topics] = tokens
        return counts


def drift(new: Array, old: Array) -> Array:
    """Hellinger's distance, from 0 to 1, between each new and old topic over the words they share."""
    shared = old.any(axis=1)
    return np.asarray(distance.cdist(profiles(new[shared]), profiles(old[shared])) / np.sqrt(2))


def match(distances: Array) -> Array:
    """Each new topic's old one, or NO_TOPIC. One of a pair must be the other's nearest."""
    # Near ties, as between topics with no answers, go to the topic that has the same id.
    costs = distances - TIE * np.eye(*distances.shape)
    new, old = optimize.linear_sum_assignment(costs)
    close = (costs.argmin(axis=1)[new] == old) | (costs.argmin(axis=0)[old] == new)
    matched = np.full(len(distances), NO_TOPIC)
    matched[new[close]] = old[close]
    return matched


def inherited_ids(matched: Array, old_count: int) -> Array:
    """An id for each new topic: its old one's where that is in range, else one that is free."""
    ids = np.where(matched < len(matched), matched, NO_TOPIC)
    free = np.setdiff1d(np.arange(len(matched)), ids)
    # Ids that no topic had go first, to topics that are new, so that few ids change meaning.
    free = free[np.argsort(free < old_count, kind="stable")]
    ids[ids == NO_TOPIC] = free
    return ids
