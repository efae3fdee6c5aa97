"""What the driver knows of a prepared corpus."""

from dataclasses import dataclass, field

import pyarrow as pa

from ptem_spark.corpus.shard_files import read_shard
from ptem_spark.corpus.vocabulary import Vocabulary
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.settings import Parsing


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
    has_votes: bool = True
    """Enough of them to model."""
    threads: int | None = None
    """For the author models, whose documents are threads."""
    people: pa.Table | None = None
    """For those models too: everyone who is in the threads, with their tallies."""
    has_text_question_ids: bool = False
    dropped: dict[str, int] = field(default_factory=dict)
    """The number of input rows dropped for each reason."""

    def read_shard(self, index: int) -> pa.Table:
        return read_shard(self.folder, index)

    @property
    def documents(self) -> int:
        return self.threads or self.answers

    @property
    def answers_left_out(self) -> int:
        """By the settings' choice, and through no fault of their own."""
        return sum(self.dropped.get(reason, 0) for reason in ("not_selected", "too_few_answers"))

    @property
    def shards(self) -> int:
        return len(self.shard_tokens)

    @property
    def words(self) -> int:
        return len(self.vocabulary.words)


def describe_dropped(dropped: dict[str, int]) -> str:
    reasons = ", ".join(f"{count} {reason}" for reason, count in dropped.items() if count)
    return f"Rows dropped: {reasons}." if reasons else "The input has no rows."


def with_dropped(summary: str, dropped: dict[str, int]) -> str:
    return f"{summary} {describe_dropped(dropped)}" if any(dropped.values()) else summary


def _why_no_answer(dropped: dict[str, int], parsing: Parsing) -> str:
    flags = {"--since": parsing.since and f"{parsing.since:%Y-%m-%d}", "--where": parsing.where}
    chosen = " and ".join(f"{flag} {value}" for flag, value in flags.items() if value)
    causes = {
        "not_selected": f"no answer meets {chosen}",
        "after_until": "no answer was posted before --until",
        "no_owner": "no answer has an owner (owner_user_id)",
        "community_owner": "every answer is owned by user -1",
        "bad_row": "every answer is a bad row",
        "stray_date": "every answer has a stray date (see --keep-stray-dates)",
        "deleted": "every answer has a deletion_date",
    }
    found = [reason for reason in causes if dropped.get(reason)]
    if not found:
        return "the input has no answers (rows whose post_type_id is 2)"
    # A few ownerless or deleted answers are usual, and are not why a choice left none.
    return causes[found[0] if found[0] == "not_selected" else max(found, key=dropped.__getitem__)]


def empty_corpus(cause: str | None, dropped: dict[str, int], parsing: Parsing) -> InputError:
    """`cause` is the model's own. Without one, no answer got as far as the model."""
    return InputError(
        f"The corpus is empty: {cause or _why_no_answer(dropped, parsing)}. {describe_dropped(dropped)}"
    )
