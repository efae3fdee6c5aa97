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
from ptem_spark.results.manifest import Calibration, RoutingCheck
from ptem_spark.routing.chances import calibrate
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
from ptem_spark.settings import Settings

WINDOWS, QUESTIONS_PER_WINDOW, WINDOWS_AT_ONCE = 5, 300, 2
LIKELY, SAMPLED = 40, 24
"""A question is compared on its likeliest candidates, and a sample that stands for the rest."""
CALIBRATED = 10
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
    reached: int
    asked: int
    """Its questions that a candidate answered, and all of them."""

    def batches(self) -> Iterator[tuple[Questions, Array, Array]]:
        for rows, questions in self.evidence.batches(self.questions):
            yield questions, self.relevance[rows].toarray(), self.draws[rows]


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
    history: History, settings: Settings, start: int, end: float, random: np.random.Generator
) -> Window:
    posts, evidence = history.posts, replace(Evidence.for_routing(history, settings), now=start)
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
    threads = np.sort(
        random.permutation(reached := np.unique(posts.thread[rows]))[:QUESTIONS_PER_WINDOW]
    )
    questions = Questions(history.counts[posts.starts[threads]], posts.asker[threads])
    is_sampled = len(evidence.candidates) > LIKELY + SAMPLED
    draws = random.random((len(threads), int(is_sampled)))
    return Window(
        evidence, questions, relevance[threads], draws, len(reached), int(is_within.sum())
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
    margin = 1.96 * gain.std(ddof=1) / math.sqrt(len(gain))
    return RoutingCheck(
        questions=len(blended),
        mrr=float(blended.mean()),
        answer_count_mrr=float(counted.mean()),
        loses=bool(gain.mean() < -margin),
        wins=bool(gain.mean() > margin),
    )


@dataclass(frozen=True)
class Replay:
    examples: list[Examples]
    check: RoutingCheck
    reached: int = 0
    asked: int = 0

    def weights(self, left_out: tuple[str, ...] = ()) -> Weights:
        return COUNT_ALONE if self.check.loses else fit_weights(self.examples, left_out)

    def calibration(self, weights: Weights) -> Calibration:
        """On the first suggestions, which are those that anyone acts on."""
        in_order = np.array([weights.get(name, 0.0) for name in PRIOR_WEIGHTS])
        shares, answered = [np.zeros(0)], [np.zeros(0)]
        for part in self.examples:
            scores = np.einsum("qcf,f->qc", part.features, in_order) + part.offsets
            own = np.where(part.offsets == 0, softmax(scores), 0)
            first = np.argsort(-own, axis=1, kind="stable")[:, :CALIBRATED]
            shares.append(np.take_along_axis(own, first, axis=1).ravel())
            answered.append(np.take_along_axis(part.relevance, first, axis=1).ravel())
        share, did = np.concatenate(shares), np.concatenate(answered) > 0
        return calibrate(share[share > 0], did[share > 0], self.reached, self.asked)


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


def learn(history: History, topics: Topics, settings: Settings) -> Replay:
    starts, random = window_starts(history), np.random.default_rng(settings.seed)
    ends = [*starts[1:], math.inf]
    windows = [
        _window(history, settings, int(s), e, random) for s, e in zip(starts, ends, strict=False)
    ]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, WINDOWS_AT_ONCE)) as threads:
        earlier = threads.map(lambda window: _replayed(window, topics)[0], windows[:-1])
        examples = [part for parts in earlier for part in parts]
    ranks = np.zeros((2, 0))
    if windows:
        newest, ranks = _replayed(windows[-1], topics, fit_weights(examples))
        examples += newest
    reached, asked = sum(own.reached for own in windows), sum(own.asked for own in windows)
    return Replay(examples, _check(*(1 / ranks)), reached, asked)
