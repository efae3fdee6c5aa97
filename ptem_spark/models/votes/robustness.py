"""The adjusted model with one choice changed at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ptem_spark.common.arrays import Array
from ptem_spark.engines.base import Engine
from ptem_spark.models.votes.effects import TENFOLD, in_percent, per_tenfold, size_of
from ptem_spark.models.votes.estimation import Estimates, Interval, estimate, profiled
from ptem_spark.models.votes.headline import CLEARLY_BETTER, CONTROLS, Headline, lead
from ptem_spark.models.votes.survey import Survey
from ptem_spark.models.votes.terms import OF_AUDIENCE, OF_THREAD_VOTES

HEADLINE, AS_OF, PLACEBO = "headline", "as_of", "placebo"
ANSWERS_FOR_PARABOLA = 10_000
"""A variant's interval matters less than the headline's, so it is profiled on smaller sites only."""


class Variant(NamedTuple):
    name: str
    size: Interval
    """In percent per tenfold."""
    answers: int
    is_plausible: bool = True
    """False for a form that fits clearly worse than the chosen one."""


def placebo(engine: Engine, chosen: Estimates, survey: Survey) -> Variant:
    """Later points cannot cause votes, but they share the author's drifting skill with them."""
    known = {name: value for name, value in chosen.by_name.items() if name.startswith("popularity")}
    found = estimate(engine, chosen.design.with_(known_effect=known), chosen, known)
    size = found.interval({"later_points": float(np.diff(np.log1p(TENFOLD))[0])})
    return Variant(PLACEBO, in_percent(size), survey.answers)


def _by_group(
    engine: Engine, headline: Headline, survey: Survey, split: str, sizes: dict[str, int]
) -> Iterator[Variant]:
    """A group has too few answers for a curve of its own."""
    base = headline.standing[-1]
    base = headline.forms["log_points"] if base.design.form == "curve" else base
    slopes = {f"popularity_{group}": base.by_name["popularity"] for group in range(len(sizes))}
    design = base.design.with_(split=split)
    found = estimate(engine, design, base.starting(slopes))
    for group, (name, answers) in enumerate(sizes.items()):
        if answers:
            yield Variant(name, per_tenfold(found, survey, f"_{group}"), answers)


def fit_variants(
    engine: Engine, headline: Headline, survey: Survey, topic_sizes: Array | None
) -> tuple[list[Variant], Estimates | None]:
    """Also gives the as-of model, if votes have dates. `topic_sizes` asks for a row for each topic."""
    # While the log form stands, a variant in another form would seem surer than the headline.
    chosen, base, answers = headline.chosen, headline.standing[-1], survey.answers

    def finished(found: Estimates) -> Estimates:
        is_due = answers < ANSWERS_FOR_PARABOLA and all(
            found is not own for own in headline.standing
        )
        return profiled(engine, found) if is_due else found

    def varied(**changes: object) -> Estimates:
        return finished(estimate(engine, base.design.with_(**changes), base))

    variants = [Variant(HEADLINE, size_of(headline.standing, survey), answers)]
    for form, found in headline.forms.items():
        if found is not chosen or base is not chosen:
            is_plausible = lead(chosen, found, survey) < CLEARLY_BETTER
            variants.append(
                Variant(form, per_tenfold(finished(found), survey), answers, is_plausible)
            )
    as_of = varied(is_as_of=True) if "points_as_of" in survey.varying else None
    if as_of:
        variants.append(Variant(AS_OF, per_tenfold(as_of, survey), answers))
    visible = varied(terms=(*CONTROLS, *OF_AUDIENCE, *OF_THREAD_VOTES))
    variants.append(Variant("with_visibility", per_tenfold(visible, survey), answers))
    halves = {"early": answers - survey.late_answers, "late": survey.late_answers}
    variants += [
        *_by_group(engine, headline, survey, "time", halves),
        placebo(engine, base, survey),
    ]
    if topic_sizes is not None:
        topics = {f"topic_{topic}": int(size) for topic, size in enumerate(topic_sizes)}
        variants += _by_group(engine, headline, survey, "topic", topics)
    return variants, as_of
