"""The blend's weights, learned by replaying the site's own past.

For each of some windows, the features come from the posts before it, and a conditional logit learns
who answered its questions. The newest window first serves as a check against the answer count.
"""

import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ptem_spark.common.arrays import Array
from ptem_spark.results.manifest import RoutingCheck
from ptem_spark.routing.evidence import OTHER_RESPONSE, Evidence
from ptem_spark.routing.features import (
    PRIOR_WEIGHTS,
    Features,
    Topics,
    blend,
    ranks_of,
    without_askers,
)
from ptem_spark.routing.history import History, Questions
from ptem_spark.routing.topic_classifier import softmax

WINDOWS, QUESTIONS_PER_WINDOW, WINDOWS_AT_ONCE = 5, 300, 2
LIKELY, SAMPLED = 40, 24
"""A question is compared on its likeliest candidates, and a sample that stands for the rest."""
PRIOR_SD = 0.15
NEWTON_STEPS = 20
COUNT_ALONE = {"answers": 1.0}

Weights = dict[str, float]


@dataclass(frozen=True)
class Window:
    evidence: Evidence
    questions: Questions
    relevance: sparse.csr_array
    """By question and candidate: 1 for the best responder and less for the others."""
    draws: Array
    """For each question, a uniform number that chooses its sample of candidates."""

    def batches(self) -> Iterator[tuple[Questions, Array, Array]]:
        for start in range(0, len(self.questions), self.evidence.batch_size):
            rows = slice(start, start + self.evidence.batch_size)
            yield self.questions.take(rows), self.relevance[rows].toarray(), self.draws[rows]


@dataclass(frozen=True)
class Examples:
    features: Array
    """By question, compared candidate and feature."""
    offsets: Array
    relevance: Array


def window_starts(history: History) -> Array:
    """Each window has a tenth of the questions."""
    times = history.posts.time[history.posts.is_question]
    shares = 1 - np.arange(WINDOWS, 0, -1) / 10
    return np.unique(np.quantile(times, shares, method="lower")) if len(times) else times


def _window(
    history: History, min_answers: int, start: int, end: float, random: np.random.Generator
) -> Window:
    posts, evidence = history.posts, Evidence(history, min_answers, start)
    asked = posts.time[posts.starts]
    is_within = posts.is_question[posts.starts] & (asked >= start) & (asked < end)
    places = evidence.places[posts.user]
    rows = np.flatnonzero(posts.is_response & (places >= 0) & is_within[posts.thread])
    relevance = sparse.csr_array(
        (
            np.where(posts.best_responses()[rows], 1, OTHER_RESPONSE),
            (posts.thread[rows], places[rows]),
        ),
        (len(posts), len(evidence.candidates)),
    )
    threads = np.sort(random.permutation(np.unique(posts.thread[rows]))[:QUESTIONS_PER_WINDOW])
    questions = Questions(history.counts[posts.starts[threads]], posts.asker[threads])
    is_sampled = len(evidence.candidates) > LIKELY + SAMPLED
    return Window(
        evidence, questions, relevance[threads], random.random((len(threads), int(is_sampled)))
    )


def _compared(scores: Array, relevance: Array, draws: Array) -> tuple[Array, Array]:
    """Some candidates for each question, and the log of how many each stands for."""
    order = np.argsort(-(scores + 1e3 * relevance), axis=1, kind="stable")
    rest = order.shape[1] - LIKELY
    if rest <= SAMPLED:
        return order, np.zeros(order.shape)
    drawn = LIKELY + ((np.arange(SAMPLED) + draws) * rest / SAMPLED).astype(int)
    chosen = np.hstack([order[:, :LIKELY], np.take_along_axis(order, drawn, axis=1)])
    return chosen, np.zeros(chosen.shape) + math.log(rest / SAMPLED) * (
        np.arange(LIKELY + SAMPLED) >= LIKELY
    )


def _examples(
    features: dict[str, Array], scores: Array, relevance: Array, draws: Array
) -> Examples:
    chosen, offsets = _compared(scores, relevance, draws)

    def pick(values: Array) -> Array:
        return np.take_along_axis(np.broadcast_to(values, scores.shape), chosen, axis=1)

    offsets[np.isinf(pick(scores))] = -np.inf
    stacked = np.stack([pick(features[name]) for name in PRIOR_WEIGHTS], axis=-1)
    return Examples(stacked.astype(np.float64), offsets, pick(relevance))


