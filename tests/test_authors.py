"""AT, ART and C-AT against exact enumeration, planted structure and the paper's equations."""

import shutil
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse, stats
from scipy.special import gammaln

from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.discussions import Discussions
from ptem_spark.corpus.shard_files import shard_file
from ptem_spark.corpus.thread_files import people_file
from ptem_spark.corpus.vocabulary import Vocabulary
from ptem_spark.files.ipc import write_table
from ptem_spark.files.location import Location
from ptem_spark.models.authors.chain import Chain
from ptem_spark.models.authors.heldout import HeldOut
from ptem_spark.models.base import Problem
from ptem_spark.settings import Settings
from tests.community import authority_on, community, topics_of_themes
from tests.support import THREAD_FIT, manifest_of, sizes, stage_for, tables_of

MODELS = ("at", "art", "cat")
PEOPLE = ["a", "b", "c", "d"]
# Asker, responders, best responder and words. The pair (a, b) is in both threads.
TINY = [("a", ["b", "c", "d"], "c", [0, 1]), ("a", ["b"], None, [1])]
# These share no source, so their tokens are drawn side by side.
APART = [("a", ["b"], "b", [0, 1]), ("c", ["d"], None, [1, 1])]
ALPHA, GAMMA, ETA = 0.4, np.array([0.15, 0.6]), 0.2


def threads_table(threads):
    askers, responders, best, words = zip(*threads, strict=True)
    tokens = pa.array(words, pa.large_list(pa.int32()))
    columns = {
        "asker_id": askers,
        "responder_ids": responders,
        "best_id": pa.array(best, pa.string()),
    }
    zeros = np.zeros(len(threads), int)
    return pa.table(columns | {"words": tokens, "hash_fraction": zeros * 1.0, "time": zeros})


def chain_for(folder, threads, model, topics):
    folder, words = Location.of(folder), 1 + max(max(thread[3]) for thread in threads)
    write_table(shard_file(folder, 0), threads_table(threads))
    write_table(people_file(folder), people := pa.table({"user_id": PEOPLE}))
    corpus = Corpus(
        folder, Vocabulary(["w"] * words, None), [1], 1, len(PEOPLE), None, 0, 0, people=people
    )
    settings = Settings(model=model, alpha=ALPHA, eta=ETA)
    chain = Chain(stage_for(Problem(corpus, settings, topics)))
    chain.initialize()
    chain.word_prior = np.resize(GAMMA, words)
    return chain


def sources_of(thread, model):
    asker, responders = thread[:2]
    return [asker, *responders] if model == "at" else [(asker, other) for other in responders]


def log_equation_10(model, topics, sources, topic_count, threads=TINY):
    words = [word for thread in threads for word in thread[3]]
    total = 0.0
    for rows, columns, prior in ((topics, words, GAMMA), (sources, topics, [ALPHA] * topic_count)):
        total += sum(
            gammaln(n + prior[column]) - gammaln(prior[column])
            for (_, column), n in Counter(zip(rows, columns, strict=True)).items()
        )
        total -= sum(gammaln(n + sum(prior)) - gammaln(sum(prior)) for n in Counter(rows).values())
    if model == "cat":
        endorsed = {("a", "b"): 2, ("a", "c"): 10, ("a", "d"): 1}
        total += sum(
            gammaln(n + ETA * endorsed[p]) - gammaln(ETA * endorsed[p])
            for p, n in Counter(sources).items()
        )
    return total


def exact_distribution(model, topic_count, threads=TINY):
    choices = [sources_of(thread, model) for thread in threads for _ in thread[3]]
    states = list(product(product(range(topic_count), repeat=len(choices)), product(*choices)))
    weights = np.exp([log_equation_10(model, *state, topic_count, threads) for state in states])
    return dict(zip(states, weights / weights.sum(), strict=True))


def drawn_states(chain, model, draws, spacing=4):
    state = chain.engine._states[0]
    names = PEOPLE if model == "at" else [("a", other) for other in PEOPLE[1:]]
    for _ in range(draws):
        for _ in range(spacing):
            chain.sweep()
        yield tuple(state.topics.tolist()), tuple(names[source] for source in state.sources)


