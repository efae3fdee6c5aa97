"""The Poisson-lognormal model against dense algebra, numerical integration and glmmTMB."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from ptem_spark.models.votes import steps
from ptem_spark.models.votes.estimation import Start, estimate
from ptem_spark.models.votes.nested import Nested, Nesting
from ptem_spark.models.votes.sites import RULE, first_sites, match_sites
from ptem_spark.models.votes.survey import survey
from tests.planting import Scenario, engine_for, planted

USERS = np.repeat(np.arange(4), [1, 3, 6, 10])
TOPICS = np.where(np.arange(20) % 7 == 3, -1, np.arange(20) % 3)
NESTING, VARIANCES = Nesting.of(USERS, TOPICS), np.array([0.1, 0.25, 0.5])
GRID = np.linspace(-6, 6, 61)
WEIGHTS = special.softmax(stats.norm.logpdf(GRID))


def test_nested_sums_equal_dense_algebra():
    random = np.random.default_rng(0)
    residuals, noises, terms = (
        random.normal(size=20),
        random.random(20),
        random.normal(size=(2, 20)),
    )
    parts = [1.0 * (own[:, None] == own) for own in (NESTING.cell, USERS, np.arange(20))]
    inverse = np.linalg.inv(covariance := np.tensordot(VARIANCES, parts, 1) + np.diag(noises))
    nested, scores = Nested(NESTING, VARIANCES, residuals, noises), inverse @ residuals
    rows = np.vstack([terms, *nested.variance_rows()])
    exact = stats.multivariate_normal.logpdf(residuals, cov=covariance) + 10 * np.log(2 * np.pi)
    assert nested.log_likelihood() == pytest.approx(exact)
    by_variance = [(scores @ part @ scores - np.trace(inverse @ part)) / 2 for part in parts]
    np.testing.assert_allclose(nested.gradient(rows), [*terms @ scores, *by_variance])
    np.testing.assert_allclose(nested.information(rows)[:2], terms @ inverse @ rows.T)
    means, variances = nested.cavities()
    np.testing.assert_allclose(means, residuals - scores / np.diag(inverse))
    np.testing.assert_allclose(variances, 1 / np.diag(inverse) - noises)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    votes=st.sampled_from([0, 1, 4, 84, 30_000]),
    mean=st.floats(-4, 6),
    variance=st.sampled_from([1e-4, 0.1, 0.7, 1.5]),
)
def test_a_site_gives_the_exact_moments(votes, mean, variance):
    grid, value, noise = np.linspace(-14, 14, 280_001), np.empty(1), np.empty(1)
    match_sites(*(np.array([float(x)]) for x in (votes, mean, variance)), RULE, value, noise)
    density = special.softmax(votes * grid - np.exp(grid) - (grid - mean) ** 2 / (2 * variance))
    deviation = np.sqrt(density @ (grid - density @ grid) ** 2)
    share = variance / (variance + noise[0])
    assert mean + share * (value[0] - mean) == pytest.approx(density @ grid, abs=0.01 * deviation)
    assert np.sqrt(share * noise[0]) == pytest.approx(deviation, rel=0.01)


def exact_log_likelihood(votes, fixed, variances):
    by_cell, by_user, own = (GRID * np.sqrt(variance) for variance in variances)
    effects, total = by_user[:, None, None] + by_cell[:, None] + own, 0.0
    means = np.exp(fixed[:, None, None, None] + effects)
    chances = stats.poisson.pmf(votes[:, None, None, None], means) @ WEIGHTS
    for user in range(4):
        own = set(NESTING.cell[user == USERS])
        cells = [chances[NESTING.cell == cell].prod(axis=0) @ WEIGHTS for cell in own]
        total += np.log(np.prod(cells, axis=0) @ WEIGHTS)
    return total


def test_expectation_propagation_is_close_to_the_exact_likelihood():
    votes = np.random.default_rng(1).negative_binomial(1, 0.3, 20).astype(float)
    fixed, (values, noises) = np.linspace(0, 1, 20), first_sites(votes)
    for _ in range(10):
        means, variances = Nested(NESTING, VARIANCES, values - fixed, noises).cavities()
        excess = match_sites(votes, fixed + means, variances, RULE, values, noises)
    nested = Nested(NESTING, VARIANCES, values - fixed, noises)
    found = nested.log_likelihood() + excess - special.gammaln(votes + 1).sum()
    exact = exact_log_likelihood(votes, fixed, VARIANCES)
    assert found == pytest.approx(exact, abs=0.01)
    steps = 1e-5 * np.eye(4)
    slopes = [
        (exact_log_likelihood(votes, fixed + s[0], VARIANCES + s[1:]) - exact) / 1e-5 for s in steps
    ]
    gradient = nested.gradient(np.vstack([np.ones(20), *nested.variance_rows()]))
    np.testing.assert_allclose(gradient, slopes, atol=0.03)


GLMMTMB = """
d <- read.csv(commandArgs(TRUE)[1])
terms <- paste(setdiff(names(d), c("votes", "user", "cell", "answer", "level")), collapse = "+")
model <- paste("votes ~ 0 +", terms, "+ offset(level) + (1|cell) + (1|user) + (1|answer)")
fit <- glmmTMB::glmmTMB(as.formula(model), d, poisson)
variances <- sapply(glmmTMB::VarCorr(fit)$cond, as.numeric)
write.csv(rbind(summary(fit)$coefficients$cond[, 1:2], cbind(variances, NA)))
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("Rscript"), reason="it needs R: apt install r-cran-glmmtmb")
@pytest.mark.parametrize("is_planted", [True, False])
def test_glmmtmb_gives_the_same_estimates(real_answers, tmp_path, is_planted):
    corpus, answers = real_answers("beer-2020.7z")
    if is_planted:
        answers = planted(answers, Scenario(level=2, thread=0, expertise=0.3, log_points=0.1), 1)
    engine, corpus = engine_for(answers, corpus)
    engine.run(steps.begin_votes)
    design = survey(engine, corpus, answers.topic.max() + 1).design
    # glmmTMB has no priors, so the terms that have strong ones are left out.
    design = design.with_(terms=("activity", "experience", "order", "delay"), form="points_a_day")
    ours = estimate(engine, design, Start({}, np.zeros(design.topic_count)))
    shard = steps.Given(engine._shards[0], engine._states[0], **ours.shared)
    cells = shard.nesting.cell
    pd.DataFrame(dict(zip(design.names, shard.rows, strict=False))).assign(
        votes=shard.history["votes"],
        user=shard.history.user,
        cell=cells,
        answer=range(len(cells)),
        level=ours.levels[shard.nesting.topic[cells]],
    ).to_csv(tmp_path / "answers.csv", index=False)
    (tmp_path / "fit.R").write_text(GLMMTMB)
    with subprocess.Popen(
        ["Rscript", tmp_path / "fit.R", tmp_path / "answers.csv"], stdout=subprocess.PIPE
    ) as r:
        theirs, their_errors = pd.read_csv(r.stdout, index_col=0).to_numpy().T
    errors = np.sqrt(np.diag(ours.covariance))
    gaps, ratios = (ours.theta - theirs) / errors, (errors / their_errors)[:-3]
    print(f"Gaps of up to {abs(gaps[:-3]).max():.2f} standard errors; variances {gaps[-3:]}")
    print(f"Standard errors are {ratios.min():.2f} to {ratios.max():.2f} of glmmTMB's.")
    assert abs(gaps[:-3]).max() < 0.25
    # Its Laplace approximation is least exact for the variance of single answers.
    assert abs(gaps[-3:]).max() < 1
    np.testing.assert_allclose(ratios, 1, atol=0.1)
