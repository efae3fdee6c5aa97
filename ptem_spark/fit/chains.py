"""One chain: its start, and then rounds until it converges.

Each of those is a stage, so a killed job resumes at the one that it was in.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from ptem_spark.common.progress import Progress
from ptem_spark.engines.base import Engine
from ptem_spark.engines.stages import Stages
from ptem_spark.fit import search
from ptem_spark.models.base import (
    NO_VALUES,
    Assessment,
    FittedChain,
    Model,
    Problem,
    Round,
    Stage,
)
from ptem_spark.models.lineage import PreviousRun


@dataclass(frozen=True)
class ChainRunner[R: Round, S: Assessment]:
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

    def trial_of(self, topic_count: int) -> Problem:
        corpus, settings = self.model.corpus, self.model.settings
        share = search.TRAINING_SHARES[settings.choose_by]
        return Problem(corpus, settings, topic_count, share, is_trial=True)

    def run_trial(self, topic_count: int) -> FittedChain[R, S]:
        return self.run_chain(f"search{topic_count}", self.trial_of(topic_count))
