"""The router against five baselines, and against itself with parts taken away."""

from ptem_spark.common.arrays import Array
from ptem_spark.corpus.record_layout import BEST_HALF_LIFE
from ptem_spark.evaluation.metrics import Rankings
from ptem_spark.evaluation.questions import HeldOutQuestions
from ptem_spark.models.kinds import ModelKind
from ptem_spark.routing.evidence import Evidence
from ptem_spark.routing.features import GROUPS, Features, Topics, blend, without_askers
from ptem_spark.routing.history import Questions
from ptem_spark.routing.learning import learn
from ptem_spark.routing.topic_classifier import TopicClassifier
from ptem_spark.settings import Settings

ROUTER = "router"


def baseline_scores(seen: Evidence, questions: Questions) -> dict[str, Array]:
    return {
        "answer count": seen.answers(),
        "InDegree": seen.answers(best=True),
        "recency": seen.answers(BEST_HALF_LIFE, best=True),
        "BM25": seen.bm25(questions),
        "similar threads": (seen.recent_credit @ seen.similarities(questions)).T,
    }


def evaluate_routing(
    test: HeldOutQuestions, classifiers: dict[ModelKind, TopicClassifier], settings: Settings
) -> tuple[Rankings, Rankings]:
    """The router has the first model's topics, and the others' are tried in their place."""
    seen, baselines, ablation = test.evidence, Rankings("routing"), Rankings("ablation")
    for model, classifier in classifiers.items():
        is_default = model is next(iter(classifiers))
        topics = Topics.of(classifier, seen.history)
        features = Features(seen, topics)
        replay = learn(seen.history, topics, settings)
        blends = {f"with {model.name}'s topics": replay.weights()}
        if is_default:
            blends = {ROUTER: replay.weights()}
            blends |= {f"without {group}": replay.weights(names) for group, names in GROUPS.items()}
        for questions, best, responded in test.batches():
            values = features.of(questions)
            scores = {name: blend(values, weights) for name, weights in blends.items()}
            for name, own in scores.items():
                ablation.add(name, without_askers(own, seen, questions), best, responded)
            if is_default:
                methods = {ROUTER: scores[ROUTER]} | baseline_scores(seen, questions)
                for name, own in methods.items():
                    baselines.add(name, without_askers(own, seen, questions), best, responded)
    return baselines, ablation
