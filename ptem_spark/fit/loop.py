"""The search for the number of topics, then each chain's start and its rounds until it converges.

Each of those is a stage, so a killed job resumes at the one that it was in.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from typing import Generic

from ptem_spark.common.progress import Progress, log
from ptem_spark.engines.base import Engine
from ptem_spark.engines.stages import Stages
from ptem_spark.fit import search
from ptem_spark.fit.program import FileSteps, normalized_mutual_information
from ptem_spark.models.base import (
    NO_VALUES,
    Fit,
    FittedChain,
    Model,
    Problem,
    R,
    Result,
    S,
    Stage,
)
from ptem_spark.models.kinds import KINDS
from ptem_spark.models.lineage import PreviousRun


@dataclass(frozen=True)
class Agreement:
    nmi: float


@dataclass(frozen=True)
class Fitter(Generic[R, S]):
    model: Model[R, S]
    stages: Stages
    progress: Progress = field(default_factory=Progress)
    previous: PreviousRun | None = None
    check_size: Callable[[int], None] = lambda topic_count: None

    def stage(self, engine: Engine, problem: Problem, name: str) -> Stage:
        return Stage(engine, problem, name, self.progress, self.previous)

    def _has_ended(self, problem: Problem, done: R) -> bool:
        is_tried = problem.is_trial and done.next_number >= self.model.trial_rounds
        return done.converged or is_tried or done.sweeps >= problem.settings.max_sweeps

    def _round(self, engine: Engine, problem: Problem, name: str, last: R) -> R:
        done = self.model.advance(stage := self.stage(engine, problem, name), last)
        self.model.end_round(stage, done, is_last := self._has_ended(problem, done))
        return done if is_last else replace(done, word_probabilities=NO_VALUES)

    def run_chain(
        self,
        name: str,
        problem: Problem,
        trial: FittedChain[R, S] | None = None,
        is_warm: bool = False,
    ) -> FittedChain[R, S]:
        model, stage, rounds = self.model, f"{name}-start", 0

        def start(engine: Engine) -> R:
            earlier = trial.last if trial else None
            return model.start(self.stage(engine, problem, stage), earlier, is_warm)

        def assess(engine: Engine) -> S:
            return model.assess(self.stage(engine, problem, stage), last)

        self.check_size(problem.topic_count)
        last = self.stages.run(stage, model.round_type, start, after=trial.stage if trial else None)
        # Estimates come from a round, so a chain has one however few sweeps are left.
        needs_round = not problem.is_trial or model.trial_rounds > 0
        while needs_round:
            before, stage = stage, f"{name}-{model.round_name}{last.next_number}"
            work = partial(self._round, problem=problem, name=stage, last=last)
            last, rounds = self.stages.run(stage, model.round_type, work, after=before), rounds + 1
            self.stages.release(before)
            needs_round = not self._has_ended(problem, last)
        assessment = self.stages.run(
            f"{name}-assessment", model.assessment_type, assess, after=stage, changes_state=False
        )
        return FittedChain(problem, stage, last, assessment, rounds)

    def search(self) -> tuple[FittedChain[R, S], dict[int, S]]:
        """The best trial on most of the documents, and the assessment of each."""
        corpus, settings = self.model.corpus, self.model.settings
        trials: dict[int, S] = {}
        best: list[FittedChain[R, S]] = []

        def loss_of(topics: int) -> float:
            share = search.TRAINING_SHARES[settings.choose_by]
            problem = Problem(corpus, settings, topics, share, is_trial=True)
            best.append(self.run_chain(f"search{topics}", problem))
            trials[topics] = found = best[-1].assessment
            criterion = KINDS[settings.model].criterion[1], found.criterion
            log.info("%d topics: completion %.3f, %s %.0f", topics, found.completion, *criterion)
            best.sort(key=lambda trial: search.loss(trial.problem, trial.assessment))
            if len(best) > 1:
                self.stages.release(best.pop().stage)
            return search.loss(problem, found)

        fewest = max(len(settings.seeds), 1)
        search.try_counts(loss_of, settings.topic_counts, corpus.documents, fewest)
        return best[0], dict(sorted(trials.items()))

    def first_chain(self) -> tuple[FittedChain[R, S], dict[int, S]]:
        settings, previous = self.model.settings, self.previous
        best, trials = self.search() if len(settings.topic_counts) != 1 else (None, {})
        topics = best.problem.topic_count if best else settings.topic_counts[0]
        is_warm = previous is not None and previous.continues(settings.model, topics)
        # Clusters of all the threads are a better start than a trial, and cost little.
        continued = best if settings.start == "random" else None
        problem = Problem(self.model.corpus, settings, topics)
        chain = self.run_chain("chain0", problem, continued, is_warm)
        if best:
            self.stages.release(best.stage)
        return chain, trials

    def _agreement(self, first: FittedChain[R, S], second: FittedChain[R, S]) -> float:
        def compare(engine: Engine) -> Agreement:
            counts = engine.run(
                FileSteps(self.model.shard_code).contingency,
                other_folder=self.stages.state_folder(second.stage).uri,
                topic_count=first.problem.topic_count,
            )
            return Agreement(normalized_mutual_information(counts["documents"]))

        name = f"{first.stage}-against-{second.stage}"
        return self.stages.run(name, Agreement, compare, after=first.stage, changes_state=False).nmi

    def fit(self) -> tuple[Fit[R, S], Result]:
        with self.progress.stage("fit"):
            first, trials = self.first_chain()
            numbers = range(1, self.model.settings.chains)
            chains = [first, *(self.run_chain(f"chain{n}", first.problem) for n in numbers)]
            fit = Fit(chains, [self._agreement(*pair) for pair in combinations(chains, 2)], trials)
        result = self.model.summarize(fit, self.stages, self.progress)
        for stage in {chain.stage for chain in chains} - {result.stage}:
            self.stages.release(stage)
        return fit, result
