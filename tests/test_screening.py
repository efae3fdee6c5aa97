"""The rules for stray dates and placeholder owners, without Spark."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptem_spark.common.units import MICROS_PER_DAY
from ptem_spark.corpus.placeholders import OtherOwners, stands_for_nobody
from ptem_spark.corpus.stray_dates import Span, date_warnings, lifetime


def time(year):
    return round((year - 1970) * 365.25 * MICROS_PER_DAY)


def active(first, last, posts_a_quarter=100):
    return [Span(time(y), time(y + 0.24), posts_a_quarter) for y in np.arange(first, last, 0.25)]


def on(year, posts=1):
    return [Span(time(year), time(year), posts)]


NOW = time(2027)


@pytest.mark.parametrize(
    "sound, strays, codes",
    [
        (active(2015, 2020), [], []),
        (active(2015, 2020), on(1970) + on(2010) + on(2024) + on(20000), ["stray_dates"]),
        (active(2015, 2020), on(1970, 5000), ["stray_dates"]),
        (active(2015, 2020), on(2000, 500) + active(2040, 2041), ["stray_dates"]),
        (active(2022, 2027), on(2027.3, 50), ["stray_dates"]),
        (active(2008, 2009, 20) + active(2015, 2020), [], []),
        (on(2014) + active(2015, 2020) + on(2021.5), [], []),
        (on(2010, 9) + on(2011, 9) + on(2012.5, 9) + on(2015.5), [], []),
        (on(2020, 300), on(2005) + on(2005.5), ["stray_dates"]),
        (active(2020, 2040), [], ["doubtful_dates"]),
        (active(1970, 1971), [], ["doubtful_dates"]),
    ],
    ids=[
        *("clean", "a few", "most are 1970", "many", "soon", "revived", "under two years"),
        *("sparse", "one day", "simulated", "another unit"),
    ],
)
def test_which_dates_are_strays(sound, strays, codes):
    kept = lifetime(sound + strays, NOW)
    assert kept == Span(sound[0].first, sound[-1].last, sum(span.posts for span in sound))
    assert [found["code"] for found in date_warnings(sound + strays, kept, NOW)] == codes


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(1, 2011) | st.floats(2024, 9999), max_size=10), st.randoms())
def test_a_few_far_off_dates_never_change_a_sites_lifetime(years, random):
    spans = active(2015, 2020) + [span for year in years for span in on(year)]
    random.shuffle(spans)
    assert lifetime(spans, NOW) == lifetime(active(2015, 2020), NOW)


NAMES, NUMBERS, FROM_ZERO = (
    OtherOwners(*kind, most_answers=40) for kind in ((False, False), (True, False), (True, True))
)


@pytest.mark.parametrize(
    "owner, answers, others, verdict",
    [
        ("[Deleted]", 1, None, True),
        ("0", 500, None, False),
        ("0", 1, NUMBERS, True),
        ("0", 1, NAMES, True),
        ("0", 40, FROM_ZERO, False),
        ("0", 50, FROM_ZERO, None),
        ("0", 80, FROM_ZERO, True),
        ("0", 80, OtherOwners(True, True, 40, some_are_missing=True), None),
        ("nan", 1, NUMBERS, True),
        ("Nan", 500, NAMES, None),
        ("Ghost", 10, NAMES, False),
        ("ghost", 500, NAMES, True),
    ],
)
def test_which_owners_are_placeholders(owner, answers, others, verdict):
    assert stands_for_nobody(owner, answers, others) is verdict
