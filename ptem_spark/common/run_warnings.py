"""What makes a result doubtful without making it wrong. A manifest's `warnings` lists these."""

from typing import Literal, TypedDict

Code = Literal[
    "bad_rows",
    "may_be_private",
    "corpus_grew",
    "corpus_shrank",
    "doubtful_dates",
    "doubtful_owner",
    "few_votes",
    "later_votes",
    "missing_questions",
    "not_converged",
    "old_topic_settings",
    "other_language",
    "partial_popularity",
    "placeholder_owner",
    "random_split",
    "stray_dates",
    "topics_not_separated",
    "unused_setting",
]


class RunWarning(TypedDict):
    code: str
    text: str


def warning(code: Code, text: str) -> RunWarning:
    return RunWarning(code=code, text=text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
