"""What the report says of each topic."""

from urllib.parse import quote

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array, Row
from ptem_spark.common.units import to_datetime
from ptem_spark.corpus.vocabulary import Vocabulary
from ptem_spark.files.parquet import read_part
from ptem_spark.models.coherence import TOP_WORDS
from ptem_spark.models.distinctive import relevance
from ptem_spark.results.run import Run
from ptem_spark.results.view import LEADER_TABLES, RunView

PERIODS, SHOWN_PEOPLE, DISTINCTIVE_WORDS = 24, 5, 6
STRAIN = 2
"""A topic stands out if it has this many times the site's questions per active expert."""
FEWEST_QUESTIONS = 5


def timeline(run: Run) -> tuple[Array, list[str]]:
    """Documents by topic and period, and the first and the last date."""
    parts = run.parts(run.kind.documents)
    topics = run.record.fit.topics
    first, last = run.time_span()
    counts = np.zeros(topics * PERIODS, np.int64)
    for part in parts:
        rows = read_part(part, ["created_at", "topic"]).drop_null()
        period = (rows[0].cast(pa.int64()).to_numpy() - first) // ((last - first) // PERIODS + 1)
        counts += np.bincount(rows[1].to_numpy() * PERIODS + period, minlength=len(counts))
    return counts.reshape(topics, PERIODS), [f"{to_datetime(time):%b %Y}" for time in (first, last)]


def _distinctive_words(run: Run, topics: list[Row]) -> list[list[str]]:
    vocabulary = Vocabulary.from_table(run.table("spellings"))
    by_topic = vocabulary.by_topic(run.table("topic_words"))
    scores = relevance(by_topic, np.array([topic["tokens"] for topic in topics]))
    leading = np.argsort(-scores, axis=0, kind="stable")[: TOP_WORDS + DISTINCTIVE_WORDS].T
    found = ([vocabulary.words[word] for word in words] for words in leading)
    return [
        [word for word in words if word not in topic["top_words"]][:DISTINCTIVE_WORDS]
        for words, topic in zip(found, topics, strict=True)
    ]


def _link(site_url: str | None, question_id: object) -> str | None:
    pattern = site_url and (site_url if "{id}" in site_url else site_url.rstrip("/") + "/q/{id}")
    return pattern and pattern.replace("{id}", quote(str(question_id), safe=""))


def _strained(demand: list[Row]) -> set[int]:
    questions, experts = (
        sum(row[name] for row in demand) for name in ("questions", "active_experts")
    )
    return {
        row["topic"]
        for row in demand
        if row["questions"] >= max(FEWEST_QUESTIONS, questions / len(demand) / 2)
        and row["questions"] * experts >= STRAIN * questions * row["active_experts"]
        and experts
    }


def topic_cards(view: RunView, sizes: Array, site_url: str | None) -> list[Row]:
    """The largest first."""
    run, demand = view.run, view.run.rows("topic_demand")
    distinctive, strained = _distinctive_words(run, view.topics), _strained(demand)
    return [
        topic
        | {table: topic[table][:SHOWN_PEOPLE] for table in LEADER_TABLES}
        | {
            "experts": [
                row | {"link": row["best_title"] and _link(site_url, row["best_question_id"])}
                for row in topic["experts"][:SHOWN_PEOPLE]
            ],
            "distinctive": distinctive[number],
            "sizes": sizes[number].tolist(),
            "examples": [
                row | {"link": _link(site_url, row["question_id"])} for row in topic["examples"]
            ],
            "demand": demand[number] if demand else None,
            "is_strained": number in strained,
        }
        for topic in view.largest_first
        for number in [topic["topic"]]
    ]
