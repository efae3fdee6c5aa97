"""What the driver knows of a prepared corpus."""

from dataclasses import dataclass, field

from ptem_spark.corpus.vocabulary import Vocabulary
from ptem_spark.files import Location


@dataclass(frozen=True)
class Corpus:
    folder: Location
    """Holds the files that `shard_files` describes."""
    vocabulary: Vocabulary
    shard_tokens: list[int]
    answers: int
    users: int
    origin: int | None
    first_time: int
    last_time: int
    has_vote_dates: bool = False
    threads: int | None = None
    """For the author models, whose documents are threads."""
    has_text_question_ids: bool = False
    dropped: dict[str, int] = field(default_factory=dict)
    """The number of input rows dropped for each reason."""

    @property
    def documents(self) -> int:
        return self.threads or self.answers

    @property
    def shards(self) -> int:
        return len(self.shard_tokens)

    @property
    def words(self) -> int:
        return len(self.vocabulary.words)


def describe_dropped(dropped: dict[str, int]) -> str:
    reasons = ", ".join(f"{count} {reason}" for reason, count in dropped.items() if count)
    return f"Rows dropped: {reasons}." if reasons else "The input has no rows."
