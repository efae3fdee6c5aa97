"""Dates that cannot be the site's. One such would move popularity's origin, or the router's present."""

from dataclasses import dataclass
from itertools import pairwise

from ptem_spark.common.run_warnings import RunWarning, counted, warning
from ptem_spark.common.units import MICROS_PER_DAY, spelled

LONGEST_SILENCE, TIMES_USUAL_SILENCE = 730 * MICROS_PER_DAY, 4
FIRST_FORUM = 4018 * MICROS_PER_DAY
"""1981. Systems write 1900, 1970 or 1980 for a date that they lack."""
FEW_POSTS, FEW_SHARE, LARGEST_SHARE = 10, 0.005, 0.1


@dataclass(frozen=True, order=True)
class Span:
    """Some posts, and the times of the first and the last."""

    first: int
    last: int
    posts: int


def _joined(spans: list[Span]) -> Span:
    return Span(
        min(s.first for s in spans), max(s.last for s in spans), sum(s.posts for s in spans)
    )


def _runs(spans: list[Span], longest_gap: int) -> list[Span]:
    runs: list[Span] = []
    for span in sorted(spans):
        goes_on = runs and span.first - runs[-1].last <= longest_gap
        runs.append(_joined([runs.pop(), span]) if goes_on else span)
    return runs


def _eras(spans: list[Span]) -> list[Span]:
    """They lie years apart, and much further than the posts of a quiet site usually do."""
    main = max(_runs(spans, LONGEST_SILENCE), key=lambda era: era.posts)
    busy = _runs([span for span in spans if main.first <= span.first <= main.last], 0)
    usual = max((later.first - earlier.last for earlier, later in pairwise(busy)), default=0)
    return _runs(spans, max(LONGEST_SILENCE, TIMES_USUAL_SILENCE * usual))


def lifetime(spans: list[Span], now: int) -> Span:
    """The posts that are not strays. No span may have posts on both sides of `now`."""
    eras, total = _eras(spans), sum(span.posts for span in spans)
    few = min(max(FEW_POSTS, FEW_SHARE * total), LARGEST_SHARE * total)
    # However many posts share one far-off day, that day stands for a missing date.
    real = [
        era
        for era in eras
        if era.posts > few
        and era.last - era.first > MICROS_PER_DAY
        and era.last >= FIRST_FORUM
        and era.first <= now
    ]
    whole = _joined(
        real or [max(eras, key=lambda era: (era.posts, FIRST_FORUM <= era.last <= now))]
    )
    within = [span for span in spans if whole.first <= span.first <= whole.last]
    past = [span for span in within if span.last <= now]
    future = sum(span.posts for span in within if span.last > now)
    return _joined(past if past and future <= max(LARGEST_SHARE * total, 1) else within)


def date_warnings(spans: list[Span], kept: Span, now: int) -> list[RunWarning]:
    found, dates = [], f"{spelled(kept.first)} to {spelled(kept.last)}"
    if strays := [span for span in spans if not kept.first <= span.first <= kept.last]:
        text = (
            f"The job set aside {counted(_joined(strays).posts, 'post')} dated in the future or years "
            f"away from the site's others ({dates}), such as {spelled(min(strays).first)}. "
            "If the dates are right, give --keep-stray-dates."
        )
        found.append(warning("stray_dates", text))
    if kept.last > now or kept.last < FIRST_FORUM:
        fault = "ends in the future" if kept.last > now else "is too early for a forum"
        text = (
            f"The posts are dated {dates}, which {fault}. Popularity and routing depend on these "
            "dates, so check the unit and the spelling of creation_date."
        )
        found.append(warning("doubtful_dates", text))
    return found
