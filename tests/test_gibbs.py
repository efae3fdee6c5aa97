"""The sampler against exact enumeration, numerical integration and the equations as written."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

from ptem_spark.kernels.lanes import padded
from ptem_spark.kernels.randomness import open_stream, standard_normal, uniform
from ptem_spark.models.base import Problem
from ptem_spark.models.ptem import cells
from ptem_spark.models.ptem.chain import Chain
from ptem_spark.models.ptem.word_term import TOKEN, Text, multiply_words
from ptem_spark.settings import Settings
from ptem_spark.simulation.settings import Simulation
from tests.support import make_corpus, simulated_corpus, stage_for

SIGNIFICANCE = 1e-4
GRID = np.linspace(-40, 40, 400_001)


def log_cell_density(votes, log_means, scale, dispersion, grid=GRID):
    total = stats.norm.logpdf(grid)
    for (count, log_mean), times in Counter(zip(votes, log_means, strict=True)).items():
        success = special.expit(np.log(dispersion) - log_mean - scale * grid)
        total = total + times * stats.nbinom.logpmf(count, dispersion, success)
    return total


def log_polya(counts, prior):
    return special.gammaln(counts + prior).sum() - special.gammaln((counts + prior).sum())


def exact_posterior(users, texts, votes, log_means, topic_count, alpha, gamma, scale, dispersion):
    words, users = 1 + max(map(max, filter(None, texts))), np.array(users)
    bags = np.array([np.bincount(text, minlength=words) for text in texts])
    grid, marginals, logs = GRID[::20], {}, []
    for topics in map(np.array, product(range(topic_count), repeat=len(users))):
        total = sum(log_polya(bags[topics == k].sum(axis=0), gamma) for k in range(topic_count))
        for user in set(users):
            total += log_polya(np.bincount(topics[users == user], minlength=topic_count), alpha)
            for topic in range(topic_count):
                cell = tuple(np.flatnonzero((users == user) & (topics == topic)))
                if cell not in marginals:
                    given_cell = (votes[list(cell)], log_means[list(cell)], scale, dispersion, grid)
                    marginals[cell] = special.logsumexp(log_cell_density(*given_cell))
                total += marginals[cell]
        logs.append(total)
    return special.softmax(logs)


def assert_matches(draws, probabilities):
    observed, expected = (
        np.bincount(draws, minlength=len(probabilities)),
        probabilities * len(draws),
    )
    common = expected >= 5
    assert common.sum() > 1
    observed = np.append(observed[common], observed[~common].sum() + 1)
    expected = np.append(expected[common], expected[~common].sum() + 1)
    assert stats.chisquare(observed, expected).pvalue > SIGNIFICANCE


def chain_at(corpus, topics, topic_count, alpha, gamma):
    chain = Chain(stage_for(Problem(corpus, Settings(alpha=alpha), topic_count)))
    (state := chain.engine._states[0]).topics = np.array(topics, np.int16)
    chain.recount()
    chain.word_prior = gamma
    return chain, state


def draw_states(corpus, topic_count, alpha, gamma, theta, draws, spacing, skipped=None):
    """The answers in `skipped` are visited by one sweep in three."""
    chain, state = chain_at(corpus, [0] * corpus.answers, topic_count, alpha, gamma)
    state.is_settled, found = skipped, []
    for sweep in range(draws * spacing):
        chain.sweep(theta, visiting="unsettled" if skipped is not None and sweep % 3 else "all")
        if sweep % spacing == spacing - 1:
            found.append(np.ravel_multi_index(state.topics, [topic_count] * corpus.answers))
    return found


@pytest.mark.parametrize(
    "topic_count, answers, gamma, skipped",
    [
        (2, 6, [0.5] * 3, None),
        (3, 5, [1.7, 0.05, 0.4], None),
        (18, 2, [1.7, 0.05, 0.4], None),
        (2, 4, [1.7, 0.05, 0.4], np.array([True, False, False, True])),
    ],
)
def test_one_shard_draws_the_exact_posterior(tmp_path, topic_count, answers, gamma, skipped):
    gamma, draws, spacing = np.array(gamma), *((12_000, 5) if skipped is None else (3000, 13))
    users = [0, 0, 0, 1, 1, 1][:answers]
    texts = [[0, 0, 1, 2, 0], [1, 2], [], [2, 2, 2, 0, 1, 1], [0], [1, 1]][:answers]
    votes, popularity = np.array([0, 7, 6, 1, 0, 12])[:answers], np.linspace(0, 2, answers)
    corpus = make_corpus(tmp_path, users, texts, votes, popularity)
    theta = np.array([0.3, 0.2, 1.1, np.log(2.5)])
    exact = exact_posterior(
        users, texts, votes, 0.3 + 0.2 * popularity, topic_count, 0.7, gamma, 1.1, 2.5
    )
    assert_matches(
        draw_states(corpus, topic_count, 0.7, gamma, theta, draws, spacing, skipped), exact
    )


def test_votes_can_overrule_words_by_more_than_a_float_holds(tmp_path):
    # The first answer's words favour the second's topic by e^100 or so. Their votes forbid it.
    texts, votes = [[0] * 80, [0] * 80, [1] * 80], [0, 30_000, 0]
    corpus = make_corpus(tmp_path, [0, 0, 0], texts, votes, [0, 0, 0])
    chain, state = chain_at(corpus, [1, 0, 1], 2, 1.0, np.full(2, 0.01))
    for _ in range(50):
        chain.sweep(np.array([5.0, 0, 2.0, np.log(1e4)]))
        assert state.topics.tolist() == [1, 0, 1]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@example(length=5000, topic_count=1, gamma=1e-6, largest=1, seed=0)
@given(
    length=st.sampled_from([0, 1, 3, 4, 5, 43, 5000]),
    topic_count=st.integers(1, 40),
    gamma=st.sampled_from([1e-6, 0.01, 5.0]),
    largest=st.sampled_from([1, 50, 10**9]),
    seed=st.integers(0, 1000),
)
def test_word_term_is_equation_3_6(length, topic_count, gamma, largest, seed):
    random, words, width = np.random.default_rng(seed), 30, padded(topic_count)
    text = np.sort(random.integers(words, size=length)).astype(np.int32)
    repeats = (np.arange(length) - np.searchsorted(text, text)).astype(np.int32)
    others = np.zeros((words, width), np.int32)
    others[:, :topic_count] = random.integers(largest, size=(words, topic_count))
    others[random.random(others.shape) < 0.3] = 0
    own, counts = int(random.integers(topic_count)), others.copy()
    counts[:, own] += np.bincount(text, minlength=words).astype(np.int32)
    gamma = np.maximum(gamma * random.exponential(size=words), 1e-6).astype(np.float32)
    masses = others.sum(axis=0) + gamma.sum(dtype=float)
    fractions, powers = np.empty(width, np.float32), np.empty(width, np.int32)
    given = Text(text, np.empty(length, TOKEN))

    multiply_words(given, own, counts, masses.astype(np.float32), gamma, fractions, powers)

    found = np.log(fractions.astype(float)) + (powers - powers[0]) * np.log(2)
    exact = np.log(others[text] + gamma[text, None] + repeats[:, None]).sum(axis=0)
    exact -= np.log(masses + np.arange(length)[:, None]).sum(axis=0)
    # Each factor is rounded to 24 bits, a few times.
    np.testing.assert_allclose(found - found[0], exact - exact[0], rtol=0, atol=4e-7 * (length + 1))


@pytest.mark.parametrize(
    "votes, scale, dispersion",
    [
        ([0], 0.5, 2.0),
        ([3, 0, 11], 1.5, 0.7),
        ([0] * 400, 3.0, 2.0),
        ([0, 1, 2, 5, 9] * 1000, 0.6, 1.5),
        ([30_000], 0.5, 1.5),
        ([30_000, 0, 2], 0.8, 1e4),
    ],
    ids=["one", "few", "all zero", "thousands", "huge score", "huge score, Poisson"],
)
def test_expertise_draws_match_numerical_integration(votes, scale, dispersion):
    log_means, cell = np.resize([0.4, 0.9], len(votes)), cells.empty_cells(len(votes), 1)
    rates = np.exp(log_means) / dispersion
    cells.group_by_topic(
        cell, 0, len(votes), np.zeros(len(votes), np.int16), np.array(votes, float), rates
    )
    stream = open_stream("expertise")
    draws = [cells.draw_expertise(cell, 0, scale, dispersion, stream) for _ in range(8000)]
    density = special.softmax(log_cell_density(votes, log_means, scale, dispersion))
    cumulative = integrate.cumulative_trapezoid(density, initial=0)
    assert stats.kstest(draws, lambda x: np.interp(x, GRID, cumulative)).pvalue > SIGNIFICANCE


def test_streams_are_uniform_and_normal():
    firsts = [uniform(open_stream("seed", shard)) for shard in range(5000)]
    stream = open_stream("seed")
    assert stats.kstest(firsts, "uniform").pvalue > SIGNIFICANCE
    assert (
        stats.kstest([standard_normal(stream) for _ in range(20_000)], "norm").pvalue > SIGNIFICANCE
    )


@pytest.mark.parametrize("copying_share", [0, 1])
def test_synced_counts_equal_a_recount(tmp_path, monkeypatch, copying_share):
    monkeypatch.setattr("ptem_spark.engines.counts.COPYING_SHARE", copying_share)
    corpus, _ = simulated_corpus(tmp_path, Simulation(words_per_answer=3, gamma=0.5), shards=5)
    chain = Chain(stage_for(Problem(corpus, Settings(), 7)))
    chain.initialize()

    def by_hand(shard, state):
        counts = np.zeros((corpus.words, 7), int)
        for words, topic in zip(shard.table["words"].to_pylist(), state.topics, strict=True):
            np.add.at(counts, (words, topic), 1)
        return {"counts": counts}

    for _ in range(10):
        before = chain.word_topic.copy()
        chain.sweep(np.array([-0.5, 0.2, 0.5, 0.7]))
        assert not np.array_equal(before, chain.word_topic)
        np.testing.assert_array_equal(chain.word_topic, chain.engine.run(by_hand)["counts"])
        np.testing.assert_array_equal(
            chain.word_counts.column_sums[:7], chain.word_topic.sum(axis=0)
        )
