"""The priors, the start, the search for K, splits, seeds and the test of convergence."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from sklearn.metrics import adjusted_mutual_info_score

from ptem_spark.errors import InputError
from ptem_spark.models import priors
from ptem_spark.models.convergence import MAX_MOVED, moved_share, renew_topics
from ptem_spark.models.documents import TopicState
from ptem_spark.models.lineage import PreviousRun
from ptem_spark.settings import Settings
from tests.support import fit_shards, make_corpus

SHARED_WORDS, OWN_WORDS = 60, 12


def site(folder, sizes, seed=0, own_share=0.3):
    """Most of an answer's words are the site's everyday ones. Gives the corpus and the true themes."""
    random = np.random.default_rng(seed)
    themes = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    everyday = 1 / np.arange(1, SHARED_WORDS + 1)
    shape = len(themes), 40
    words = np.where(
        random.random(shape) < own_share,
        SHARED_WORDS + OWN_WORDS * themes[:, None] + random.integers(OWN_WORDS, size=shape),
        random.choice(SHARED_WORDS, shape, p=everyday / everyday.sum()),
    )
    users = np.sort(random.integers(len(themes) // 6, size=len(themes)))
    votes = random.negative_binomial(2, 0.5, len(themes))
    return make_corpus(folder, users, words.tolist(), votes, random.random(len(themes))), themes


def topics_in(tables):
    return tables["answers"].sort_by("answer_id")["topic"].to_numpy()


def test_the_likelihood_of_the_priors_is_the_dirichlet_multinomial():
    counts = np.random.default_rng(0).poisson(1.5, (7, 3))
    orders = sum(
        stats.multinomial.logpmf(c, c.sum(), [1 / 7] * 7) + c.sum() * np.log(7) for c in counts.T
    )
    prior = priors.centred(0.4, priors.word_shares(counts))
    exact = sum(stats.dirichlet_multinomial.logpmf(c, prior, c.sum()) for c in counts.T)
    assert priors.log_words(counts, prior) == pytest.approx(exact - orders)
    assert priors.log_interests(counts.T, 0.4) == pytest.approx(
        priors.log_words(counts, np.full(7, 0.4))
    )


@pytest.mark.parametrize("strength", [0.05, 0.5, 3.0])
def test_planted_priors_are_learned(strength):
    random, shares = np.random.default_rng(1), np.linspace(1, 3, 400) / 800
    counts = random.multinomial(5000, random.dirichlet(strength * 400 * shares, 60))
    assert priors.likeliest_gamma(counts.T, shares) == pytest.approx(strength, rel=0.1)
    interests = random.multinomial(30, random.dirichlet([strength] * 8, 2000))
    found = priors.likeliest_alpha(priors.log_interests(interests, priors.ALPHAS))
    assert found == pytest.approx(strength, rel=0.1)


@pytest.mark.parametrize("themes", [3, 7, 14])
def test_auto_finds_the_planted_number_of_topics(tmp_path, themes):
    corpus, truth = site(tmp_path, [70] * themes, seed=themes)
    tables = fit_shards(corpus, Settings(), tmp_path)
    assert len(tables["topics"]) == themes
    assert adjusted_mutual_info_score(truth, topics_in(tables)) > 0.98
    assert tables["selection"]["eaic"].null_count == 0


def test_a_site_with_one_subject_gets_one_topic(tmp_path):
    assert len(fit_shards(site(tmp_path, [400])[0], Settings(), tmp_path)["topics"]) == 1


def test_a_refit_gives_a_new_subject_a_topic_and_keeps_the_others_ids(tmp_path):
    # Five topics for four themes: one theme has two, and one of those can be spared.
    corpus, old_themes = site(tmp_path / "a", [100] * 4)
    before = fit_shards(corpus, Settings(topics=5), tmp_path / "a")
    corpus, themes = site(tmp_path / "b", [100] * 4 + [60], seed=1)
    previous = PreviousRun("ptem", before)
    after = topics_in(fit_shards(corpus, Settings(topics=5), tmp_path / "b", previous))
    assert adjusted_mutual_info_score(themes, after) > 0.98
    for theme in range(4):
        assert stats.mode(after[themes == theme]).mode in topics_in(before)[old_themes == theme]


def test_seeded_topics_get_their_names_and_their_themes(tmp_path):
    # Left alone, three topics would go to the three large themes.
    corpus, themes = site(tmp_path, [150, 150, 150, 25])
    small = SHARED_WORDS + 3 * OWN_WORDS
    seeds = f"Rare things: w{small}, w{small + 1}, w{small + 2}\n"
    tables = fit_shards(corpus, Settings(topics=3, seed_topics=seeds), tmp_path)
    named = tables["topics"]["label"].to_pylist().index("Rare things")
    assert ((topics_in(tables) == named) == (themes == 3)).mean() > 0.99


@pytest.mark.parametrize(
    "seeds, cause",
    [("a: w1\nb: w2\nc: w3\n", "more than --topics"), ("a: nowhere\n", "nothing in")],
)
def test_seeds_that_cannot_work_are_refused(tmp_path, seeds, cause):
    with pytest.raises((InputError, ValueError), match=cause):
        fit_shards(site(tmp_path, [30, 30])[0], Settings(topics=2, seed_topics=seeds), tmp_path)


def moved_between(first, second, random):
    state = TopicState({"best_topics": np.zeros(len(first), np.int16)})
    renew_topics(state, random.multinomial(100, first))
    return moved_share(renew_topics(state, random.multinomial(100, second)))


@pytest.mark.parametrize("documents", [2000, 200_000])
def test_drifting_topics_fail_the_test_and_unsure_ones_pass(documents):
    random = np.random.default_rng(documents)
    chances = random.dirichlet([0.5] * 4, documents)
    assert moved_between(chances, chances, random) < MAX_MOVED
    drifted = chances.copy()
    drifted[::25] = np.roll(chances[::25], 1, axis=1)
    assert moved_between(chances, drifted, random) > MAX_MOVED


def test_no_topic_is_left_nearly_empty(tmp_path):
    corpus, _ = site(tmp_path, [200, 200], own_share=0.15)
    before = fit_shards(corpus, Settings(topics=2), tmp_path / "two")
    # An earlier run whose third topic has no answers, and a word that no answer uses much.
    words = before["topic_words"].filter(before["topic_words"]["topic"].to_numpy() == 0)
    empty = words.set_column(0, "topic", pa.array(np.full(len(words), 2, np.int32)))
    before["topic_words"] = pa.concat_tables([before["topic_words"], empty])
    rows = before["topics"].to_pylist()
    before["topics"] = pa.Table.from_pylist([*rows, rows[0] | {"topic": 2, "tokens": 0}])
    corpus, _ = site(tmp_path / "later", [200, 170, 30], own_share=0.15)
    after = fit_shards(corpus, Settings(topics=3), tmp_path / "later", PreviousRun("ptem", before))
    assert min(after["topics"]["answers"].to_pylist()) >= 20
