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
ANSWERS_FOR_PARABOLA = ANSWERS_FOR_LEAD = 100_000


def is_clear(lead: float, answers: int) -> bool:
    """Whether a form is clearly better than another.

    No model is exact, and with enough answers a form gains a lead by following that misfit alone.
    So a larger site needs as much of a lead for each answer as one of ANSWERS_FOR_LEAD does.
    """
    return lead >= CLEARLY_BETTER * max(answers / ANSWERS_FOR_LEAD, 1)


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
    best = max(forms, key=lambda form: forms[form].log_likelihood - HANDICAPS[form])
    lead = forms[best].log_likelihood - forms["log_points"].log_likelihood
    standing = [best]
    if best != "log_points" and not is_clear(lead, survey.answers):
        standing.append("log_points")
    if survey.answers < ANSWERS_FOR_PARABOLA:
        forms |= {form: profiled(engine, forms[form]) for form in sorted(standing)}
    return Headline(forms[best], forms, [forms[form] for form in standing])
