"""A bounded sample of the documents, on the driver. A start and the search for K work on one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ptem_spark.common.arrays import Array, Arrays, offsets_of
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.shard_files import COPY, OPENING, OWN, TITLE
from ptem_spark.engines.base import Engine, Shared
from ptem_spark.models.documents import Documents, TopicState


def of_shard(shard: Documents, **arrays: Array) -> Arrays:
    """Under names that no other shard has, integers reach the driver without being added up."""
    return {f"{name}/{shard.index}": array for name, array in arrays.items()}


def joined(results: Arrays, name: str, corpus: Corpus) -> Array:
    return np.concatenate([results[f"{name}/{index}"] for index in range(corpus.shards)])


def _is_chosen(shard: Documents, low: float, high: float, before: int) -> Array:
    return shard.is_within(high, before) & (shard.hash_fractions >= low)


def sampled_tokens(shard: Documents, state: TopicState, **bounds: int) -> Arrays:
    chosen, lengths = _is_chosen(shard, **bounds), np.diff(shard.token_starts)
    tokens = np.repeat(chosen, lengths)
    return of_shard(
        shard,
        keys=shard.hash_fractions[chosen].view(np.int64),
        lengths=lengths[chosen],
        words=shard.words[tokens],
        parts=shard.parts[tokens],
    )


def sampled_topics(shard: Documents, state: TopicState, **bounds: int) -> Arrays:
    return of_shard(shard, topics=state.best_topics[_is_chosen(shard, **bounds)])


def sampled_tags(shard: Documents, state: TopicState, *, tags: str, **bounds: int) -> Arrays:
    rows = shard.table["tags"].filter(_is_chosen(shard, **bounds)).fill_null("").to_pylist()
    wanted = tags.split()
    found = [[tag in own for tag in wanted] for own in (row.lower().split() for row in rows)]
    return of_shard(shard, tags=np.array(found, np.int8).reshape(len(rows), len(wanted)))


STEPS = (sampled_tokens, sampled_topics, sampled_tags)


@dataclass(frozen=True)
class Sample:
    """The documents whose `hash_fraction` is in a range. Those that share one form a thread."""

    corpus: Corpus
    bounds: dict[str, Shared]
    thread: Array
    """Of each document."""
    by_part: dict[int, sparse.csr_array]
    """Documents by words."""

    @classmethod
    def draw(cls, engine: Engine, corpus: Corpus, low: float, high: float, before: int) -> Sample:
        bounds: dict[str, Shared] = {"low": low, "high": high, "before": before}
        found = engine.run(sampled_tokens, **bounds)
        keys, lengths, words, parts = (
            joined(found, name, corpus) for name in ("keys", "lengths", "words", "parts")
        )

        def matrix(part: int) -> sparse.csr_array:
            starts = offsets_of(parts == part)[offsets_of(lengths)].astype(np.int32)
            cells = np.ones(starts[-1], np.float32), words[parts == part], starts
            counts = sparse.csr_array(cells, shape=(len(keys), corpus.words))
            counts.sum_duplicates()
            return counts

        by_part = {part: matrix(part) for part in (OWN, OPENING, TITLE, COPY)}
        return cls(corpus, bounds, np.unique(keys, return_inverse=True)[1], by_part)

    @cached_property
    def first_documents(self) -> Array:
        """Of each thread."""
        return np.unique(self.thread, return_index=True)[1]

    @cached_property
    def context(self) -> sparse.csr_array:
        return self.by_part[OPENING] + self.by_part[TITLE] + self.by_part[COPY]

    def by_thread(self, part: int) -> sparse.csr_array:
        """Threads by words. A question counts once, however many answers it has."""
        if part != OWN:
            return self.by_part[part][self.first_documents]
        return members(self.thread, len(self.first_documents)) @ self.by_part[OWN]

    def word_topic(self, topics: Array, topic_count: int) -> Array:
        """Tokens, (D, K), if each thread has one of these topics."""
        chosen = members(topics[self.thread], topic_count)
        return np.asarray((chosen @ self.by_part[OWN] + chosen @ self.context).toarray().T)

    def topics(self, engine: Engine) -> Array:
        """Of each thread: that of one of its documents."""
        found = joined(engine.run(sampled_topics, **self.bounds), "topics", self.corpus)
        return np.asarray(found[self.first_documents], np.int64)

    def has_tags(self, engine: Engine, tags: list[str]) -> Array:
        """Threads by these tags."""
        found = engine.run(sampled_tags, tags=" ".join(tags), **self.bounds)
        return np.asarray(joined(found, "tags", self.corpus)[self.first_documents] > 0)


def members(groups: Array, count: int) -> sparse.csr_array:
    """Groups by items. An item whose group is negative is in none."""
    items = np.flatnonzero(groups >= 0).astype(np.int32)
    cells = np.ones(len(items), np.float32), (groups[items].astype(np.int32), items)
    return sparse.csr_array(cells, shape=(count, len(groups)))
