"""The router against five baselines, and against itself with parts taken away."""

from ptem_spark.evaluation.exam import Exam
from ptem_spark.evaluation.metrics import Tally
from ptem_spark.routing.features import GROUPS, Features, Topics, blend, without_askers
from ptem_spark.routing.learning import learn
from ptem_spark.routing.topic_lens import TopicLens
from ptem_spark.settings import Settings

ROUTER = "router"
RECENCY_HALF_LIFE = 60


def examine_routing(
    exam: Exam, lenses: dict[str, TopicLens], settings: Settings
) -> tuple[Tally, Tally]:
    """The router has PTEM's topics, as after a default fit."""
    seen, baselines, ablation = exam.evidence, Tally("routing"), Tally("ablation")
    for model, lens in lenses.items():
        topics = Topics.of(lens, seen.history)
        features, lessons = (
            Features(seen, topics),
            learn(seen.history, topics, settings.min_answers, settings.seed),
        )
        blends = {f"with {model}'s topics": lessons.weights()}
        if model == "ptem":
            blends = {ROUTER: lessons.weights()}
            blends |= {
                f"without {group}": lessons.weights(names) for group, names in GROUPS.items()
            }
        for questions, best, responded in exam.batches():
            values = features.of(questions)
            scores = {name: blend(values, weights) for name, weights in blends.items()}
            for name, own in scores.items():
                ablation.add(name, without_askers(own, seen, questions), best, responded)
            if model == "ptem":
                rivals = {
                    ROUTER: scores[ROUTER],
                    "answer count": seen.total(),
                    "InDegree": seen.total(seen.is_best),
                    "recency": seen.total(seen.is_best * seen.faded(RECENCY_HALF_LIFE)),
                    "BM25": seen.bm25(questions),
                    "similar threads": (seen.recent_credit @ seen.similarities(questions)).T,
                }
                for name, own in rivals.items():
                    baselines.add(name, without_askers(own, seen, questions), best, responded)
    return baselines, ablation