@pytest.mark.parametrize("draws", sizes(6000, 100_000))
@pytest.mark.parametrize("model", MODELS)
def test_the_sampler_matches_exact_enumeration(tmp_path, model, draws):
    exact = exact_distribution(model, 2)
    seen = Counter(drawn_states(chain_for(tmp_path, TINY, model, 2), model, draws, spacing=8))
    assert seen.keys() <= exact.keys()

    def p_value(distribution):
        return stats.chisquare(
            [seen[s] for s in distribution], np.array(list(distribution.values())) * draws
        ).pvalue

    assert p_value(exact) > 0.001
    if model != "at":
        assert p_value(exact_distribution({"art": "cat", "cat": "art"}[model], 2)) < 1e-9


@pytest.mark.parametrize("draws", sizes(6000, 100_000))
def test_tokens_drawn_side_by_side_match_exact_enumeration(tmp_path, draws):
    exact = exact_distribution("at", 2, APART)
    seen = Counter(drawn_states(chain_for(tmp_path, APART, "at", 2), "at", draws, spacing=8))
    expected = np.array(list(exact.values())) * draws
    assert stats.chisquare([seen[state] for state in exact], expected).pvalue > 0.001


def test_a_sweep_reaches_every_thread_and_keeps_the_counts(tmp_path):
    random, threads = np.random.default_rng(1), []
    for _ in range(300):
        asker, *responders = random.permutation(PEOPLE)[: random.integers(2, 5)].tolist()
        threads.append(
            (asker, responders, None, sorted(random.integers(60, size=random.integers(1, 9))))
        )
    chain = chain_for(tmp_path, sorted(threads), "art", 200)
    topics = chain.engine._states[0].topics
    topics[:] = 0
    chain.recount()
    for _ in range(40):
        chain.sweep()
    synced = chain.word_topic.copy()
    chain.recount()
    assert (synced == chain.word_topic).all()
    assert (topics == 0).mean() < 0.1


def test_topics_past_the_first_block_of_lanes_are_drawn_rightly(tmp_path):
    topic_count, draws = 37, 4000
    states = list(drawn_states(chain_for(tmp_path, TINY, "cat", topic_count), "cat", draws))
    topics = np.array([topics for topics, _ in states])
    assert stats.chisquare(np.bincount(topics[:, 0], minlength=topic_count)).pvalue > 0.001
    # By symmetry, only which tokens share a topic matters.
    patterns = {(0, 0, 0): 1, (0, 0, 1): 2, (0, 1, 0): 2, (0, 1, 1): 2, (0, 1, 2): 3}
    choices = list(product(*(sources_of(thread, "cat") for thread in TINY for _ in thread[3])))
    weights = np.array(
        [
            np.prod(topic_count - np.arange(used))
            * sum(
                np.exp(log_equation_10("cat", pattern, sources, topic_count)) for sources in choices
            )
            for pattern, used in patterns.items()
        ]
    )
    seen = Counter(tuple(pd.factorize(row)[0]) for row in topics)
    assert (
        stats.chisquare([seen[p] for p in patterns], weights / weights.sum() * draws).pvalue > 0.001
    )


def test_held_out_threads_back_off_and_their_best_responder_plays_no_part(tmp_path):
    chain = chain_for(tmp_path, [("a", ["b"], "b", [0] * 9), ("a", ["c"], None, [1] * 6)], "cat", 2)
    for _ in range(20):
        chain.sweep()
    topics, phi = chain.engine._states[0].topics, chain.word_probabilities()
    b, c, everyone = (
        (np.bincount(part, minlength=2) + ALPHA) / (len(part) + 2 * ALPHA)
        for part in (topics[:9], topics[9:], topics)
    )
    seen_pairs = np.average([b, c], axis=0, weights=[9 + ETA * 11, 6 + ETA * 2])
    expected = np.log([mixture @ phi[0] for mixture in (seen_pairs, b, everyone)])
    for best in ("b", "c", None):
        threads = [
            ("a", ["b", "c"], best, [0]),
            ("d", ["b"], best, [0]),
            ("new", ["newer"], None, [0]),
        ]
        heldout = HeldOut(threads_table(threads), sparse.csr_array([[1, 0]] * 3))
        np.testing.assert_allclose(heldout.by_thread(chain), expected)