def fit_weights(examples: list[Examples], left_out: tuple[str, ...] = ()) -> Weights:
    used = [place for place, name in enumerate(PRIOR_WEIGHTS) if name not in left_out]
    prior = np.array(list(PRIOR_WEIGHTS.values()))[used]
    parts = [(part.features[..., used], part.offsets, part.relevance) for part in examples]
    weights = prior.copy()
    for _ in range(NEWTON_STEPS):
        gradient, information = (prior - weights) / PRIOR_SD**2, np.eye(len(used)) / PRIOR_SD**2
        for features, offsets, relevance in parts:
            chances = softmax(np.einsum("qcf,f->qc", features, weights) + offsets)
            centred = features - np.einsum("qc,qcf->qf", chances, features)[:, None]
            gradient += np.einsum("qc,qcf->f", relevance, centred)
            spread = centred * np.sqrt(chances * relevance.sum(axis=1, keepdims=True))[..., None]
            by_feature = np.ascontiguousarray(spread.reshape(-1, len(used)).T)
            information += np.einsum("fn,gn->fg", by_feature, by_feature)
        step = np.linalg.solve(information, gradient)
        weights += step / max(1, 2 * np.abs(step).max())
        if np.abs(step).max() < 5e-3:
            break
    return dict(
        zip(np.array(list(PRIOR_WEIGHTS))[used].tolist(), weights.round(4).tolist(), strict=True)
    )


def _check(blended: Array, counted: Array) -> RoutingCheck:
    """From the best responders' reciprocal ranks under the blend and under the answer count."""
    if len(blended) < 2:
        return RoutingCheck(questions=len(blended), mrr=None, answer_count_mrr=None, loses=False)
    gain = blended - counted
    return RoutingCheck(
        questions=len(blended),
        mrr=float(blended.mean()),
        answer_count_mrr=float(counted.mean()),
        loses=bool(gain.mean() + 1.96 * gain.std(ddof=1) / math.sqrt(len(gain)) < 0),
    )


@dataclass(frozen=True)
class Replay:
    examples: list[Examples]
    check: RoutingCheck

    def weights(self, left_out: tuple[str, ...] = ()) -> Weights:
        return COUNT_ALONE if self.check.loses else fit_weights(self.examples, left_out)


def _replayed(
    window: Window, topics: Topics, checked: Weights | None = None
) -> tuple[list[Examples], Array]:
    """Also the best responders' ranks, under the `checked` weights and under the answer count."""
    # A copy, so that the evidence's tables go when the window is done.
    seen = replace(window.evidence)
    features, examples, ranks = Features(seen, topics), [], [np.zeros((2, 0))]
    for questions, relevance, draws in window.batches():
        values = features.of(questions)
        blends = (PRIOR_WEIGHTS, checked, COUNT_ALONE) if checked else (PRIOR_WEIGHTS,)
        prior, *compared = (without_askers(blend(values, own), seen, questions) for own in blends)
        examples.append(_examples(values, prior, np.minimum(relevance, 1), draws))
        if checked:
            has_best, best = relevance.max(axis=1) >= 1, relevance.argmax(axis=1)
            ranks.append(np.array([ranks_of(scores, best)[has_best] for scores in compared]))
    return examples, np.hstack(ranks)


def learn(history: History, topics: Topics, min_answers: int, seed: int) -> Replay:
    starts, random = window_starts(history), np.random.default_rng(seed)
    ends = [*starts[1:], math.inf]
    windows = [
        _window(history, min_answers, int(s), e, random) for s, e in zip(starts, ends, strict=False)
    ]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, WINDOWS_AT_ONCE)) as threads:
        earlier = threads.map(lambda window: _replayed(window, topics)[0], windows[:-1])
        examples = [part for parts in earlier for part in parts]
    ranks = np.zeros((2, 0))
    if windows:
        newest, ranks = _replayed(windows[-1], topics, fit_weights(examples))
        examples += newest
    return Replay(examples, _check(*(1 / ranks)))
