"""The adjusted model: the effect of popularity, net of all that fame cannot itself move."""

from typing import NamedTuple

import numpy as np

from ptem_spark.engines.base import Engine
from ptem_spark.models.votes.estimation import Estimates, Start, estimate, profiled
from ptem_spark.models.votes.survey import Survey
from ptem_spark.models.votes.terms import OF_AUTHOR, OF_CAREER, OF_KIND, OF_TIMING, Form

CONTROLS = (*OF_AUTHOR, *OF_CAREER, *OF_TIMING, *OF_KIND)
HANDICAPS: dict[Form, float] = {"log_points": 0, "points_a_day": 1, "curve": 6}
CLEARLY_BETTER = 4
"""Both are in log likelihood."""
ANSWERS_FOR_PARABOLA = 100_000
ANSWERS_FOR_LEAD = 100_000


def lead(one: Estimates, other: Estimates, survey: Survey) -> float:
    """In log likelihood, of one form over another.

    No model is exact, and with enough answers a form gains a lead by following that misfit alone.
    So a larger site's lead counts as that of ANSWERS_FOR_LEAD of its answers.
    """
    return (one.log_likelihood - other.log_likelihood) * min(ANSWERS_FOR_LEAD / survey.answers, 1)


class Headline(NamedTuple):
    chosen: Estimates
    forms: dict[Form, Estimates]
    standing: list[Estimates]
    """The chosen form, and the log form unless it is clearly worse. The interval spans both.

    Taking the best form's interval alone would find effects that are not there.
    """


def fit_headline(engine: Engine, survey: Survey) -> Headline:
    """Every form starts from no effect. Far from there is a false peak, at which nobody has skill."""
    design = survey.design.with_(terms=CONTROLS)
    neutral = estimate(
        engine, design, Start({"intercept": survey.log_mean}, np.zeros(design.topic_count))
    )
    forms = {form: estimate(engine, design.with_(form=form), neutral) for form in HANDICAPS}
    leads = {form: lead(found, forms["log_points"], survey) for form, found in forms.items()}
    best = max(forms, key=lambda form: leads[form] - HANDICAPS[form])
    standing = [best]
    if best != "log_points" and leads[best] < CLEARLY_BETTER:
        standing.append("log_points")
    if survey.answers < ANSWERS_FOR_PARABOLA:
        forms |= {form: profiled(engine, forms[form]) for form in sorted(standing)}
    return Headline(forms[best], forms, [forms[form] for form in standing])
