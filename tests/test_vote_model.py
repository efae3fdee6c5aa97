"""The integrated vote likelihood and its derivatives against brute force, and Newton at the edges."""

import math

import numpy as np
import pytest
from scipy import special, stats

from ptem_spark.models.ptem import newton, vote_model
from ptem_spark.settings import Settings
from tests.support import coefficients_in, first_shard, fitter_for, make_corpus

GRID = np.linspace(-7, 7, 281)
LOG_WEIGHTS = np.log(special.softmax(stats.norm.logpdf(GRID)))
THETA = np.array([0.3, 0.2, 0.6, 0.5])


@pytest.fixture(scope="module")
def shard(tmp_path_factory):
    random, users = np.random.default_rng(3), np.repeat(np.arange(5), [1, 3, 6, 10, 20])
    votes, times = random.negative_binomial(1.5, 0.4, 40), random.permutation(40)
    folder = tmp_path_factory.mktemp("votes")
    return first_shard(make_corpus(folder, users, [[0]] * 40, votes, random.random(40), times))


TOPICS = np.where(np.arange(40) == 7, -1, np.arange(40) % 3).astype(np.int16)


def brute_force(shard, theta):
    """The log likelihood, and the posterior mean of each cell's expertise, on a dense grid."""
    logs, dispersion = np.zeros((shard.users, 3, len(GRID))) + LOG_WEIGHTS, np.exp(theta[3])
    for answer in np.flatnonzero(TOPICS >= 0):
        means = np.exp(theta[0] + theta[1] * shard.popularity[answer] + theta[2] * GRID)
        logs[shard.user_of_answer[answer], TOPICS[answer]] += stats.nbinom.logpmf(
            shard.votes[answer], dispersion, dispersion / (dispersion + means)
        )
    return special.logsumexp(logs, axis=2).sum(), special.softmax(logs, axis=2) @ GRID


def test_likelihood_moments_and_derivatives_match_brute_force(shard):
    vote_model.vote_terms(shard, TOPICS, 3, THETA, moments := np.zeros((shard.users, 3, 2)))
    terms = vote_model.vote_terms(shard, TOPICS, 3, THETA)
    exact, means = brute_force(shard, THETA)
    assert terms["log_likelihood"] == pytest.approx(exact, abs=2e-3)
    np.testing.assert_allclose(moments[..., 0] * THETA[2], means * THETA[2], atol=1e-3)

    for place, step in enumerate(1e-4 * np.eye(len(THETA))):
        up, down = (brute_force(shard, THETA + sign * step)[0] for sign in (1, -1))
        assert terms["gradient"][place] == pytest.approx((up - down) / 2e-4, abs=5e-3)
        assert terms["hessian"][place, place] == pytest.approx(
            (up - 2 * exact + down) / 1e-8, rel=0.01, abs=0.03
        )
        up, down = (
            vote_model.vote_terms(shard, TOPICS, 3, THETA + sign * step)["gradient"]
            for sign in (1, -1)
        )
        np.testing.assert_allclose(
            terms["hessian"][place], (up - down) / 2e-4, rtol=0.01, atol=0.03
        )


def test_newton_leaves_the_saddle_at_zero_expertise():
    def evaluate(theta):
        scale = theta[2]
        gradient, hessian = -theta, -np.eye(4)
        gradient[2], hessian[2, 2] = 100 * (scale - scale**3), 100 * (1 - 3 * scale**2)
        value = 100 * (scale**2 / 2 - scale**4 / 4) - (theta[[0, 1, 3]] ** 2).sum() / 2
        return {"log_likelihood": value, "gradient": gradient, "hessian": hessian}

    assert newton.maximize(evaluate, np.zeros(4)).theta[2] == pytest.approx(1, abs=1e-3)


