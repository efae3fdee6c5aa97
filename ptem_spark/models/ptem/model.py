"""A whole PTEM fit: the number of topics, the chains, and the adjusted model."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

from ptem_spark.arrays import Array
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.engines import stages as stage_steps
from ptem_spark.engines.base import Engine, Program, Step
from ptem_spark.engines.stages import Stages
from ptem_spark.models import search
from ptem_spark.models.ptem import adjusted, assessment, shard_tables, steps
from ptem_spark.models.ptem.chain import Chain
from ptem_spark.models.ptem.fitting import SHORT_ITERATIONS, Fitted, Fitter
from ptem_spark.models.ptem.shard import open_shard
from ptem_spark.models.ptem.warm_start import warm_start
from ptem_spark.models.topics import cooccurrence
from ptem_spark.models.workbench import TRAINING_SHARE, Problem, relabel
from ptem_spark.progress import log
from ptem_spark.settings import Settings


def program(corpus: Corpus) -> Program:
    modules = (stage_steps, steps, assessment, adjusted, shard_tables)
    own = (step for module in modules for step in module.STEPS)
    every_step: tuple[Step, ...] = (cooccurrence, relabel, *own)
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
        problem = Problem(corpus, settings, topics, TRAINING_SHARE, rough=True)
        fitted = fitter.fit(f"search{topics}", problem)
        log.info("%d topics: eAIC %.0f", topics, fitted.assessment.eaic)
        candidates.append(Candidate(topics, fitted.assessment))
        best.append(fitted)
        best.sort(key=lambda fit: fit.assessment.eaic)
        if len(best) > 1:
            fitter.stages.release(best.pop().stage)
        return fitted.assessment.eaic

    search.try_counts(eaic_of, settings.topic_counts, corpus.answers)
    return best[0], sorted(candidates, key=lambda candidate: candidate.topics)


def _take_in_held_out(chain: Chain, theta: Array) -> Array:
    chain.engine.run(steps.forget_draws)
    chain.recount()
    chain.sweep(theta)
    return theta


def first_chain(
    fitter: Fitter, corpus: Corpus, settings: Settings
) -> tuple[Fitted, list[Candidate]]:
    if len(settings.topic_counts) == 1:
        problem, ancestor = Problem(corpus, settings, settings.topic_counts[0]), fitter.ancestor
        if ancestor and ancestor.continues("ptem", problem.topic_count):
            warm = partial(warm_start, ancestor=ancestor)
            return fitter.fit("chain0", problem, warm, first_iteration=SHORT_ITERATIONS), []
        return fitter.fit("chain0", problem), []
    best, candidates = choose_topic_count(fitter, corpus, settings)
    begin = partial(_take_in_held_out, theta=best.last.theta)
    fitted = fitter.fit(
        "chain0",
        replace(best.problem, share=1.0, rough=False),
        begin,
        after=best.stage,
        first_iteration=1,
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
    corpus = fitted.problem.corpus

    def survey(column: str) -> adjusted.Setting:
        work = partial(adjusted.survey, problem=fitted.problem, column=column)
        return stages.run(
            f"survey-{column}", adjusted.Setting, work, changes_state=False, after=fitted.stage
        )

    def fit_main(engine: Engine) -> adjusted.Pooled:
        theta = adjusted.start_from_paper(fitted.last.theta, setting)
        return adjusted.fit_adjusted(Chain(engine, fitted.problem, "adjusted"), setting, theta)

    setting = survey("popularity")
    as_of_setting = survey("popularity_as_of") if corpus.has_vote_dates else None
    main = stages.run("adjusted", adjusted.Pooled, fit_main, after=fitted.stage)
    if as_of_setting is None:
        return {"adjusted": (setting, main)}
    work = partial(adjusted.fit_as_of, setting=as_of_setting, theta=main.theta)
    as_of = stages.run("as-of", adjusted.Pooled, work, after="adjusted", changes_state=False)
    return {"adjusted": (setting, main), "adjusted_as_of": (as_of_setting, as_of)}


def fit_ptem(fitter: Fitter, corpus: Corpus, settings: Settings) -> Fit:
    stages, progress = fitter.stages, fitter.progress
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
