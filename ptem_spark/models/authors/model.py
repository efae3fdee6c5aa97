"""AT, ART and C-AT for the loop in `fit/`: rounds of sweeps until the log joint has no trend."""

import math
import time
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ptem_spark.common.progress import Progress
from ptem_spark.engines.stages import Stages
from ptem_spark.models.authors import shard_tables, steps, user_tables
from ptem_spark.models.authors.chain import Chain
from ptem_spark.models.authors.heldout import HeldOut
from ptem_spark.models.authors.shard import Shard, State
from ptem_spark.models.base import (
    TRAINING_SHARE,
    Assessment,
    Fit,
    Model,
    Result,
    Round,
    ShardCode,
    Stage,
    measured_draws,
)
from ptem_spark.models.coherence import coherence_of
from ptem_spark.models.summary import Diagnostics, LogJoint
from ptem_spark.models.trend import MAX_TREND, trend_of

COLD_SWEEPS, WARM_SWEEPS, TRIAL_SWEEPS = 150, 30, 100
MEASUREMENTS = 20
# A chain over millions of tokens keeps creeping upward long after its predictions stop changing.
LEAST_NOISE_PER_TOKEN = 0.002
WORTH_A_DOUBLING = 0.005
"""`auto` wants twice the topics to lower the perplexity by at least this share."""


class AuthorModel(Model[Round, Assessment]):
    round_type, assessment_type, round_name = Round, Assessment, "round"
    trial_rounds, search_resolution = 0, 1.5

    @property
    def shard_code(self) -> ShardCode:
        return ShardCode(
            partial(Shard, model=self.settings.model),
            State,
            (*steps.STEPS, shard_tables.totals),
            shard_tables.thread_topics,
            shard_tables.shard_parts,
        )

    @cached_property
    def _heldout(self) -> HeldOut:
        return HeldOut.by_hash(self.corpus, TRAINING_SHARE)

    def start(self, stage: Stage, trial: Round | None, is_warm: bool) -> Round:
        """A trial is too short to be worth continuing."""
        settings = self.settings
        sweeps = min(WARM_SWEEPS if is_warm else COLD_SWEEPS, settings.max_sweeps // 2)
        if stage.problem.is_trial:
            sweeps = min(TRIAL_SWEEPS, settings.max_sweeps)
            stage = replace(stage, name=f"{settings.model}-search{stage.problem.topic_count}")
        stage.begin("start", sweeps)
        chain = Chain(stage)
        if is_warm and stage.previous:
            chain.initialize(stage.previous.starting_counts(self.corpus.vocabulary))
        elif settings.start == "random":
            chain.initialize()
        else:
            chain.start(sweeps)
        while chain.sweeps < sweeps:
            chain.sweep()
        return Round(sweeps=sweeps)

    def advance(self, stage: Stage, last: Round) -> Round:
        draws = max(min(self.settings.draws, self.settings.max_sweeps - last.sweeps), 1)
        stage.begin(f"from sweep {last.sweeps}", draws)
        (chain := Chain(stage)).recount()
        if chain.inherit_ids():
            chain.recount()
        stage.engine.run(steps.begin_draws, topic_count=stage.problem.topic_count)
        measured = measured_draws(draws, MEASUREMENTS)
        log_joints, word_probabilities, seconds = [], np.zeros(chain.word_topic.shape), 0.0
        for draw in range(draws):
            started = time.perf_counter()
            chain.sweep()
            seconds += time.perf_counter() - started
            if draw in measured:
                log_joints.append(chain.measure())
                word_probabilities += chain.word_probabilities() / len(measured)
        trend = trend_of(np.array(log_joints), LEAST_NOISE_PER_TOKEN * chain.word_topic.sum())
        return Round(
            sweeps=last.sweeps + draws,
            next_number=last.next_number + 1,
            log_joints=np.array(log_joints),
            trend=trend,
            word_probabilities=word_probabilities,
            sweep_seconds=seconds / draws,
            converged=draws == self.settings.draws and trend < MAX_TREND,
        )

    def end_round(self, stage: Stage, done: Round, is_last: bool) -> None:
        if not is_last:
            stage.engine.run(steps.forget_draws)

    def assess(self, stage: Stage, last: Round) -> Assessment:
        if stage.problem.is_trial:
            (chain := Chain(stage)).recount()
            words, heldout = chain.word_probabilities(), self._heldout.log_likelihood(chain)
            price = 0.0 if self.settings.topic_counts else WORTH_A_DOUBLING
            loss = float(np.nan_to_num(-heldout)) + price * math.log2(stage.problem.topic_count)
        else:
            words, heldout, loss = last.word_probabilities, math.nan, -float(last.log_joints.mean())
        return Assessment(
            loss=loss,
            criterion=float(np.exp(-heldout)),
            heldout_log_likelihood=heldout,
            coherence=coherence_of(stage.engine, self.corpus, words),
        )

    def summarize(self, fit: Fit[Round, Assessment], stages: Stages, progress: Progress) -> Result:
        problem = fit.chosen.problem
        last = fit.chosen.last
        measured = len(fit.chosen.last.log_joints)
        totals = stages.apply(
            lambda engine: engine.run(shard_tables.totals, measured=measured), fit.chosen.stage
        )
        tokens = totals["authors"].sum(axis=0)
        diagnostics = Diagnostics(
            convergence=last.convergence(),
            log_joint=LogJoint(mean=last.log_joints.mean(), trace=last.log_joints.tolist()),
            chains=fit.chains_entry(log_joints=[-chain.assessment.loss for chain in fit.chains]),
        )
        return Result(
            fit.summary(),
            diagnostics,
            None,
            {
                "threads": totals["threads"],
                "tokens": tokens // shard_tables.PRECISION,
                "share": tokens / tokens.sum(),
            },
            user_tables.user_parts(self.corpus.people, totals["authors"], problem.alpha),
            fit.chosen.stage,
            {
                "measured": measured,
                "alpha": problem.alpha,
                "eta": self.settings.eta,
                "text_question_ids": self.corpus.has_text_question_ids,
            },
            {"top_authors": user_tables.AUTHOR_ORDER, "best_interactions": shard_tables.PAIR_ORDER},
        )


MODEL = AuthorModel