def fit_votes(folder, votes, popularity):
    users, texts = np.repeat(np.arange(60), 10), [[n % 2] * 5 for n in range(600)]
    corpus = make_corpus(folder, users, texts, votes, popularity, times=np.tile(np.arange(10), 60))
    with fitter_for(corpus, Settings(topics=2)) as fitter:
        _, result = fitter.fit()
    assert result.summary.converged
    for row in (rows := coefficients_in(result)).values():
        assert all(map(math.isfinite, (row.estimate, row.std_error, row.ci_low, row.ci_high))), row
        assert row.ci_low <= row.estimate <= row.ci_high, row
    assert "nan" not in repr((result.diagnostics, result.entries)).replace("variance", "")
    return rows, result.entries["verdict"]


@pytest.mark.parametrize(
    "slope, effect, words",
    [
        (0.6, "positive", "Votes follow popularity. "),
        (-0.6, "negative", "Popular users get fewer votes"),
        (0.0, "none", "There is no clear sign"),
    ],
)
def test_the_verdict_has_the_sign_and_the_size_of_a_planted_effect(tmp_path, slope, effect, words):
    random = np.random.default_rng(0)
    popularity = np.repeat(np.linspace(0, 2, 60), 10) + random.random(600)
    means = np.exp(1 + slope * (popularity - 1.5))
    _, verdict = fit_votes(tmp_path, random.negative_binomial(4, 4 / (4 + means)), popularity)
    assert (verdict.effect, verdict.text.startswith(words)) == (effect, True)
    median, high = np.quantile(popularity.reshape(60, 10).mean(axis=1), [0.5, 0.9])
    assert verdict.percent_more_votes == pytest.approx(
        100 * np.expm1(slope * (high - median)), abs=12
    )
    assert f"% {'more' if verdict.percent_more_votes > 0 else 'fewer'} votes" in verdict.text


def test_votes_with_no_overdispersion_and_no_expertise_give_a_sound_result(tmp_path):
    random = np.random.default_rng(0)
    rows, _ = fit_votes(tmp_path, random.binomial(4, 0.5, 600), random.random(600))
    for model in ("paper", "adjusted"):
        assert rows[model, "expertise"].estimate < 0.01
    assert rows["adjusted", "noise"].estimate == 0
    assert rows["paper", "dispersion"].estimate > 1000
    assert 5 < rows["paper", "dispersion"].ci_low < 1000
    assert rows["paper", "intercept"].ci_low < math.log(2) < rows["paper", "intercept"].ci_high


def test_popularity_that_never_varies_is_reported_as_unknown(tmp_path):
    _, found = fit_votes(
        tmp_path, np.random.default_rng(0).negative_binomial(2, 0.5, 600), np.zeros(600)
    )
    assert found.effect == "unknown"


def test_one_enormous_score_and_popularity_do_not_break_the_fit(tmp_path):
    random = np.random.default_rng(0)
    votes, popularity = random.negative_binomial(2, 0.5, 600), random.random(600)
    votes[0], popularity[1:10] = 30_000, 900.0
    rows, _ = fit_votes(tmp_path, votes, popularity)
    assert abs(rows["paper", "popularity"].estimate) < 0.05


@pytest.mark.parametrize("topics", [1, 2])
@pytest.mark.parametrize("seed", range(4))
def test_skill_and_expertise_that_cannot_be_told_apart_still_converge(tmp_path, seed, topics):
    random, users = np.random.default_rng(seed), np.repeat(np.arange(60), 10)
    means = np.exp(0.3 * random.standard_normal(60))[users]
    votes, one_topic_each = random.negative_binomial(2, 2 / (2 + means)), users % 2
    corpus = make_corpus(
        tmp_path, users, [[k] * 20 for k in one_topic_each], votes, random.random(600)
    )
    with fitter_for(corpus, Settings(topics=topics)) as fitter:
        _, result = fitter.fit()
    assert result.summary.converged
    rows = coefficients_in(result)
    assert rows["adjusted", "skill"].ci_high > 0.2
    assert (("adjusted", "expertise") in rows) == (topics > 1)
