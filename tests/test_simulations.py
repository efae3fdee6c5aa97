"""Recovery and calibration on simulated forums. The quick sizes allow for their larger chance error."""

import numpy as np
import pytest

from ptem_spark.errors import InputError
from ptem_spark.fit.search import try_counts
from ptem_spark.simulation.draw import draw_block, draw_topics
from ptem_spark.simulation.settings import Simulation
from tests.studies import EFFECT_FORUM, NULL_FORUMS, TRUE_THETA, claims, column, covered, study
from tests.support import sizes

SHARDS = 4
"""As onstartups has. Calibration must hold with the stale counts of AD-LDA."""


@pytest.mark.parametrize("sets", sizes(5, 20))
def test_true_topics_come_back(sets):
    indexes = np.array([result["rand_index"] for result in study(sets, {"topics": 10})])
    print(f"Adjusted Rand index above 0.97 in {(indexes > 0.97).sum()}; lowest {indexes.min():.3f}")
    assert (indexes <= 0.97).sum() <= 1


@pytest.mark.parametrize("topics", [5, 10])
@pytest.mark.parametrize("size", sizes((2, 0), (20, 2)))
def test_auto_picks_the_true_number_of_topics(size, topics):
    sets, allowed = size
    chosen = [result["topics"] for result in study(sets, {"topics": topics}, topics="auto")]
    print(f"True {topics}, chosen {chosen}")
    assert sets - chosen.count(topics) <= allowed


@pytest.mark.parametrize("size", sizes((16, 0.75, 0.6), (200, 0.89, 0.25)))
def test_intervals_cover_the_truth(size):
    sets, coverage, error_tolerance = size
    results = study(sets, {"topics": 5}, shards=SHARDS)
    assert all(result["converged"] for result in results)
    for term, truth in TRUE_THETA.items():
        share = covered(results, "paper", term, truth).mean()
        ratio = column(results, "paper", term, "std_error").mean() / column(
            results, "paper", term
        ).std(ddof=1)
        print(f"{term}: covered in {share:.1%}, mean standard error {ratio:.2f} of the spread")
        assert share >= coverage, term
        assert term == "dispersion" or abs(ratio - 1) <= error_tolerance, term


@pytest.mark.parametrize("forum", NULL_FORUMS)
@pytest.mark.parametrize("size", sizes((6, 0.34), (200, 0.09)))
def test_verdict_seldom_claims_an_effect_that_is_not_there(size, forum):
    sets, allowed = size
    results = study(sets, NULL_FORUMS[forum], shards=SHARDS)
    by_paper = ~covered(results, "paper", "popularity", 0)
    print(f"{forum}: claimed in {claims(results).mean():.1%}; the paper's in {by_paper.mean():.1%}")
    assert claims(results).mean() <= allowed


def test_the_papers_model_mistakes_skill_for_popularity():
    results = study(4, NULL_FORUMS["shared skill"] | {"answers_per_user": 30})
    assert (column(results, "paper", "popularity", "ci_low") > 0).all()


@pytest.mark.integration
def test_the_papers_own_effect_is_recovered_in_its_own_form():
    results = study(sets := 2, EFFECT_FORUM | {"users": 1500}, shards=SHARDS)
    assert {result["verdict"].form for result in results} == {"points_a_day"}
    estimates, errors = (
        column(results, "adjusted", "popularity", f) for f in ("estimate", "std_error")
    )
    effect, allowed = EFFECT_FORUM["popularity"], 3 * errors.mean() / np.sqrt(sets)
    assert abs(estimates.mean() - effect) < allowed < effect


@pytest.mark.integration
def test_on_a_vast_site_the_same_lead_does_not_unseat_the_log_form(monkeypatch):
    def form():
        (result,) = study(1, EFFECT_FORUM | {"users": 1500}, shards=SHARDS)
        return result["verdict"].form

    assert form() == "points_a_day"
    monkeypatch.setattr("ptem_spark.models.votes.headline.ANSWERS_FOR_LEAD", 1)
    assert form() == "log_points"


@pytest.mark.parametrize("best", [1, 2, 7, 10, 37, 300, 512])
def test_search_widens_past_either_edge(best):
    tried = {}

    def eaic(topics):
        assert topics not in tried
        return tried.setdefault(topics, abs(np.log(topics / best)))

    try_counts(lambda counts: list(map(eaic, counts)), [], documents=1000)
    assert min(tried, key=tried.get) == pytest.approx(best, rel=0.08)
    assert len(tried) < 16


def test_simulated_votes_have_the_models_mean_and_variance():
    simulation = Simulation(users=4000, popularity=0, expertise=0, intercept=1, words_per_answer=1)
    block = draw_block(simulation, draw_topics(simulation), 0)
    votes = block.posts["score"].to_numpy()[: len(block.answers)]
    assert len(votes) == pytest.approx(40_000, rel=0.02)
    assert votes.mean() == pytest.approx(np.e, rel=0.02)
    assert votes.var() == pytest.approx(np.e + np.e**2 / 2, rel=0.05)


def test_diverging_votes_are_refused():
    simulation = Simulation(answers_per_user=200)
    with pytest.raises(InputError, match="diverge"):
        draw_block(simulation, draw_topics(simulation), 0)
