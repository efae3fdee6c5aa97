"""The driver's loop for one chain: a start, then EM iterations, each a stage of its own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np

from ptem_spark.arrays import Array
from ptem_spark.engines.base import Engine
from ptem_spark.models.ptem import em, start, steps
from ptem_spark.models.ptem.assessment import Assessment, assess
from ptem_spark.models.ptem.chain import Chain
from ptem_spark.models.workbench import Problem, Workbench

# The length of each E-step, in units of `--draws`. Short ones bring θ close. Late ones grow, in
# case it is their own Monte Carlo error that keeps them from converging.
LENGTHS = (0.1, 0.4, *[1] * 8, *[2] * 4, 4)
SHORT_ITERATIONS = 2


@dataclass(frozen=True)
class Started:
    theta: Array
    sweeps: int


@dataclass(frozen=True)
class Fitted:
    problem: Problem
    stage: str
    """The stage that holds the shards' estimates."""
    last: em.Iteration
    assessment: Assessment
    sweeps: int
    iterations: int


def cold_start(chain: Chain) -> Array:
    start.start(chain)
    return em.first_theta(chain)


class Fitter(Workbench):
    def _chain(self, engine: Engine, problem: Problem, name: str) -> Chain:
        return Chain(engine, problem, name, self.progress.advance)

    def _iterate(
        self,
        engine: Engine,
        problem: Problem,
        name: str,
        theta: Array,
        burn_in: int,
        draws: int,
        measurements: int,
        averaging: bool,
        is_last: bool,
    ) -> em.Iteration:
        chain = self._chain(engine, problem, name)
        chain.recount()
        iteration = em.iterate(chain, theta, burn_in, draws, min(measurements, draws), averaging)
        if is_last or iteration.converged:
            measured = len(iteration.log_joints)
            engine.run(steps.summarize_draws, draws=draws, measured=measured, alpha=problem.alpha)
            return iteration
        engine.run(steps.forget_draws)
        return replace(iteration, word_probabilities=np.zeros((0, 0)))

    def fit(
        self,
        name: str,
        problem: Problem,
        begin: Callable[[Chain], Array] = cold_start,
        *,
        after: str | None = None,
        first_iteration: int = 0,
    ) -> Fitted:
        """`begin` assigns the topics, from the state of the stage `after`, and returns a first θ."""
        settings, title = problem.settings, f"{problem.topic_count} topics"

        def run_start(engine: Engine) -> Started:
            planned = start.planned_sweeps(problem) if begin is cold_start else None
            self.progress.begin(f"{title}: start", planned)
            chain = self._chain(engine, problem, stage)
            theta = begin(chain)
            if self.ancestor and not problem.rough:
                chain.inherit_ids(self.ancestor)
            return Started(theta, chain.sweeps)

        self.check_size(problem.topic_count)
        stage = f"{name}-start"
        started = self.stages.run(stage, Started, run_start, after=after)
        theta, sweeps, measurements = started.theta, started.sweeps, settings.draws
        averaging = False
        for number in count(first_iteration):
            wanted = round(settings.draws * LENGTHS[min(number, len(LENGTHS) - 1)])
            left = max(settings.max_sweeps - sweeps, 1)
            burn_in = min(settings.burn_in, left // 2)
            draws = min(wanted, left - burn_in)
            sweeps += burn_in + draws
            is_last = sweeps >= settings.max_sweeps or (
                problem.rough and number + 1 == SHORT_ITERATIONS
            )
            self.progress.begin(f"{title}: EM iteration {number + 1}", burn_in + draws)
            previous, stage = stage, f"{name}-em{number}"
            work = partial(
                self._iterate,
                problem=problem,
                name=stage,
                theta=theta,
                burn_in=burn_in,
                draws=draws,
                measurements=measurements,
                averaging=averaging,
                is_last=is_last,
            )
            last = self.stages.run(stage, em.Iteration, work, after=previous)
            self.stages.release(previous)
            if is_last or last.converged:
                break
            theta, measurements = last.theta, last.measurements_needed()
            averaging = last.is_steady and draws >= settings.draws

        assessment = self.stages.run(
            f"{name}-assessment",
            Assessment,
            partial(assess, problem=problem, fitted=last),
            after=stage,
            changes_state=False,
        )
        return Fitted(problem, stage, last, assessment, sweeps, number + 1 - first_iteration)
