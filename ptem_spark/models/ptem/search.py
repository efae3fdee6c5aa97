"""Which numbers of topics to try."""

import math
from collections.abc import Callable

RESOLUTION = 1.15
"""The search stops when the best count's neighbours are within this factor of it."""


def _between(low: int, high: int) -> set[int]:
    middle = min(max(round(math.sqrt(low * high)), low + 1), high - 1)
    return {middle} if high - low > 1 and high > low * RESOLUTION else set()


def next_counts(eaic: dict[int, float], most: int) -> set[int]:
    """Past an edge if the best count is at one, else between it and its neighbours."""
    tried = sorted(eaic)
    best = min(tried, key=eaic.__getitem__)
    if best == tried[-1] and best < most:
        return {min(2 * best, most)}
    if best == tried[0] and best > 1:
        return {best // 2}
    place = tried.index(best)
    below = _between(tried[place - 1], best) if place else set()
    return below | (_between(best, tried[place + 1]) if best < tried[-1] else set())


def search(eaic_of: Callable[[int], float], answers: int, most: int) -> None:
    """Calls `eaic_of` until the lowest value has been bracketed closely."""
    guess = 2 ** round(math.log2(answers) / 3)
    wanted = {min(max(count, 1), most) for count in (guess // 2, guess, 2 * guess)}
    eaic: dict[int, float] = {}
    while wanted:
        eaic |= {count: eaic_of(count) for count in sorted(wanted)}
        wanted = next_counts(eaic, most)
