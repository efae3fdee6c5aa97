"""Replays a site's newest questions, with an index that is frozen or takes in each day's posts."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptem_spark.common.units import MICROS_PER_DAY
from ptem_spark.corpus.discussions import Discussions
from ptem_spark.corpus.gathering import gather
from ptem_spark.evaluation.questions import HeldOutQuestions
from ptem_spark.evaluation.routing import baseline_scores
from ptem_spark.files.location import Location
from ptem_spark.routing.chances import chances_of
from ptem_spark.routing.features import blend, ranks_of, without_askers
from ptem_spark.routing.history import terms_of
from ptem_spark.routing.match import LEAST_MATCH
from ptem_spark.routing.router import NOBODY, Router, leading
from ptem_spark.routing.topic_classifier import softmax
from tests.preparing import posts_in

NONE_GONE = pa.schema({"id": "string", "is_question": "bool"}).empty_table()


def all_posts(spark, source, scratch):
    with posts_in(spark, source, scratch) as posts:
        return Discussions.of(
            gather(posts.named(posts.thread_rows()), Location.of(scratch) / "all")
        )


def _judge(router, posts, threads, found, prefix, with_baselines):
    seen, rows = router.evidence, posts.rows.take(posts.starts[threads])
    counts = seen.history.terms.count(terms_of(rows, router.rules))
    held = HeldOutQuestions.of(seen, posts, threads, counts)
    matches = iter(router.matches(rows))
    for questions, best, responded in held.batches():
        has_match = (match := np.fromiter(matches, float, len(best))) >= LEAST_MATCH
        methods = {"router": blend(router.features.of(questions), router.weights)}
        methods |= baseline_scores(seen, questions) if with_baselines else {}
        for name, scores in methods.items():
            scores = without_askers(scores, seen, questions)
            is_named = (best != NOBODY) & (has_match | (name != "router"))
            found[prefix + name] += list(is_named / ranks_of(scores, best))
            if name == "router":
                picks = leading(scores, 10)
                chances = chances_of(softmax(scores), router.calibration) * match[:, None]
                found[prefix + "chances"] += list(np.take_along_axis(chances, picks, 1).ravel())
                found[prefix + "answered"] += list(np.take_along_axis(responded, picks, 1).ravel())
                found[prefix + "matches"] += list(has_match)


def replay(run, posts, cut, days=1):
    """For each method, the reciprocal rank of every later question's best responder, or 0."""
    frozen, found = Router.open(run), defaultdict(list)
    history, asked = frozen.evidence.history, posts.time[posts.starts]
    is_question = posts.is_question[posts.starts]
    _judge(frozen, posts, np.flatnonzero(is_question & (asked >= cut)), found, "frozen ", False)
    taken = cut
    for start in range(cut, asked.max() + 1, days * MICROS_PER_DAY):
        threads = np.flatnonzero(
            is_question & (asked >= start) & (asked < start + days * MICROS_PER_DAY)
        )
        if len(threads):
            new = posts.rows.filter((pc.field("time") >= taken) & (pc.field("time") < start))
            history, taken = history.with_posts(new, NONE_GONE, frozen.rules), start
            router = replace(frozen, features=Router.features_of(run, history))
            _judge(router, posts, threads, found, "", True)
    return {name: np.array(values) for name, values in found.items()}
