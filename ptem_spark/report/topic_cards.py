"""What the report says of each topic."""

from urllib.parse import quote

import numpy as np

from ptem_spark.common.arrays import Row
from ptem_spark.corpus.vocabulary import Vocabulary
from ptem_spark.models.coherence import TOP_WORDS
from ptem_spark.models.distinctive import relevance
from ptem_spark.models.ranking import leading_in_columns
from ptem_spark.results.run import Run
from ptem_spark.results.view import LEADER_TABLES, RunView

SHOWN_PEOPLE, DISTINCTIVE_WORDS = 5, 6


def _distinctive_words(run: Run, topics: list[Row]) -> list[list[str]]:
    vocabulary = Vocabulary.from_table(run.table("spellings"))
    by_topic = vocabulary.by_topic(run.table("topic_words"))
    scores = relevance(by_topic, np.array([topic["tokens"] for topic in topics]))
    leading = leading_in_columns(scores, TOP_WORDS + DISTINCTIVE_WORDS).T
    found = ([vocabulary.words[word] for word in words] for words in leading)
    return [
        [word for word in words if word not in topic["top_words"]][:DISTINCTIVE_WORDS]
        for words, topic in zip(found, topics, strict=True)
    ]


def _link(pattern: str | None, question_id: object) -> str | None:
    return pattern and pattern.replace("{id}", quote(str(question_id), safe=""))


def topic_cards(view: RunView, sizes: list[list[int]], site_url: str | None) -> list[Row]:
    """The largest first."""
    run, demand = view.run, view.demand
    distinctive = _distinctive_words(run, view.topics)
    strained = view.strain.topics if view.strain else []
    return [
        topic
        | {table: topic[table][:SHOWN_PEOPLE] for table in LEADER_TABLES}
        | {
            "experts": [
                row | {"link": row["best_title"] and _link(site_url, row["best_question_id"])}
                for row in topic["experts"][:SHOWN_PEOPLE]
            ],
            "distinctive": distinctive[number],
            "sizes": sizes[number],
            "examples": [
                row | {"link": _link(site_url, row["question_id"])} for row in topic["examples"]
            ],
            "demand": demand[number] if demand else None,
            "is_strained": number in strained,
        }
        for topic in view.largest_first
        for number in [topic["topic"]]
    ]
