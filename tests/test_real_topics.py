"""Topics of real sites against their tags, beside NMF and tomotopy's LDA on the same threads."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_mutual_info_score, normalized_mutual_info_score

from ptem_spark.common.ids import places_of
from ptem_spark.corpus.tags import commonest_tags
from ptem_spark.evaluation.tags import plain_counts
from ptem_spark.files.location import Location
from ptem_spark.models.tag_agreement import subjects_of
from ptem_spark.pipeline.fitters import prepare
from ptem_spark.settings import Settings
from tests.preparing import documents_of, posts_in
from tests.support import fitter_for, saved_state

BEER, ONSTARTUPS = "beer-2020.7z", "onstartups-2013.7z"
SITES = (BEER, "atheism-2011", "matheducators-2014", "dba.meta-2024", ONSTARTUPS)


def topics_of(corpus, **settings):
    with fitter_for(corpus, Settings(**settings)) as fitter:
        chain, _ = fitter.first_chain()
        assert chain.last.converged
        return saved_state(fitter, chain.stage, "best_topics", corpus.shards)


def agreement(subjects, topics):
    known = (subjects >= 0) & (topics >= 0)
    return adjusted_mutual_info_score(subjects[known], topics[known])


def lda_topics(counts, topic_count):
    import tomotopy

    lda, has_words = tomotopy.LDAModel(k=topic_count, seed=1), np.diff(counts.indptr) > 0
    for row in (counts[[place]] for place in np.flatnonzero(has_words)):
        lda.add_doc(list(map(str, np.repeat(row.indices, row.data.astype(int)))))
    lda.train(300, workers=1)
    topics = np.full(len(has_words), -1)
    topics[has_words] = [np.argmax(document.get_topic_dist()) for document in lda.docs]
    return topics


class Site:
    def __init__(self, spark, source, folder):
        with posts_in(spark, source, folder) as posts:
            tags = commonest_tags(posts)
            self.answers, self.threads = (
                prepare(posts, Location.of(folder) / model, Settings(model=model))
                for model in ("ptem", "cat")
            )
        answers, threads = documents_of(self.answers), documents_of(self.threads)
        self.subjects, self.thread_subjects = (
            subjects_of(t["tags"], tags) for t in (answers, threads)
        )
        self.counts = plain_counts(threads, self.threads.vocabulary.words)
        ids = answers["question_id"].cast(pa.string())
        self.thread_of = places_of(ids, threads["question_id"].combine_chunks())

    def ptem_and_nmf(self, topics):
        """Their agreement with tags, on the answers that both have."""
        sizes = np.bincount(topics)
        assert len(sizes) >= 6
        assert max(5, 0.005 * len(topics)) <= sizes.min() <= sizes.max() <= 0.35 * len(topics)
        tf_idf = TfidfTransformer(sublinear_tf=True).fit_transform(self.counts)
        nmf = NMF(len(sizes), random_state=1).fit_transform(tf_idf).argmax(axis=1)
        subjects = np.where(self.thread_of >= 0, self.subjects, -1)
        return agreement(subjects, topics), agreement(subjects, nmf[self.thread_of])


@pytest.mark.filterwarnings("ignore:Maximum number of iterations")
@pytest.mark.parametrize(
    "names",
    [
        pytest.param([BEER], marks=pytest.mark.integration),
        pytest.param(SITES, marks=pytest.mark.slow),
    ],
)
def test_default_topics_agree_with_tags(spark, data, tmp_path, names):
    found = []
    for name in names:
        site = Site(spark, data / name, tmp_path / name)
        shares = np.bincount(topics := topics_of(site.answers)) / len(topics)
        ours, nmf = site.ptem_and_nmf(topics)
        found.append((ours, nmf))
        by_cat = topics_of(site.threads, model="cat")
        by_lda = lda_topics(site.counts, by_cat.max() + 1)
        cat, lda = (agreement(site.thread_subjects, own) for own in (by_cat, by_lda))
        print(
            f"{name}: K = {len(shares)}, shares {shares.min():.1%} to {shares.max():.1%}, AMI "
            f"{ours:.3f}, NMF {nmf:.3f}; C-AT K = {by_cat.max() + 1}, AMI {cat:.3f}, LDA {lda:.3f}"
        )
        assert cat >= lda
        assert ours >= 0.25 or name not in (BEER, ONSTARTUPS)
        if name == ONSTARTUPS:
            alike = normalized_mutual_info_score(topics, topics_of(site.answers, seed=2))
            print(f"Two seeds agree at NMI {alike:.3f}")
            assert alike >= 0.8
    ours, nmf = np.mean(found, axis=0)
    assert ours >= nmf
