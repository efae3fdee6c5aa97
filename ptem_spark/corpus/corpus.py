"""What the driver knows of a prepared corpus."""

from dataclasses import dataclass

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
    origin: int
    first_time: int
    last_time: int
    has_vote_dates: bool = False

    @property
    def shards(self) -> int:
        return len(self.shard_tokens)

    @property
    def words(self) -> int:
        return len(self.vocabulary.words)
