"""PTEM for the loop in `fit/`: a round is an EM iteration, and the vote models follow the last."""

from dataclasses import asdict
from functools import partial

import numpy as np
import pyarrow as pa

from ptem_spark.common.progress import Progress
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.engines.base import Engine
from ptem_spark.engines.stages import Stages
from ptem_spark.models.base import Fit, FittedChain, Model, Part, Result, ShardCode, Stage
from ptem_spark.models.clustering import reproducibly
from ptem_spark.models.ptem import assessment, em, shard_tables, steps
from ptem_spark.models.ptem.assessment import PtemAssessment
from ptem_spark.models.ptem.chain import Chain
from ptem_spark.models.ptem.coefficients import paper_coefficients
from ptem_spark.models.ptem.diagnostics import diagnostics
from ptem_spark.models.ptem.em import Iteration
from ptem_spark.models.ptem.experts import EXPERT_ORDER
from ptem_spark.models.ptem.shard import Shard, State
from ptem_spark.models.start import Starter
from ptem_spark.models.votes import analysis
from ptem_spark.models.votes.analysis import Analysis, SavedAnalysis
from ptem_spark.models.votes.estimation import Interval
from ptem_spark.settings import Settings

# The length of each E-step, in units of `--draws`. Short ones bring θ close. Late ones grow, in
# case it is their own Monte Carlo error that keeps them from converging.
LENGTHS = (0.1, 0.4, *[1] * 8, *[2] * 4, 4)
SHORT_ITERATIONS = 2
SETTLING_SWEEPS, SWEEPS_BY_WORDS = 15, 3
STAGE = "adjusted"
"""Its state has every user's estimates."""
INTERVAL = dict.fromkeys(("ci_low", "ci_high"), "float64")
COEFFICIENTS = pa.schema(
    {"model": "string", "term": "string", "estimate": "float64", "std_error": "float64"} | INTERVAL
)
ROBUSTNESS = pa.schema(
    {"variant": "string", "percent_per_tenfold": "float64"}
    | INTERVAL
    | {"answers": "int64", "disagrees": "bool"}
)


class Ptem(Model[Iteration, PtemAssessment]):
    round_type, assessment_type, round_name = Iteration, PtemAssessment, "em"
    shard_code = ShardCode(
        Shard,
        State,
        (*steps.STEPS, *assessment.STEPS, *analysis.STEPS, shard_tables.know_nothing),
        shard_tables.shard_parts,
    )

    def __init__(self, corpus: Corpus, settings: Settings) -> None:
        super().__init__(corpus, settings)
        self.starter = Starter()
        # eAIC needs a good θ, but completion needs none.
        self.trial_rounds = SHORT_ITERATIONS if settings.choose_by == "paper" else 1

    def start(self, stage: Stage, trial: Iteration | None, is_warm: bool) -> Iteration:
        stage.begin("start", None)
        if trial:
            stage.engine.run(steps.forget_draws)
            # This sweep takes in the answers that the trial held out.
            (chain := Chain(stage, trial)).sweep(trial.theta)
            chain.note_topics()
            theta, first = trial.theta, 1
        else:
            is_papers = self.settings.start == "random" and self.settings.priors == "paper"
            sweeps = 0 if is_papers and not is_warm else SETTLING_SWEEPS
            self.starter.start(chain := Chain(stage), is_warm, sweeps)
            theta, first = em.first_theta(chain), SHORT_ITERATIONS if is_warm else 0
        chain.inherit_ids()
        return Iteration(
            theta=theta,
            sweeps=chain.sweeps,
            next_number=first,
            trial_sweeps=trial.sweeps if trial else 0,
            **chain.carried,
        )

    def advance(self, stage: Stage, last: Iteration) -> Iteration:
        wanted = round(self.settings.draws * LENGTHS[min(last.next_number, len(LENGTHS) - 1)])
        left = max(self.settings.max_sweeps - last.sweeps, 1)
        burn_in = min(self.settings.burn_in, left // 2)
        draws = min(wanted, left - burn_in)
        stage.begin(f"EM iteration {last.next_number + 1}", burn_in + draws)
        return em.iterate(Chain(stage, last), last, burn_in, draws)

    def end_round(self, stage: Stage, done: Iteration, is_last: bool) -> None:
        if is_last:
            stage.engine.run(
                steps.summarize_draws,
                topic_count=stage.problem.topic_count,
                alpha=done.alpha,
                theta=done.sampled_theta,
                all_cells=self.settings.all_cells and not stage.problem.is_trial,
            )
        else:
            stage.engine.run(steps.forget_draws)

    def assess(self, stage: Stage, last: Iteration) -> PtemAssessment:
        return assessment.assess(stage, last)

    def _analyse(
        self, engine: Engine, chosen: FittedChain[Iteration, PtemAssessment]
    ) -> SavedAnalysis:
        if not self.corpus.has_votes:
            engine.run(shard_tables.know_nothing)
            return SavedAnalysis.of(Analysis())
        # Topics that votes had helped to choose would seem to show topical expertise.
        chain = Chain(Stage(engine, chosen.problem, STAGE), chosen.last)
        chain.settle(SWEEPS_BY_WORDS)
        (paper,) = (row for row in paper_coefficients(chosen.last) if row.term == "popularity")
        sign = Interval(paper.estimate, paper.ci_low, paper.ci_high).sign
        sizes, by_topic = chosen.assessment.answers_by_topic, self.settings.effect_by_topic
        with reproducibly():
            return SavedAnalysis.of(analysis.analyse(engine, self.corpus, sizes, by_topic, sign))

    def summarize(
        self, fit: Fit[Iteration, PtemAssessment], stages: Stages, progress: Progress
    ) -> Result:
        chosen, corpus = fit.chosen, self.corpus
        last, answers = chosen.last, chosen.assessment.answers_by_topic
        with progress.stage("adjust"):
            work = partial(self._analyse, chosen=chosen)
            found = stages.run(STAGE, SavedAnalysis, work, after=chosen.stage).opened()
        rows = [asdict(row) for row in (*paper_coefficients(last), *found.coefficients)]
        summary = fit.summary(
            sweeps=last.trial_sweeps + last.sweeps,
            em_iterations=chosen.rounds,
            converged=last.converged and found.converged,
            eaic=chosen.assessment.criterion,
        )
        shares = answers / np.sum(answers)
        return Result(
            summary,
            diagnostics(fit, found),
            {"verdict": found.verdict, "vote_model": found.vote_model},
            {"answers": answers, "tokens": chosen.assessment.tokens_by_topic, "share": shares},
            [
                Part("coefficients", pa.Table.from_pylist(rows, COEFFICIENTS)),
                Part("robustness", pa.Table.from_pylist(found.robustness, ROBUSTNESS)),
            ],
            STAGE,
            {
                "theta": last.theta,
                "topic_shares": shares,
                "last_time": corpus.last_time,
                "average_answer": found.average_answer,
                "has_votes": corpus.has_votes,
                "has_vote_dates": corpus.has_vote_dates,
                "has_accepted": bool(self.settings.accepted_points),
            },
            {"experts": EXPERT_ORDER},
        )


MODEL = Ptem
