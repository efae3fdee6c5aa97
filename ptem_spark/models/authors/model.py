"""AT, ART and C-AT for the loop in `fit/`: rounds of sweeps until the threads keep their topics."""

import math
import time
from dataclasses import replace
from functools import partial

import numpy as np

from ptem_spark.common.progress import Progress
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.engines.stages import Stages
from ptem_spark.models.authors import shard_tables, steps, user_tables
from ptem_spark.models.authors.chain import Chain
from ptem_spark.models.authors.heldout import HeldOut
from ptem_spark.models.authors.shard import Shard, State
from ptem_spark.models.base import (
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
from ptem_spark.models.completion import completion
from ptem_spark.models.convergence import MAX_MOVED, moved_share
from ptem_spark.models.start import Starter
from ptem_spark.models.summary import Diagnostics, LogJoint
from ptem_spark.settings import Settings

WARM_SWEEPS, SETTLING_SWEEPS, RANDOM_SWEEPS = 15, 45, 150
MEASUREMENTS = 20
WORTH_A_DOUBLING = 0.005
"""A search by perplexity wants twice the topics to lower it by at least this share."""


class AuthorModel(Model[Round, Assessment]):
    round_type, assessment_type, round_name = Round, Assessment, "round"
    trial_rounds = 0

    def __init__(self, corpus: Corpus, settings: Settings) -> None:
        super().__init__(corpus, settings)
        self.starter = Starter()

    @property
    def shard_code(self) -> ShardCode:
        return ShardCode(
            partial(Shard, model=self.settings.model),
            State,
            (*steps.STEPS, shard_tables.totals),
            shard_tables.shard_parts,
        )

    def start(self, stage: Stage, trial: Round | None, is_warm: bool) -> Round:
        """A trial is too short to be worth continuing."""
        if stage.problem.is_trial:
            stage = replace(stage, name=f"{self.settings.model}-search{stage.problem.topic_count}")
        stage.begin("start", None)
        sweeps = RANDOM_SWEEPS if self.settings.start == "random" else SETTLING_SWEEPS
        self.starter.start(chain := Chain(stage), is_warm, WARM_SWEEPS if is_warm else sweeps)
        chain.inherit_ids()
        return Round(sweeps=chain.sweeps, **chain.carried)

    def advance(self, stage: Stage, last: Round) -> Round:
        draws = max(min(self.settings.draws, self.settings.max_sweeps - last.sweeps), 1)
        stage.begin(f"from sweep {last.sweeps}", draws)
        chain = Chain(stage, last)
        stage.engine.run(steps.begin_draws, topic_count=stage.problem.topic_count)
        measured = measured_draws(draws, MEASUREMENTS)
        log_joints, word_probabilities, seconds = [], np.zeros(chain.word_topic.shape), 0.0
        for draw in range(draws):
            started = time.perf_counter()
            chain.sweep()
            seconds += time.perf_counter() - started
            if draw in measured:
                log_joints.append(chain.measure())
                chain.add_word_probabilities(word_probabilities)
        moved = moved_share(stage.engine.run(steps.end_draws))
        return Round(
            sweeps=last.sweeps + draws,
            next_number=last.next_number + 1,
            log_joints=np.array(log_joints),
            moved=moved,
            word_probabilities=word_probabilities / len(measured),
            sweep_seconds=seconds / draws,
            converged=draws == self.settings.draws and moved <= MAX_MOVED,
            **chain.carried,
        )

    def end_round(self, stage: Stage, done: Round, is_last: bool) -> None:
        if not is_last:
            stage.engine.run(steps.forget_draws)

    def assess(self, stage: Stage, last: Round) -> Assessment:
        if stage.problem.is_trial:
            chain = Chain(stage, last)
            heldout = HeldOut.by_hash(self.corpus, stage.problem.share).log_likelihood(chain)
            words, completed = chain.word_probabilities(), completion(chain)
            price = 0.0 if self.settings.topic_counts else WORTH_A_DOUBLING
            loss = float(np.nan_to_num(-heldout)) + price * math.log2(stage.problem.topic_count)
        else:
            words, heldout, completed = last.word_probabilities, math.nan, math.nan
            loss = -float(last.log_joints.mean())
        return Assessment(
            loss=loss,
            criterion=float(np.exp(-heldout)),
            heldout_log_likelihood=heldout,
            completion=completed,
            coherence=coherence_of(stage.engine, self.corpus, words),
        )

    def summarize(self, fit: Fit[Round, Assessment], stages: Stages, progress: Progress) -> Result:
        last = fit.chosen.last
        measured = len(fit.chosen.last.log_joints)
        totals = stages.apply(
            lambda engine: engine.run(shard_tables.totals, measured=measured), fit.chosen.stage
        )
        by_author = totals["authors"].dense()
        tokens = by_author.sum(axis=0)
        diagnostics = Diagnostics(
            convergence=last.convergence(),
            log_joint=LogJoint(mean=last.log_joints.mean(), trace=last.log_joints.tolist()),
            chains=fit.chains_entry(log_joints=[-chain.assessment.loss for chain in fit.chains]),
        )
        return Result(
            fit.summary(),
            diagnostics,
            {},
            {
                "threads": totals["threads"],
                "tokens": tokens // shard_tables.PRECISION,
                "share": tokens / tokens.sum(),
            },
            user_tables.user_parts(self.corpus.people, by_author, last.alpha),
            fit.chosen.stage,
            {
                "measured": measured,
                "alpha": last.alpha,
                "eta": self.settings.eta,
                "text_question_ids": self.corpus.has_text_question_ids,
            },
            {"top_authors": user_tables.AUTHOR_ORDER, "best_interactions": shard_tables.PAIR_ORDER},
        )


MODEL = AuthorModel
