"""How good a fitted chain is: eAIC, held-out likelihood, coherence and the fit of the votes."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.corpus.shard_files import OWN
from ptem_spark.models.base import Assessment, Stage
from ptem_spark.models.coherence import coherence_of
from ptem_spark.models.completion import completion
from ptem_spark.models.ptem.chain import Chain
from ptem_spark.models.ptem.em import Iteration
from ptem_spark.models.ptem.quadrature import EXPERTISE, LOG_DISPERSION
from ptem_spark.models.ptem.shard import Shard, State
from ptem_spark.models.ptem.steps import counts_by_user
from ptem_spark.models.ptem.vote_model import bounded, count_terms, paper_log_means

VOTE_BINS = 50
THETA_SIZE = 4


@dataclass(frozen=True, kw_only=True)
class PtemAssessment(Assessment):
    """Its loss and its criterion are the eAIC of equation 5.1."""

    answers_by_topic: Array
    tokens_by_topic: Array
    vote_bins: Array
    """For each unit of expected votes: the sums of 1, that mean, its square, votes and votes²."""


def expected_votes(shard: Shard, state: State, theta: Array, topic_count: int) -> Array:
    """Equation 6.1, for the answers that have a topic."""
    cells = np.searchsorted(state.cell_places, shard.cell_places(state.best_topics, topic_count))
    log_means = paper_log_means(shard, theta)[state.best_topics >= 0]
    return np.exp(bounded(log_means + theta[EXPERTISE] * state.expertise[cells]))


def plug_in_terms(
    shard: Shard, state: State, *, log_word_probabilities: Array, theta: Array
) -> Arrays:
    """The sums behind equation 5.1 and Figure 5, at the estimated topics and expertise."""
    topics, topic_count = state.best_topics, log_word_probabilities.shape[1]
    fitted, dispersion = topics >= 0, np.exp(theta[LOG_DISPERSION])
    votes, means = shard.votes[fitted], expected_votes(shard, state, theta, topic_count)
    odds = means / dispersion
    log_votes = (votes * np.log(odds) - (votes + dispersion) * np.log1p(odds)).sum()
    bins = np.minimum(means, VOTE_BINS).astype(np.int64)
    summed = (np.ones(len(bins)), means, means**2, votes, votes**2)
    lengths = shard.lengths
    # A question's words are no fresh evidence for each of its answers.
    of_token = np.repeat(topics, lengths)
    counted = (of_token >= 0) & (shard.parts == OWN)
    return {
        "log_words": np.array(
            log_word_probabilities[shard.words[counted], of_token[counted]].sum()
        ),
        "tokens": np.bincount(topics[fitted], lengths[fitted], topic_count).astype(np.int64),
        "answers": np.bincount(topics[fitted], minlength=topic_count),
        "log_votes": np.array(log_votes + count_terms(shard, topics, dispersion)[0]),
        "vote_bins": np.column_stack([np.bincount(bins, term, VOTE_BINS + 1) for term in summed]),
    }


def heldout_terms(
    shard: Shard, state: State, *, log_word_probabilities: Array, alpha: float
) -> Arrays:
    """Σ log p(own words | user) over the held-out answers, with the topic summed out."""
    held_out = np.flatnonzero(state.topics < 0)
    tokens = shard.matrix(len(log_word_probabilities), shard.parts == OWN)[held_out]
    counts = counts_by_user(shard, state.best_topics, log_word_probabilities.shape[1])
    interest = counts[shard.user_of_answer[held_out]] + alpha
    interest /= interest.sum(axis=1, keepdims=True)
    by_topic = tokens @ log_word_probabilities + np.log(interest)
    total = special.logsumexp(by_topic, axis=1).sum() if len(held_out) else 0.0
    return {"log_likelihood": np.array(total), "tokens": np.array(tokens.sum())}


STEPS = (plug_in_terms, heldout_terms)


def assess(stage: Stage, fitted: Iteration) -> PtemAssessment:
    engine, problem = stage.engine, stage.problem
    corpus, topics = problem.corpus, problem.topic_count
    log_phi = np.log(fitted.word_probabilities)
    sums = engine.run(plug_in_terms, log_word_probabilities=log_phi, theta=fitted.theta)
    log_likelihood = sums["log_votes"] + sums["log_words"]
    estimated = (
        corpus.users * topics
        + sums["answers"].sum()
        + corpus.users * (topics - 1)
        + (corpus.words - 1) * topics
        + THETA_SIZE
    )
    heldout = np.nan
    if problem.share < 1:
        terms = engine.run(heldout_terms, log_word_probabilities=log_phi, alpha=fitted.alpha)
        heldout = float(terms["log_likelihood"] / terms["tokens"]) if terms["tokens"] else np.nan
    eaic = float(2 * (estimated - log_likelihood))
    return PtemAssessment(
        loss=eaic,
        criterion=eaic,
        heldout_log_likelihood=heldout,
        completion=completion(Chain(stage, fitted)) if problem.is_trial else np.nan,
        answers_by_topic=sums["answers"],
        tokens_by_topic=sums["tokens"],
        coherence=coherence_of(engine, corpus, fitted.word_probabilities),
        vote_bins=sums["vote_bins"],
    )