@pytest.mark.parametrize(
    "answers, accepted, best",
    [
        ([("x", 1), ("y", 5)], "1", ["x"]),
        ([("x", 1), ("y", 5), ("z", 5)], None, ["y"]),
        ([("x", 1), ("y", 5)], "gone", ["y"]),
        ([("x", 0)], None, []),
        ([("asker", 0), ("y", 5)], "1", []),
    ],
)
def test_the_best_responder(answers, accepted, best):
    rows = [{"id": "0", "user_id": "asker", "votes": 9, "accepted_answer_id": accepted}]
    rows += [
        {"id": str(n), "user_id": user, "votes": votes}
        for n, (user, votes) in enumerate(answers, 1)
    ]
    table = pa.Table.from_pylist(
        [r | {"question_id": "0", "is_question": n == 0, "time": n} for n, r in enumerate(rows)]
    )
    posts = Discussions.of(table.set_column(3, "accepted_answer_id", table[3].cast(pa.string())))
    assert posts.rows["user_id"].filter(posts.best_responses()).to_pylist() == best


def themes_of(store):
    """Of each topic."""
    topics = topics_of_themes(store)
    return [topics.index(topic) for topic in range(len(topics))]


@pytest.mark.parametrize("model", MODELS)
def test_planted_topics_and_authorities_are_recovered(ptem, site_stores, model):
    store = site_stores(model)
    tables, themes, manifest = (
        {n: t.to_pandas() for n, t in tables_of(store).items()},
        themes_of(store),
        manifest_of(store),
    )
    assert sorted(themes) == [0, 1, 2, 3]
    corpus = manifest["corpus"]
    assert (
        corpus["answers"] + corpus["threads"] + sum(manifest["dropped"].values())
        == manifest["input"]["rows"]
    )
    assert (tables["threads"].topic.map(themes.__getitem__) == tables["threads"].asker_id % 4).all()
    leaders = tables["top_authors"].query("rank == 1")
    assert leaders.user_id.tolist() == [authority_on(theme) for theme in themes]
    assert (tables["users"].in_degree ** 2).sum() == pytest.approx(1)
    assert "member 11" in ptem("show", store, "--topic", themes.index(1))[1]
    assert "best answers" in ptem("show", store, "--user", 11)[1]
    if model != "at":
        pairs = (
            tables["interactions"]
            .groupby(["asker_id", "responder_id"])
            .agg({"probability": "sum", "authority": "first"})
        )
        np.testing.assert_allclose(pairs.probability, 1)
        np.testing.assert_allclose(pairs.authority.groupby("asker_id").sum(), 1)
        assert all(
            r == authority_on(a % 4) for a, r in pairs.authority.groupby("asker_id").idxmax()
        )
        best = tables["best_interactions"].query("rank == 1")
        assert best.responder_id.tolist() == [authority_on(theme) for theme in themes]
        assert "→" in ptem("show", store)[1]


def test_threads_with_no_pair_are_counted_and_change_nothing(ptem, site, site_stores, tmp_path):
    posts = pd.read_parquet(site / "posts.parquet")
    extra = posts.iloc[[0, 1, 0, 1, 1]].assign(
        id=range(9001, 9006), owner_user_id=[7, 7, None, 7, 7]
    )
    extra = extra.assign(parent_id=[None, 9001, None, 9003, 9999])
    pd.concat([extra, posts.sample(frac=1, random_state=0)]).to_parquet(tmp_path / "p.parquet")
    flags = ("--model", "at", "--users", site / "users.parquet", "--routing-posts", 0, *THREAD_FIT)
    assert ptem("fit", tmp_path / "p.parquet", "--output", tmp_path / "out", *flags)[0] == 0
    dropped, expected = manifest_of(tmp_path / "out")["dropped"], tables_of(site_stores("at"))
    assert (dropped["no_pair"], dropped["no_question"]) == (4, 1)
    assert all(table.equals(expected[name]) for name, table in tables_of(tmp_path / "out").items())


def test_a_refit_keeps_topic_ids_and_a_search_finds_enough_topics(ptem, site_stores, tmp_path):
    output = shutil.copytree(before := site_stores("art"), tmp_path / "store")
    community(300, seed=1)[0].to_parquet(tmp_path / "later.parquet")
    assert ptem("refit", tmp_path / "later.parquet", "--output", output)[0] == 0
    assert themes_of(output) == themes_of(before)
    assert manifest_of(output)["fit"]["sweeps"] < manifest_of(before)["fit"]["sweeps"]
    assert ptem("refit", tmp_path / "later.parquet", "--output", output, "--topics", "auto")[0] == 0
    assert manifest_of(output)["fit"]["topics"] == 4
    assert themes_of(output) == themes_of(before)
