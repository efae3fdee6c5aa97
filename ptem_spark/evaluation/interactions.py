"""The paper's Figure 6: for a question, which pair of its asker and a candidate will be the best?

C-AT ranks by π × P(question | pair), and the baseline by λ·InDegree + (1-λ)·P(question | pair)
under ART. Each gets two settings, chosen on validation questions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse

from ptem_spark.common.arrays import Array
from ptem_spark.common.ids import places_of
from ptem_spark.evaluation.metrics import Rankings
from ptem_spark.evaluation.questions import HeldOutQuestions
from ptem_spark.models.authors.chain import Chain
from ptem_spark.models.authors.heldout import estimates_for
from ptem_spark.models.authors.shard import NO_ASKER
from ptem_spark.models.authors.user_tables import in_degree
from ptem_spark.models.kinds import ART, CAT, ModelKind
from ptem_spark.routing.features import ranks_of, without_askers
from ptem_spark.routing.topic_classifier import TopicClassifier, softmax

BASELINE = "InDegree + ART"
# P(question | pair) is taken as if the question had this many words. All of them is too certain.
WORDS = (1, 3, 10, 30)
LAMBDAS = (0.5, 0.0, 0.1, 0.3, 0.7, 0.9, 1.0)
# For π, a responder's share of all authority counts as this many of the asker's pairs.
BACKOFFS = (100.0, 1.0, 10.0, 1000.0)


@dataclass(frozen=True)
class PairScores:
    """By question and candidate."""

    per_word: Array
    """log P(question | pair), over its number of words."""
    pair_weight: Array
    """The numerator of π, in units of the mean pair's."""
    responder_share: Array


def score_pairs(chain: Chain, test: HeldOutQuestions, classifier: TopicClassifier) -> PairScores:
    seen, questions, phi = test.evidence, test.questions, chain.word_probabilities()
    numbers = places_of(seen.history.posts.user_ids, chain.user_ids)
    candidates = numbers[seen.candidates]
    alone = estimates_for(chain, np.full(len(candidates), NO_ASKER), candidates)
    rows, columns = seen.pairs[questions.askers + 1].nonzero()
    met = estimates_for(chain, numbers[questions.askers[rows]], candidates[columns])

    known = np.flatnonzero(classifier.word_of_term >= 0)
    counts, words = questions.counts[:, known], classifier.word_of_term[known]
    per_word = np.zeros((len(questions), len(candidates)), np.float32)
    for row in range(len(questions)):
        part, topics = slice(*counts.indptr[row : row + 2]), alone.topics.copy()
        topics[columns[rows == row]] = met.topics[rows == row]
        chances = sparse.csr_array(phi[words[counts.indices[part]]]) @ topics.T
        per_word[row] = (counts.data[part, None] * np.log(chances)).sum(0) / max(
            counts.data[part].sum(), 1
        )
    total, pair_weight = max(alone.author_weight.sum(), 1), np.zeros(per_word.shape, np.float32)
    pair_weight[rows, columns] = met.weight * max(seen.pairs.nnz, 1) / total
    return PairScores(per_word, pair_weight, alone.author_weight / total)


def _cat(pairs: PairScores, test: HeldOutQuestions, words: float, backoff: float) -> Array:
    authority = pairs.pair_weight + backoff * pairs.responder_share
    return np.asarray(np.log(authority + 1e-12) + words * pairs.per_word)


def _baseline(pairs: PairScores, test: HeldOutQuestions, words: float, share: float) -> Array:
    chances = softmax(words * pairs.per_word)
    # On InDegree's scale, whose squares sum to one.
    chances /= np.sqrt((chances**2).sum(axis=1, keepdims=True))
    return np.asarray(share * in_degree(test.evidence.answers(best=True)) + (1 - share) * chances)


def _tuned(
    score: Callable[..., Array],
    pairs: PairScores,
    test: HeldOutQuestions,
    options: tuple[float, ...],
) -> tuple[float, float]:
    counted = test.best >= 0

    def quality(choice: tuple[float, float]) -> float:
        scores = without_askers(score(pairs, test, *choice), test.evidence, test.questions)
        return float((1 / ranks_of(scores[counted], test.best[counted])).sum())

    return max(product(WORDS, options), key=quality)


def evaluate_interactions(
    test: HeldOutQuestions,
    pairs: dict[ModelKind, PairScores],
    validation: HeldOutQuestions,
    validation_pairs: dict[ModelKind, PairScores],
) -> tuple[Rankings, dict[str, float]]:
    """Both dicts are keyed by model. Also returns the settings that validation chose."""
    art, cat = (WORDS[0], LAMBDAS[0]), (WORDS[0], BACKOFFS[0])
    chosen: dict[ModelKind, tuple[float, float]] = {ART: art, CAT: cat}
    if validation_pairs:
        chosen[ART] = _tuned(_baseline, validation_pairs[ART], validation, LAMBDAS)
        chosen[CAT] = _tuned(_cat, validation_pairs[CAT], validation, BACKOFFS)
    methods = {
        CAT.abbreviation: lambda: _cat(pairs[CAT], test, *chosen[CAT]),
        BASELINE: lambda: _baseline(pairs[ART], test, *chosen[ART]),
        "InDegree": lambda: _baseline(pairs[ART], test, 1, 1.0),
        "ART": lambda: _baseline(pairs[ART], test, 1, 0.0),
    }
    rankings, responded = Rankings("interactions"), test.responded.toarray()
    for name, scores in methods.items():
        rankings.add(
            name, without_askers(scores(), test.evidence, test.questions), test.best, responded
        )
    names = ("baseline_words", "lambda", "cat_words", "cat_backoff")
    return rankings, dict(zip(names, (*chosen[ART], *chosen[CAT]), strict=True))
