"""Which numbers of topics to try."""

import math
from collections.abc import Callable

MOST_SEARCHED_TOPICS = 512


def next_counts(losses: dict[int, float], most: int, resolution: float) -> set[int]:
    """Past an edge if the best count is at one, else between it and its neighbours."""

    def between(low: int, high: int) -> set[int]:
        middle = min(max(round(math.sqrt(low * high)), low + 1), high - 1)
        return {middle} if high - low > 1 and high > low * resolution else set()

    tried = sorted(losses)
    best = min(tried, key=losses.__getitem__)
    if best == tried[-1] and best < most:
        return {min(2 * best, most)}
    if best == tried[0] and best > 1:
        return {best // 2}
    place = tried.index(best)
    below = between(tried[place - 1], best) if place else set()
    return below | (between(best, tried[place + 1]) if best < tried[-1] else set())


def try_counts(
    loss_of: Callable[[int], float], given: list[int], documents: int, resolution: float = 1.15
) -> None:
    """Calls `loss_of` for each given count.

    With none given, it searches until the best count's neighbours are within a factor of
    `resolution` of it.
    """
    most, guess = min(MOST_SEARCHED_TOPICS, documents), 2 ** round(math.log2(documents) / 3)
    wanted = set(given) or {min(max(count, 1), most) for count in (guess // 2, guess, 2 * guess)}
    losses: dict[int, float] = {}
    while wanted:
        losses |= {count: loss_of(count) for count in sorted(wanted)}
        wanted = set() if given else next_counts(losses, most, resolution)
