"""`--seed-topics`: the threads that a named topic starts from, and the words that hold it there."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import optimize, sparse

from ptem_spark.common.arrays import Array
from ptem_spark.corpus.text import TextRules, coded_words, tokenize_titles
from ptem_spark.corpus.vocabulary import TAG_MARK
from ptem_spark.engines.base import Engine
from ptem_spark.errors import InputError
from ptem_spark.models.clustering import centres_of, distances
from ptem_spark.models.sample import Sample, members
from ptem_spark.settings import Settings

WORDS_OF_A_TAG = 5
FARTHEST = 4
"""The squared distance between opposite points."""
SUBJECT_WEIGHT = 0.5
"""A thread is about a seed's words if they weigh this share of what they do in its clearest threads."""


@dataclass(frozen=True)
class Seeds:
    of_thread: Array
    """The number of each thread's seed, or -1."""
    words: list[Array]
    """Of each seed."""

    @classmethod
    def find(
        cls, engine: Engine, sample: Sample, weights: sparse.csr_array, settings: Settings
    ) -> Seeds:
        """`weights` is the threads' tf-idf. An entry stands for a word and for a tag, unless marked."""
        strengths, words, usual = [], [], weights.mean(axis=0)
        for name, entries in settings.seeds.items():
            plain = pa.array(
                [entry for entry in entries if not entry.startswith(TAG_MARK)], pa.string()
            )
            spellings = coded_words(
                tokenize_titles(plain, TextRules.of(settings))
            ).values.dictionary
            numbers = sample.corpus.vocabulary.numbers_of(spellings)
            numbers = np.unique(numbers[numbers >= 0])
            tags = ["-".join(entry.removeprefix(TAG_MARK).lower().split()) for entry in entries]
            is_tagged = sample.has_tags(engine, tags).any(axis=1)
            strength = weights[:, numbers].sum(axis=1)
            if strength.any():
                strength /= np.quantile(strength[strength > 0], 0.9)
            elif not is_tagged.any():
                raise InputError(
                    f"--seed-topics: nothing in the list of {name} is a tag of this site or a word "
                    "of its vocabulary. Check the spelling, or add commoner words."
                )
            if is_tagged.any():
                excess = weights[is_tagged].mean(axis=0) - usual
                numbers = np.union1d(numbers, np.argsort(-excess, kind="stable")[:WORDS_OF_A_TAG])
            strengths.append(strength + is_tagged)
            words.append(numbers)
        is_clear = np.max(strengths, axis=0) >= SUBJECT_WEIGHT
        return cls(np.where(is_clear, np.argmax(strengths, axis=0), -1), words)

    def places_among(self, topics: Array, topic_count: int) -> Array:
        """A topic for each seed: as far as possible, the one that is most alike in its threads."""
        seeded, grouped = members(self.of_thread, len(self.words)), members(topics, topic_count)
        both = (seeded @ grouped.T).toarray()
        sizes = seeded.sum(axis=1)[:, None] + grouped.sum(axis=1) + 1
        return np.asarray(optimize.linear_sum_assignment(both / sizes, maximize=True)[1])

    def planted(self, points: Array, topics: Array, places: Array, topic_count: int) -> Array:
        """Each point's topic, once the topics at `places` have moved to their seeds' threads."""
        centres = centres_of(points, topics, topic_count)
        centres[places] = centres_of(points, self.of_thread, len(places))
        apart = distances(points, centres)
        # A thread that is less like a seed than the average thread is joins it only as a last resort.
        apart[:, places] += FARTHEST * (points @ centres[places].T <= 0)
        nearest = apart.argmin(axis=1)
        return np.where(self.of_thread >= 0, places[self.of_thread], nearest)

    def anchors(self, places: Array) -> Array:
        """Rows of a word and its topic."""
        topics = np.repeat(places, [len(words) for words in self.words])
        return np.column_stack([np.concatenate(self.words), topics]).astype(np.int64)
