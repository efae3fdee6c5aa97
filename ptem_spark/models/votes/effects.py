"""The size of popularity's effect, in percent more votes."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ptem_spark.common.arrays import Array
from ptem_spark.models.summary import Effect
from ptem_spark.models.votes.estimation import Estimates, Interval
from ptem_spark.models.votes.survey import Survey
from ptem_spark.models.votes.terms import FEW_POINTS, MANY_POINTS, shaped

LARGEST_LOG_RATIO = 20.0
TENFOLD = np.array([FEW_POINTS, MANY_POINTS], np.float64)


def in_percent(logs: Interval) -> Interval:
    return Interval(*(100 * math.expm1(min(value, LARGEST_LOG_RATIO)) for value in logs))


def _between(found: Estimates, points: Array, points_a_day: Array, suffix: str = "") -> Interval:
    """In log votes, from the first of two authors to the second."""
    assert found.design.form
    terms = shaped(found.design.form, points, points_a_day).items()
    return found.interval({name + suffix: high - low for name, (low, high) in terms})


def _tenfold_logs(found: Estimates, survey: Survey, suffix: str = "") -> Interval:
    """Points a day are taken on the day of the median answer."""
    return _between(found, TENFOLD, TENFOLD / survey.typical_days, suffix)


def per_tenfold(found: Estimates, survey: Survey, suffix: str = "") -> Interval:
    return in_percent(_tenfold_logs(found, survey, suffix))


def _spanning(sizes: Iterable[Interval]) -> Interval:
    estimates, lows, highs = zip(*sizes, strict=True)
    return Interval(estimates[0], min(lows), max(highs))


def size_of(standing: list[Estimates], survey: Survey) -> Interval:
    """Per tenfold: the first model's, with an interval that spans those of all."""
    return _spanning(per_tenfold(found, survey) for found in standing)


def spanning(standing: list[Estimates], survey: Survey) -> Estimates:
    """The first model, with its interval for popularity widened as far as the verdict's is."""
    found, sizes = standing[0], [_tenfold_logs(own, survey) for own in standing]
    middle, low, high = _spanning(sizes)
    error = (middle - sizes[0].low) / found.reaches[0]
    return replace(found, reaches=((middle - low) / error, (high - middle) / error))


def effect_of(standing: list[Estimates], survey: Survey) -> Effect:
    names = [name + "_as_of" * standing[0].design.is_as_of for name in ("points", "popularity")]
    points, popularity = (survey.users[name] for name in names)
    by_rank = in_percent(_spanning(_between(found, points, popularity) for found in standing))
    tenfold = size_of(standing, survey)
    return Effect(
        effect=("none", "positive", "negative")[tenfold.sign]
        if names[0] in survey.varying
        else "unknown",
        percent_more_votes=by_rank.estimate,
        ci_low=by_rank.low,
        ci_high=by_rank.high,
        percent_per_tenfold=tenfold.estimate,
        tenfold_ci_low=tenfold.low,
        tenfold_ci_high=tenfold.high,
        median_popularity=popularity[0],
        popularity_90th_percentile=popularity[1],
        median_points=points[0],
        points_90th_percentile=points[1],
    )
