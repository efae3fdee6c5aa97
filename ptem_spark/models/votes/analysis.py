"""All the vote models of a fit, as one stage."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from ptem_spark.common.arrays import Array, Arrays, Row
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.engines.base import Engine
from ptem_spark.models.ptem.coefficients import Coefficient
from ptem_spark.models.ptem.shard import Shard, State
from ptem_spark.models.summary import Verdict, VoteCheck, VoteModel
from ptem_spark.models.votes import check, steps, survey, user_effects
from ptem_spark.models.votes.effects import effect_of, spanning
from ptem_spark.models.votes.estimation import MAX_CHANGE, QUANTILE, Estimates, Interval
from ptem_spark.models.votes.headline import fit_headline
from ptem_spark.models.votes.nested import VARIANCES
from ptem_spark.models.votes.robustness import fit_variants
from ptem_spark.models.votes.verdict import disagrees, verdict


class Analysis(BaseModel, frozen=True):
    """It is empty for a site with too few votes."""

    coefficients: list[Coefficient] = []
    robustness: list[Row] = []
    verdict: Verdict | None = None
    vote_model: VoteModel | None = None
    check: VoteCheck | None = None
    change: float | None = None
    """The largest last step of the models that are published, in standard errors."""
    average_answer: float = 0.0
    """The expertise of its author."""

    @property
    def converged(self) -> bool:
        return self.change is None or self.change < MAX_CHANGE


@dataclass(frozen=True)
class SavedAnalysis:
    json: Array

    @classmethod
    def of(cls, analysis: Analysis) -> SavedAnalysis:
        return cls(np.frombuffer(analysis.model_dump_json().encode(), np.uint8))

    def opened(self) -> Analysis:
        return Analysis.model_validate_json(self.json.tobytes())


def end_votes(shard: Shard, state: State) -> Arrays:
    del state.cells, state.cell_users, state.cell_topics, state.site_values, state.site_noises
    return {}


STEPS = (*steps.STEPS, *survey.STEPS, *user_effects.STEPS, check.tally_predictions, end_votes)


def coefficient_rows(model: str, found: Estimates) -> list[Coefficient]:
    """A variance is given as a standard deviation. A term that was held fixed gets no row."""
    rows = []
    for name in sorted(found.names, key=lambda name: name not in ("popularity", *VARIANCES)):
        error, values = found.error(name), found.term(name)
        if error and name in VARIANCES:
            values = Interval(*np.sqrt(np.maximum(values, 0)).tolist())
            error = (values.high - values.low) / (2 * QUANTILE)
        if error:
            rows.append(Coefficient(model, name, values.estimate, error, values.low, values.high))
    return rows


def analyse(
    engine: Engine, corpus: Corpus, topic_sizes: Array, by_topic: bool, paper_sign: int
) -> Analysis:
    """On the shards' present topics. Leaves each user's estimates in the state."""
    engine.run(steps.begin_votes)
    known = survey.survey(engine, corpus, len(topic_sizes))
    chosen = (headline := fit_headline(engine, known)).chosen
    variants, as_of = fit_variants(engine, headline, known, topic_sizes if by_topic else None)
    expertise, average_answer = user_effects.fit_expertise(engine, chosen)
    predicting, prediction = user_effects.fit_prediction(engine, chosen)
    checked = check.check_votes(engine, predicting)
    engine.run(end_votes)
    models = {"adjusted": spanning(headline.standing, known)} | (
        {"adjusted_as_of": as_of} if as_of else {}
    )
    effects = effect_of(headline.standing, known), effect_of([as_of], known) if as_of else None
    assert chosen.design.form
    return Analysis(
        coefficients=[row for pair in models.items() for row in coefficient_rows(*pair)],
        robustness=[
            dict(zip(("percent_per_tenfold", "ci_low", "ci_high"), row.size, strict=True))
            | {
                "variant": row.name,
                "answers": row.answers,
                "disagrees": disagrees(row, variants[0].size),
            }
            for row in variants
        ],
        verdict=verdict(*effects, chosen.design.form, variants, paper_sign),
        vote_model=VoteModel(
            has_topical_expertise=chosen.term("expertise").low > 0, prediction=prediction
        ),
        check=checked,
        change=max(found.change for found in (chosen, expertise, predicting)),
        average_answer=average_answer,
    )
