"""Which topics lack answerers, and the rule that says so."""

from dataclasses import dataclass

from ptem_spark.common.arrays import Row

STRAIN, FEWEST_QUESTIONS = 2, 5


@dataclass(frozen=True)
class Strain:
    topics: list[int]
    """Those with the most questions for each active expert come first."""
    rule: str


def strain_of(demand: list[Row]) -> Strain:
    """From the rows of `topic_demand`."""
    questions, experts = (sum(row[n] for row in demand) for n in ("questions", "active_experts"))
    since = f"{demand[0]['since']:%Y-%m-%d}"
    meaning = (
        "An active expert is a regular who has answered on the topic in that time, and gets more "
        "votes there than is usual."
    )
    if not experts:
        return Strain(
            [], f"No topic has had an active expert since {since}, so none stands out. {meaning}"
        )
    strained = [
        row
        for row in demand
        if row["questions"] >= FEWEST_QUESTIONS
        and row["questions"] * experts >= STRAIN * questions * row["active_experts"]
    ]
    strained.sort(key=lambda row: (row["active_experts"] / row["questions"], -row["questions"]))
    return Strain(
        [row["topic"] for row in strained],
        f"A topic lacks answerers if it has had at least {FEWEST_QUESTIONS} questions since {since}, "
        f"and at least {STRAIN} times as many for each active expert as the whole site, which has "
        f"{questions / experts:.2f} questions for each. {meaning}",
    )
