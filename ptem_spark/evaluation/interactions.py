"""The paper's Figure 6: for a question, which pair of its asker and a candidate will be the best?

C-AT ranks by π × P(question | pair), and the baseline by λ·InDegree + (1-λ)·P(question | pair)
under ART. Each gets two settings, chosen on validation questions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse

from ptem_spark.arrays import Array
from ptem_spark.evaluation.exam import Exam
from ptem_spark.evaluation.metrics import Tally
from ptem_spark.ids import places_of
from ptem_spark.models.authors.chain import Chain
from ptem_spark.models.authors.heldout import estimates_for
from ptem_spark.models.authors.results import in_degree
from ptem_spark.models.authors.shard import NO_ASKER, read_people
from ptem_spark.routing.features import ranks_of, without_askers
from ptem_spark.routing.topic_lens import TopicLens, softmax

CAT, BASELINE = "C-AT", "InDegree + ART"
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


def score_pairs(chain: Chain, exam: Exam, lens: TopicLens) -> PairScores:
    seen, questions, phi = exam.evidence, exam.questions, chain.word_probabilities()
    people = read_people(chain.problem.corpus.folder)["user_id"].chunk(0)
    numbers = places_of(seen.history.posts.user_ids, people)
    candidates = numbers[seen.candidates]
    alone = estimates_for(chain, np.full(len(candidates), NO_ASKER), candidates)
    rows, columns = seen.pairs[questions.askers + 1].nonzero()
    met = estimates_for(chain, numbers[questions.askers[rows]], candidates[columns])

    known = np.flatnonzero(lens.word_of_term >= 0)
    counts, words = questions.counts[:, known], lens.word_of_term[known]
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


def _cat(pairs: PairScores, exam: Exam, words: float, backoff: float) -> Array:
    authority = pairs.pair_weight + backoff * pairs.responder_share
    return np.asarray(np.log(authority + 1e-12) + words * pairs.per_word)


def _baseline(pairs: PairScores, exam: Exam, words: float, share: float) -> Array:
    chances = softmax(words * pairs.per_word)
    # On InDegree's scale, whose squares sum to one.
    chances /= np.sqrt((chances**2).sum(axis=1, keepdims=True))
    return np.asarray(
        share * in_degree(exam.evidence.total(exam.evidence.is_best)) + (1 - share) * chances
    )


def _tuned(
    score: Callable[..., Array], pairs: PairScores, exam: Exam, options: tuple[float, ...]
) -> tuple[float, float]:
    counted = exam.best >= 0

    def quality(choice: tuple[float, float]) -> float:
        scores = without_askers(score(pairs, exam, *choice), exam.evidence, exam.questions)
        return float((1 / ranks_of(scores[counted], exam.best[counted])).sum())

    return max(product(WORDS, options), key=quality)


def examine_interactions(
    exam: Exam,
    pairs: dict[str, PairScores],
    validation: Exam,
    validation_pairs: dict[str, PairScores],
) -> tuple[Tally, dict[str, float]]:
    """Both dicts are keyed by model. Also returns the settings that validation chose."""
    art, cat = (WORDS[0], LAMBDAS[0]), (WORDS[0], BACKOFFS[0])
    chosen: dict[str, tuple[float, float]] = {"art": art, "cat": cat}
    if validation_pairs:
        chosen["art"] = _tuned(_baseline, validation_pairs["art"], validation, LAMBDAS)
        chosen["cat"] = _tuned(_cat, validation_pairs["cat"], validation, BACKOFFS)
    methods = {
        CAT: lambda: _cat(pairs["cat"], exam, *chosen["cat"]),
        BASELINE: lambda: _baseline(pairs["art"], exam, *chosen["art"]),
        "InDegree": lambda: _baseline(pairs["art"], exam, 1, 1.0),
        "ART": lambda: _baseline(pairs["art"], exam, 1, 0.0),
    }
    tally, responded = Tally("interactions"), exam.responded.toarray()
    for name, scores in methods.items():
        tally.add(
            name, without_askers(scores(), exam.evidence, exam.questions), exam.best, responded
        )
    names = ("baseline_words", "lambda", "cat_words", "cat_backoff")
    return tally, dict(zip(names, (*chosen["art"], *chosen["cat"]), strict=True))
