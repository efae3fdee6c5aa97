"""How well each model's topics agree with the tags, beside two common ways to find topics."""

import json
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ptem_spark.common.arrays import Array, Row
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.shard_files import COPY
from ptem_spark.corpus.vocabulary import TAG_MARK
from ptem_spark.engines.base import Engine
from ptem_spark.fit.program import FileSteps
from ptem_spark.models.base import ShardCode
from ptem_spark.models.kinds import PTEM, ModelKind
from ptem_spark.models.tag_agreement import JUDGING_TAGS, adjusted_mutual_information, subjects_of

MOST_THREADS, LDA_PASSES = 5000, 20


def plain_counts(threads: pa.Table, words: list[str]) -> sparse.csr_array:
    """Threads by words, with a title counted once and no tag."""
    numbers, parts = (pc.list_flatten(threads[name]).to_numpy() for name in ("words", "parts"))
    rows = pc.list_parent_indices(threads["words"]).to_numpy().astype(np.int32)
    kept = (parts != COPY) & ~np.char.startswith(words, TAG_MARK)[numbers]
    cells = np.ones(kept.sum()), (rows[kept], numbers[kept])
    return sparse.csr_array(cells, (len(threads), len(words)))


@dataclass(frozen=True)
class TaggedSample:
    """Up to MOST_THREADS of a corpus's threads, chosen by their hash."""

    question_ids: list[str]
    counts: sparse.csr_array
    subjects: Array

    @classmethod
    def of(cls, corpus: Corpus, tags: list[str]) -> TaggedSample:
        is_drawn = pc.field("hash_fraction") < MOST_THREADS / corpus.documents
        drawn = [corpus.read_shard(index).filter(is_drawn) for index in range(corpus.shards)]
        threads = pa.concat_tables(drawn).sort_by("hash_fraction")[:MOST_THREADS].combine_chunks()
        return cls(
            threads["question_id"].to_pylist(),
            plain_counts(threads, corpus.vocabulary.words),
            subjects_of(threads["tags"], tags),
        )

    def fitted_topics(self, engine: Engine, code: ShardCode, topic_count: int) -> Array:
        """The documents of the engine's chain, by thread and topic."""
        step, ids = FileSteps(code).topics_of_threads, json.dumps(self.question_ids)
        return np.asarray(engine.run(step, question_ids=ids, topic_count=topic_count)["documents"])

    def baseline_topics(self, topic_count: int, seed: int) -> dict[str, Array]:
        """By thread and topic, with a 1 at each thread's largest."""
        from sklearn.decomposition import NMF, LatentDirichletAllocation
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.feature_extraction.text import TfidfTransformer

        nmf = NMF(topic_count, random_state=seed % 2**32)
        lda = LatentDirichletAllocation(topic_count, max_iter=LDA_PASSES, random_state=seed % 2**32)
        tf_idf = TfidfTransformer(sublinear_tf=True).fit_transform(self.counts)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            found = {"NMF": nmf.fit_transform(tf_idf), "LDA": lda.fit_transform(self.counts)}
        one_hot = np.eye(topic_count, dtype=np.int64)
        return {method: one_hot[weights.argmax(axis=1)] for method, weights in found.items()}

    def measures(self, answers: Array) -> dict[str, float | None]:
        """Of answers by thread and topic."""
        by_subject = np.zeros((JUDGING_TAGS, answers.shape[1]), np.int64)
        np.add.at(by_subject, self.subjects[self.subjects >= 0], answers[self.subjects >= 0])
        return {
            "ami": adjusted_mutual_information(by_subject),
            "largest share": float(answers.sum(axis=0).max() / max(answers.sum(), 1)),
            "topics": float(answers.shape[1]),
        }


def tag_metrics(sample: TaggedSample, fitted: dict[ModelKind, Array], seed: int) -> Iterator[Row]:
    """Every method is judged on PTEM's answers. All but PTEM give an answer its thread's topic."""
    own, answers = fitted[PTEM], fitted[PTEM].sum(axis=1, keepdims=True)
    methods = {PTEM.abbreviation: sample.measures(own)}
    if methods[PTEM.abbreviation]["ami"] is None:
        return
    by_thread = {kind.abbreviation: topics for kind, topics in fitted.items() if kind != PTEM}
    for count in dict.fromkeys(topics.shape[1] for topics in (own, *fitted.values())):
        suffix = "" if count == own.shape[1] else f" at {count} topics"
        by_thread |= {n + suffix: t for n, t in sample.baseline_topics(count, seed).items()}
    methods |= {name: sample.measures(topics * answers) for name, topics in by_thread.items()}
    threads = int(((sample.subjects >= 0) & answers.any(axis=1)).sum())
    for method, measures in methods.items():
        for metric, value in measures.items():
            reference = methods[PTEM.abbreviation][metric]
            is_compared = metric == "ami" and method != PTEM.abbreviation
            gap = None if value is None or reference is None else reference - value
            yield {
                "task": "tags",
                "method": method,
                "metric": metric,
                "threads": threads,
                "value": value,
                "difference": gap if is_compared else None,
                "ci_low": None,
                "ci_high": None,
                "reference": PTEM.abbreviation,
            }
