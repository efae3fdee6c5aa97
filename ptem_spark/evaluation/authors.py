"""Fits an author model on the training threads, and scores held-out ones by it."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from ptem_spark.common.arrays import Array
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.discussions import Discussions
from ptem_spark.corpus.text import coded_words
from ptem_spark.corpus.thread_files import joined_text, threads_of
from ptem_spark.evaluation import interactions
from ptem_spark.evaluation.questions import HeldOutQuestions
from ptem_spark.models.authors.chain import Chain
from ptem_spark.models.authors.heldout import HeldOut
from ptem_spark.models.base import Stage
from ptem_spark.models.kinds import KINDS
from ptem_spark.models.start import Starter
from ptem_spark.routing.topic_classifier import TopicClassifier

LEARNING_INTERVAL = 15


@dataclass(frozen=True)
class AuthorScores:
    classifier: TopicClassifier
    pairs: interactions.PairScores | None
    curve: dict[int, float]
    log_likelihoods: Array


def held_out_threads(posts: Discussions, corpus: Corpus) -> HeldOut:
    threads, counts = threads_of(posts), corpus.vocabulary.count(coded_words(joined_text(posts)))
    has_pair = (posts.asker >= 0) & (pc.list_value_length(threads["responder_ids"]).to_numpy() > 0)
    rows = np.flatnonzero(has_pair & (np.diff(counts.indptr) > 0))
    return HeldOut(threads.take(rows), counts[rows])


def score_authors(
    stage: Stage, test: HeldOutQuestions, heldout: HeldOut | None, sweeps: int
) -> AuthorScores:
    """Without `heldout` it is for validation, and leaves out the threads that `test` has."""
    kind = KINDS[stage.problem.settings.model]
    if not heldout:
        stage = replace(stage, problem=replace(stage.problem, before=test.evidence.now))
    chain = Chain(stage)
    curve = {}
    by_thread = np.zeros(0)
    stage.begin(kind.abbreviation, sweeps)
    Starter().start(chain, is_warm=False, sweeps=0)
    for sweep in range(1, sweeps + 1):
        chain.sweep()
        if sweep % LEARNING_INTERVAL == 0:
            chain.learn_priors()
        if heldout and heldout.counts.nnz and (sweep in (1, 2, 5, 10, sweeps) or sweep % 20 == 0):
            by_thread = heldout.by_thread(chain)
            curve[sweep] = float(np.exp(-by_thread.sum() / heldout.counts.sum()))
    sizes, vocabulary = chain.word_topic.sum(axis=0) + 1, stage.problem.corpus.vocabulary
    classifier = TopicClassifier.of(
        test.evidence.history.terms, vocabulary, chain.word_probabilities(), sizes / sizes.sum()
    )
    pairs = interactions.score_pairs(chain, test, classifier) if kind.has_pairs else None
    return AuthorScores(classifier, pairs, curve, by_thread)
