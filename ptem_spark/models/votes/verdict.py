"""Whether votes follow popularity, in plain words."""

import math
from collections.abc import Iterator

from ptem_spark.models.summary import Effect, Verdict
from ptem_spark.models.votes.estimation import Interval
from ptem_spark.models.votes.robustness import AS_OF, PLACEBO, Variant
from ptem_spark.models.votes.terms import FEW_POINTS, MANY_POINTS, Form

HEADLINES = {
    "positive": "Votes follow popularity.",
    "negative": "Popular users get fewer votes than their skill predicts.",
    "none": "There is no clear sign that votes follow popularity.",
    "unknown": "Popularity varies too little between users to tell whether votes follow it.",
}
FINDINGS = ("no clear effect", "a positive effect", "a negative effect")
"""By the sign."""
VARIANTS = {
    "log_points": "counting the log of points",
    "points_a_day": "counting points a day",
    "curve": "a flexible curve",
    AS_OF: "counting only the votes cast before each answer",
    "with_visibility": "allowing for the question's visibility",
    "early": "the earlier half of the answers",
    "late": "the later half of the answers",
}
WIDEST_USEFUL, SLIGHT = 25, 5
"""In percent per tenfold."""
AUTHORS = f"an author who has {MANY_POINTS} points", f"an equally good one who has {FEW_POINTS}"


def _amount(percent: float) -> str:
    return f"{abs(percent):.{int(abs(percent) < 10)}f}% {'more' if percent >= 0 else 'fewer'}"


def _sizes(size: Interval, main: Effect, is_conclusive: bool) -> Iterator[str]:
    span = f"from {_amount(size.low)} to {_amount(size.high)}"
    bound = math.ceil(max(-size.low, size.high))
    if size.sign:
        slight = "The difference is slight: " if bound <= SLIGHT else ""
        said = f"{slight}{AUTHORS[0]} gets {_amount(size.estimate)} votes than {AUTHORS[1]}"
        yield f"{said[0].upper()}{said[1:]} (95% interval {span})."
        yield (
            f"A user at the 90th percentile of popularity gets {_amount(main.percent_more_votes)} "
            "votes than the median user."
        )
    elif is_conclusive:
        yield f"Any effect is under {bound}%: {AUTHORS[0]} gets {span} votes than {AUTHORS[1]}."
    else:
        could = f"could get anything {span} votes"
        yield f"This site is too small to tell: {AUTHORS[0]} {could} than {AUTHORS[1]}."


def disagrees(variant: Variant, size: Interval) -> bool:
    """It reaches another conclusion than the headline, and not only for lack of precision."""
    own = variant.size
    if variant.name == PLACEBO:
        return own.sign == size.sign != 0
    is_apart = own.sign != size.sign and not own.low <= size.estimate <= own.high
    return variant.name in VARIANTS and variant.is_plausible and is_apart


def _doubts(size: Interval, variants: list[Variant]) -> Iterator[str]:
    against = [variant for variant in variants if disagrees(variant, size)]
    if any(variant.name == PLACEBO for variant in against):
        yield (
            "But the placebo test fails: points that authors earn only later, which cannot be a "
            "cause, also go with their votes. Skill that changes over time may be all that this shows."
        )
    if others := [variant for variant in against if variant.name != PLACEBO]:
        found = (f"{VARIANTS[other.name]} shows {FINDINGS[other.size.sign]}" for other in others)
        yield f"Other ways to measure it disagree: {'; '.join(found)}."


def verdict(
    main: Effect, as_of: Effect | None, form: Form, variants: list[Variant], paper_sign: int
) -> Verdict:
    """The first of `variants` is the headline."""
    sentences, size = [HEADLINES[main.effect]], variants[0].size
    is_known = main.effect != "unknown"
    is_conclusive = is_known and (size.sign != 0 or max(-size.low, size.high) <= WIDEST_USEFUL)
    if is_known:
        sentences += [*_sizes(size, main, is_conclusive), *_doubts(size, variants)]
        if paper_sign != size.sign:
            sentences.append(
                f"The paper's model shows {FINDINGS[paper_sign]}, but it does not allow for users "
                "who are good at everything."
            )
        if size.sign:
            sentences.append("This is an association, not proof of cause.")
    return Verdict(
        **dict(main), text=" ".join(sentences), form=form, is_conclusive=is_conclusive, as_of=as_of
    )
