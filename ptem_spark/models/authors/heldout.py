"""What a chain predicts for threads that it has not seen (equation 12)."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from ptem_spark.common.arrays import Array
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.shard_files import COPY, TOKEN_COLUMNS
from ptem_spark.models.authors import steps
from ptem_spark.models.authors.chain import Chain
from ptem_spark.models.authors.shard import (
    OTHER_RESPONSE,
    ThreadSources,
    source_keys,
)
from ptem_spark.models.documents import Documents

MOST_HELD_OUT = 5000
TOKENS_AT_ONCE = 2**15


@dataclass(frozen=True)
class Estimates:
    """For each of some sources."""

    topics: Array
    """θ. An unseen pair has its responder's, and an unseen author the corpus's."""
    weight: Array
    """Tokens plus η times endorsements: the numerator of π."""
    author_weight: Array
    """The same, summed over all of the author's pairs."""


def estimates_for(chain: Chain, askers: Array, authors: Array) -> Estimates:
    keys, of_source = np.unique(source_keys(askers, authors), return_inverse=True)
    people, of_author = np.unique(authors, return_inverse=True)
    known = chain.engine.run(
        steps.known_counts, topic_count=chain.problem.topic_count, keys=keys, authors=people
    )
    own, overall = known["sources"][of_source], known["authors"][of_author]
    counts = np.where(own[:, -1:] > 0, own, overall)[:, :-1].astype(np.float64)
    counts[overall[:, -1] == 0] = chain.word_topic.sum(axis=0)
    counts += chain.alpha

    def weight(rows: Array) -> Array:
        return np.asarray(rows[:, :-1].sum(axis=1) + chain.problem.settings.eta * rows[:, -1])

    return Estimates(counts / counts.sum(axis=1, keepdims=True), weight(own), weight(overall))


@dataclass(frozen=True)
class HeldOut:
    threads: pa.Table
    counts: sparse.csr_array
    """Threads by words."""

    @classmethod
    def by_hash(cls, corpus: Corpus, share: float) -> HeldOut:
        """A bounded sample of the threads that a chain on `share` of the corpus leaves out."""
        end, tables, counts = share + MOST_HELD_OUT / corpus.documents, [], []
        for index in range(corpus.shards):
            shard = Documents(index, corpus.read_shard(index))
            rows = np.flatnonzero((shard.hash_fractions >= share) & (shard.hash_fractions < end))
            tables.append(shard.table.drop_columns(list(TOKEN_COLUMNS)).take(rows))
            counts.append(shard.matrix(corpus.words, shard.parts != COPY)[rows])
        return cls(pa.concat_tables(tables), sparse.vstack(counts, format="csr"))

    def log_likelihood(self, chain: Chain) -> float:
        """Per token, or NaN if there is none."""
        return float(self.by_thread(chain).sum() / self.counts.sum()) if self.counts.nnz else np.nan

    def by_thread(self, chain: Chain) -> Array:
        """log p(words)."""
        return log_likelihoods(self.counts, self.mixtures(chain), chain.word_probabilities())

    def mixtures(self, chain: Chain) -> Array:
        """Each thread's topics, by its people. Its best responder plays no part."""
        settings = chain.problem.settings
        candidates = ThreadSources.of(self.threads, chain.user_ids, settings.model)
        sources = estimates_for(chain, candidates.askers, candidates.authors)
        weights = np.ones(len(candidates.authors))
        if settings.model == "cat":
            weights = sources.weight + settings.eta * OTHER_RESPONSE
        mixtures = np.add.reduceat(weights[:, None] * sources.topics, candidates.starts[:-1])
        return np.asarray(mixtures / mixtures.sum(axis=1, keepdims=True))


def log_likelihoods(counts: sparse.csr_array, mixtures: Array, word_probabilities: Array) -> Array:
    cells, total = counts.tocoo(), np.zeros(len(mixtures))
    for start in range(0, cells.nnz, TOKENS_AT_ONCE):
        part = slice(start, start + TOKENS_AT_ONCE)
        chances = np.einsum(
            "tk,tk->t", mixtures[cells.row[part]], word_probabilities[cells.col[part]]
        )
        total += np.bincount(cells.row[part], cells.data[part] * np.log(chances), len(total))
    return total
