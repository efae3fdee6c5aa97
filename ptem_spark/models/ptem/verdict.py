"""Whether votes follow popularity, in plain words."""

import math
from typing import Literal

from ptem_spark.models.ptem.adjusted import Adjusted, Design
from ptem_spark.models.ptem.coefficients import Coefficient
from ptem_spark.models.summary import Effect, Verdict

HEADLINES = {
    "positive": "Votes follow popularity.",
    "negative": "Popular users get fewer votes than their skill predicts.",
    "none": "There is no clear sign that votes follow popularity.",
    "unknown": "Popularity varies too little between users to tell whether votes follow it.",
}
FINDINGS = {
    "positive": "a positive effect",
    "negative": "a negative effect",
    "none": "no clear effect",
}
LARGEST_LOG_RATIO = 20.0


def _direction(popularity: Coefficient) -> Literal["positive", "negative", "none"]:
    return "positive" if popularity.ci_low > 0 else "negative" if popularity.ci_high < 0 else "none"


def _size(popularity: Coefficient, design: Design) -> Effect:
    gap = design.high_popularity - design.median_popularity
    percent, low, high = (
        100 * math.expm1(min(value * gap, LARGEST_LOG_RATIO))
        for value in (popularity.estimate, popularity.ci_low, popularity.ci_high)
    )
    return Effect(
        effect=_direction(popularity) if gap > 0 else "unknown",
        percent_more_votes=percent,
        ci_low=low,
        ci_high=high,
        median_popularity=design.median_popularity,
        popularity_90th_percentile=design.high_popularity,
    )


def _in_words(size: Effect) -> str:
    percent = size.percent_more_votes
    return (
        f"{abs(percent):.1f}% {'more' if percent >= 0 else 'fewer'} votes "
        f"(95% interval {size.ci_low:+.1f}% to {size.ci_high:+.1f}%)"
    )


def verdict(models: dict[str, Adjusted], coefficients: list[Coefficient]) -> Verdict:
    popularity = {row.model: row for row in coefficients if row.term == "popularity"}
    sizes = {model: _size(popularity[model], design) for model, (design, _) in models.items()}
    main, as_of = sizes["adjusted"], sizes.get("adjusted_as_of")
    sentences = [HEADLINES[main.effect]]
    if main.effect != "unknown":
        sentences.append(
            f"A user at the 90th percentile of popularity gets {_in_words(main)} than the median "
            "user, at equal skill, topical expertise, activity and period."
        )
        if as_of and as_of.effect not in (main.effect, "unknown"):
            sentences.append(
                "Counting only the votes cast before each answer disagrees: it shows "
                f"{FINDINGS[as_of.effect]}, {_in_words(as_of)}."
            )
        if (paper := _direction(popularity["paper"])) != main.effect:
            sentences.append(
                f"The paper's model shows {FINDINGS[paper]}, but it does not allow for users who "
                "are good at everything."
            )
        sentences.append("This is an association, not proof of cause.")
    return Verdict(**dict(main), text=" ".join(sentences), as_of=as_of)
