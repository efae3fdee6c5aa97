"""Which numbers of topics to try, and which is the best."""

import math
from collections.abc import Callable

from ptem_spark.corpus.corpus import Corpus
from ptem_spark.models.base import Assessment, Problem

MOST_SEARCHED_TOPICS = 512
RESOLUTION = 1.15
"""`auto` ends once the best number of topics has neighbours within this factor of it."""
TRAINING_SHARES = {"heldout": 0.8, "paper": 0.9}
DOUBLING_GAIN = 0.2
"""Far past the usual number of topics, completion must grow as this power of K to be worth more."""
USUAL_TOPICS = 1.2
"""Times the cube root of the answers."""
LEAST_COMPLETION = 0.01


def usual_topics(corpus: Corpus) -> float:
    return float(USUAL_TOPICS * corpus.answers ** (1 / 3))


def loss(problem: Problem, found: Assessment) -> float:
    """Of a trial. The lowest is chosen.

    On a real site completion rises with K long after the topics are too many to read. So topics
    have a price, which is slight up to the number that is usual for a site of this size.
    """
    if problem.settings.choose_by == "paper":
        return found.loss
    price = DOUBLING_GAIN * math.log(math.hypot(problem.topic_count, usual_topics(problem.corpus)))
    return float(price - math.log(found.completion + LEAST_COMPLETION))


def next_counts(losses: dict[int, float], fewest: int, most: int) -> set[int]:
    """Past an edge if the best count is at one, else between it and its neighbours."""

    def between(low: int, high: int) -> set[int]:
        middle = min(max(round(math.sqrt(low * high)), low + 1), high - 1)
        return {middle} if high - low > 1 and high > low * RESOLUTION else set()

    tried = sorted(losses)
    best = min(tried, key=losses.__getitem__)
    if best == tried[-1] and best < most:
        return {min(2 * best, most)}
    if best == tried[0] and best > fewest:
        return {max(best // 2, fewest)}
    place = tried.index(best)
    below = between(tried[place - 1], best) if place else set()
    return below | (between(best, tried[place + 1]) if best < tried[-1] else set())


def try_counts(
    losses_of: Callable[[list[int]], list[float]], given: list[int], documents: int, fewest: int = 1
) -> None:
    """Calls `losses_of` for the given counts, or with none given for those of a search."""
    most, guess = min(MOST_SEARCHED_TOPICS, documents), 2 ** round(math.log2(documents) / 3)
    wanted = set(given) or {
        min(max(count, fewest), most) for count in (guess // 2, guess, 2 * guess)
    }
    losses: dict[int, float] = {}
    while wanted:
        losses |= dict(zip(sorted(wanted), losses_of(sorted(wanted)), strict=True))
        wanted = set() if given else next_counts(losses, fewest, most)
