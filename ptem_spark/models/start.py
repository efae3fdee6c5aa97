"""Where any model's chain starts: from clusters of threads, an earlier run's topics, or at random."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from ptem_spark.common.arrays import Array
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.kernels.randomness import key_of
from ptem_spark.models import clustering, splitting
from ptem_spark.models.chain import WordChain
from ptem_spark.models.priors import learns_alpha, learns_gamma
from ptem_spark.models.sample import Sample
from ptem_spark.models.seeding import Seeds

# A sample of this size shows the topics as well as a whole large corpus does.
DOCUMENTS_A_TOPIC, SAMPLE_DOCUMENTS, TOKENS_A_DOCUMENT = 500, (50_000, 150_000), 100
FEWEST_RUNS, MOST_RUNS, TRIAL_RUNS = 3, 16, 4
WORK_OF_RUNS = 2e9
"""Threads × topics² × runs of k-means, above which there are fewer runs."""
LEARNING_STEPS, MOST_SPLITS = 3, 3


@dataclass
class Threads:
    """A sample's threads as points. A model keeps the last, which the next trial can use too."""

    sample: Sample
    seed: int
    _scores: dict[int, Array] = field(default_factory=dict)

    @cached_property
    def weights(self) -> sparse.csr_array:
        return clustering.tf_idf(self.sample)

    def points(self, topic_count: int) -> Array:
        if (directions := clustering.directions_for(topic_count)) not in self._scores:
            seed = key_of(self.seed, "directions") % 2**32
            self._scores[directions] = clustering.principal_scores(self.weights, directions, seed)
        return clustering.points_of(self._scores[directions], topic_count)


def sample_share(corpus: Corpus, topic_count: float) -> float:
    """It is above 1 for a small corpus."""
    size = max(corpus.documents, sum(corpus.shard_tokens) / TOKENS_A_DOCUMENT)
    return float(np.clip(DOCUMENTS_A_TOPIC * topic_count, *SAMPLE_DOCUMENTS) / size)


def _seed(chain: WordChain, purpose: str) -> int:
    return key_of(chain.key_for(purpose)) % 2**32


class Starter:
    def __init__(self) -> None:
        self._last: dict[tuple[float, int, int], Threads] = {}

    def _threads(self, chain: WordChain) -> Threads:
        problem = chain.problem
        share = min(problem.share, sample_share(problem.corpus, problem.topic_count))
        if not (threads := self._last.get(key := (share, problem.before, problem.seed))):
            sample = Sample.draw(chain.engine, problem.corpus, 0.0, *key[:2])
            self._last = {key: (threads := Threads(sample, problem.seed))}
        return threads

    def _clusters(self, chain: WordChain) -> Array:
        count = chain.problem.topic_count
        points = self._threads(chain).points(count)
        most = TRIAL_RUNS if chain.problem.is_trial else MOST_RUNS
        runs = int(np.clip(WORK_OF_RUNS / (len(points) * count**2), FEWEST_RUNS, most))
        seeds = [_seed(chain, f"run{run}") for run in range(runs)]
        topics, chain.start_agreement = clustering.cluster(chain.engine, points, count, seeds)
        return topics

    def _assign(self, chain: WordChain, topics: Array) -> None:
        """From the topics of the sample's threads."""
        chain.assign_from(self._threads(chain).sample.word_topic(topics, chain.problem.topic_count))

    def _plant_seeds(self, chain: WordChain, is_warm: bool) -> None:
        threads, count = self._threads(chain), chain.problem.topic_count
        seeds = Seeds.find(chain.engine, threads.sample, threads.weights, chain.problem.settings)
        chain.note_topics()
        topics = threads.sample.topics(chain.engine)
        places = seeds.places_among(topics, count)
        chain.seeded_topics, chain.anchors = places, seeds.anchors(places)
        if (
            is_warm
            and chain.stage.previous
            and chain.stage.previous.seeds == chain.problem.settings.seeds
        ):
            chain.recount()
        else:
            self._assign(chain, seeds.planted(threads.points(count), topics, places, count))

    def _split(self, chain: WordChain, is_first: bool) -> bool:
        """Returns whether any topic was replaced. After the first time, only empty ones call for it."""
        is_empty = splitting.nearly_empty(chain.note_topics())
        if not (is_first or is_empty.any()):
            return False
        threads = self._threads(chain)
        points, before = threads.points(len(is_empty)), threads.sample.topics(chain.engine)
        after = splitting.split(
            points, before, is_empty, chain.seeded_topics, _seed(chain, "split")
        )
        if has_changed := bool((after != before).any()):
            self._assign(chain, after)
        return has_changed

    def start(self, chain: WordChain, is_warm: bool, sweeps: int) -> None:
        """`sweeps` are what the model needs to settle after its topics are assigned."""
        problem, settings, previous = chain.problem, chain.problem.settings, chain.stage.previous
        chain.initialize()
        can_cluster = problem.topic_count > 1 and chain.word_topic.any()
        with clustering.reproducibly():
            if is_warm and previous:
                chain.continue_from(previous.starting_counts(problem.corpus.vocabulary))
            elif can_cluster and settings.start != "random":
                self._assign(chain, self._clusters(chain))
            if can_cluster and settings.seeds:
                self._plant_seeds(chain, is_warm)
            _settle(chain, sweeps)
            for attempt in range(MOST_SPLITS if can_cluster and settings.splits and sweeps else 0):
                if not self._split(chain, is_first=attempt == 0):
                    break
                _settle(chain, sweeps)
        chain.note_topics()


def _settle(chain: WordChain, sweeps: int) -> None:
    settings = chain.problem.settings
    steps = LEARNING_STEPS if learns_alpha(settings) or learns_gamma(settings) else 1
    for _ in range(steps if sweeps else 0):
        chain.settle(min(sweeps // steps, settings.max_sweeps // 2 - chain.sweeps))
        chain.learn_priors()
