"""A whole PTEM fit: the number of topics, the chains, and the adjusted model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

from ptem_spark.arrays import Array
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.engines import stages as stage_steps
from ptem_spark.engines.base import Engine, Program
from ptem_spark.engines.stages import Stages
from ptem_spark.models.ptem import adjusted, assessment, search, shard_tables, steps
from ptem_spark.models.ptem.chain import Chain, Problem
from ptem_spark.models.ptem.em import SPACED_DRAWS
from ptem_spark.models.ptem.fitting import Fitted, Fitter
from ptem_spark.models.ptem.shard import open_shard
from ptem_spark.progress import Progress, log
from ptem_spark.settings import Settings

TRAINING_SHARE = 0.9
MOST_SEARCHED_TOPICS = 512
POPULARITY_COLUMNS = {"adjusted": "popularity", "adjusted_as_of": "popularity_as_of"}


def program(corpus: Corpus) -> Program:
    modules = (stage_steps, steps, assessment, adjusted, shard_tables)
    every_step = tuple(step for module in modules for step in module.STEPS)
    return Program(partial(open_shard, corpus.folder), corpus.shard_tokens, every_step)


@dataclass(frozen=True)
class Agreement:
    nmi: float


@dataclass(frozen=True)
class Candidate:
    topics: int
    assessment: assessment.Assessment


@dataclass(frozen=True)
class Fit:
    chosen: Fitted
    chains: list[Fitted]
    agreements: list[float]
    """The NMI of each pair of chains' topics."""
    candidates: list[Candidate]
    adjusted: dict[str, tuple[adjusted.Setting, adjusted.Pooled]]

    @property
    def converged(self) -> bool:
        return self.chosen.last.converged and all(p.converged for _, p in self.adjusted.values())


def choose_topic_count(
    fitter: Fitter, corpus: Corpus, settings: Settings
) -> tuple[Fitted, list[Candidate]]:
    """The rough fit with the lowest eAIC on nine tenths of the answers, and all that were tried."""
    candidates: list[Candidate] = []
    best: list[Fitted] = []

    def eaic_of(topics: int) -> float:
        problem = Problem(corpus, settings, topics, TRAINING_SHARE)
        fitted = fitter.fit(f"search{topics}", problem, rough=True)
        log.info("%d topics: eAIC %.0f", topics, fitted.assessment.eaic)
        candidates.append(Candidate(topics, fitted.assessment))
        best.append(fitted)
        best.sort(key=lambda fit: fit.assessment.eaic)
        if len(best) > 1:
            fitter.stages.release(best.pop().stage)
        return fitted.assessment.eaic

    for topics in settings.topic_counts:
        eaic_of(topics)
    if not settings.topic_counts:
        search.search(eaic_of, corpus.answers, min(MOST_SEARCHED_TOPICS, corpus.answers))
    return best[0], sorted(candidates, key=lambda candidate: candidate.topics)


def _take_in_held_out(chain: Chain, theta: Array) -> Array:
    chain.engine.run(steps.forget_draws)
    chain.recount()
    chain.sweep(theta)
    return theta


def _first_chain(
    fitter: Fitter, corpus: Corpus, settings: Settings
) -> tuple[Fitted, list[Candidate]]:
    if len(settings.topic_counts) == 1:
        return fitter.fit("chain0", Problem(corpus, settings, settings.topic_counts[0])), []
    best, candidates = choose_topic_count(fitter, corpus, settings)
    begin = partial(_take_in_held_out, theta=best.last.theta)
    fitted = fitter.fit(
        "chain0", replace(best.problem, share=1.0), begin, after=best.stage, first_iteration=1
    )
    fitter.stages.release(best.stage)
    return replace(fitted, sweeps=best.sweeps + fitted.sweeps), candidates


def _agreement(stages: Stages, first: Fitted, second: Fitted) -> float:
    def compare(engine: Engine) -> Agreement:
        other = stages.state_folder(second.stage).uri
        answers = engine.run(assessment.contingency, other_folder=other)["answers"]
        return Agreement(assessment.normalized_mutual_information(answers))

    name = f"{first.stage}-against-{second.stage}"
    return stages.run(name, Agreement, compare, after=first.stage, changes_state=False).nmi


def fit_adjusted_models(
    stages: Stages, fitted: Fitted
) -> dict[str, tuple[adjusted.Setting, adjusted.Pooled]]:
    """Leaves every user's estimates in the state of the stage named "adjusted"."""
    corpus, draws = fitted.problem.corpus, min(SPACED_DRAWS, fitted.last.draws)
    results: dict[str, tuple[adjusted.Setting, adjusted.Pooled]] = {}
    for name, column in POPULARITY_COLUMNS.items():
        is_main = not results
        if not (is_main or corpus.has_vote_dates):
            break
        after = fitted.stage if is_main else "adjusted"
        survey = partial(
            adjusted.survey, first_time=corpus.first_time, last_time=corpus.last_time, column=column
        )
        setting = stages.run(
            f"{name}-survey", adjusted.Setting, survey, after=after, changes_state=False
        )
        theta = adjusted.start_from_paper(fitted.last.theta, setting)
        work = partial(
            adjusted.fit_adjusted, setting=setting, column=column, theta=theta, draws=draws
        )
        results[name] = (
            setting,
            stages.run(name, adjusted.Pooled, work, after=after, changes_state=is_main),
        )
    return results


FirstChain = Callable[[Fitter, Corpus, Settings], tuple[Fitted, list[Candidate]]]


def fit_ptem(
    stages: Stages,
    corpus: Corpus,
    settings: Settings,
    progress: Progress,
    first_chain: FirstChain = _first_chain,
) -> Fit:
    fitter = Fitter(stages, progress)
    with progress.stage("fit"):
        first, candidates = first_chain(fitter, corpus, settings)
        others = [fitter.fit(f"chain{n}", first.problem) for n in range(1, settings.chains)]
        chains = [first, *others]
        agreements = [_agreement(stages, *pair) for pair in combinations(chains, 2)]
    chosen = min(chains, key=lambda chain: (not chain.last.converged, chain.assessment.eaic))
    with progress.stage("adjust"):
        adjusted_models = fit_adjusted_models(stages, chosen)
    for chain in chains:
        stages.release(chain.stage)
    return Fit(chosen, chains, agreements, candidates, adjusted_models)
