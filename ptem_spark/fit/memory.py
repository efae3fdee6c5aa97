"""Refuses a fit that would not fit in memory, before it starts."""

from ptem_spark.common.units import GIB
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.errors import InputError
from ptem_spark.kernels.lanes import padded
from ptem_spark.models.start import SAMPLE_DOCUMENTS

# Bytes for each (word, topic): the start's directions and counts, then φ and its table.
DRIVER_CELL = 80
# For each (sampled thread, topic): the start's directions, and the distances that it compares.
SAMPLE_CELL = 40
# A thread's working copy of the counts, and the changes that it adds up.
WORKER_CELL = 12
TOKEN, ANSWER = 10, 450


def _for_threads(corpus: Corpus, topics: int, at_once: int, holds_shards: bool) -> int:
    """Authors' counts are synced and summed as the words' are. An answer makes at most one source."""
    needed = (corpus.words + corpus.users) * padded(topics) * (40 + WORKER_CELL * at_once)
    if holds_shards:
        sources = corpus.answers + corpus.documents
        needed += sum(corpus.shard_tokens) * (TOKEN + 6) + sources * (ANSWER + 4 * topics)
    return needed


def needed_bytes(corpus: Corpus, topics: int, workers: int, holds_shards: bool) -> int:
    """The driver's peak. `workers` is how many shards are swept at once."""
    cells = corpus.words * padded(topics)
    start = min(corpus.documents, SAMPLE_DOCUMENTS[1]) * topics * SAMPLE_CELL
    if corpus.threads:
        return start + _for_threads(corpus, topics, min(workers, corpus.shards), holds_shards)
    needed = start + cells * (DRIVER_CELL + WORKER_CELL * min(workers, corpus.shards))
    if holds_shards:
        needed += sum(corpus.shard_tokens) * TOKEN + corpus.answers * ANSWER
    return needed


def check_memory(
    corpus: Corpus, topics: int, workers: int, holds_shards: bool, available: int
) -> None:
    needed = needed_bytes(corpus, topics, workers, holds_shards)
    if needed <= available:
        return
    advice = "Lower --topics, or raise --min-df to keep fewer words"
    if holds_shards and needed_bytes(corpus, topics, workers, False) <= available:
        advice = "Lower --topics, raise --min-answers, or run on a cluster"
    raise InputError(
        f"The fit needs about {needed / GIB:.1f} GiB of memory for {corpus.words:,} words × "
        f"{topics} topics × {min(workers, corpus.shards)} shards at once and {corpus.answers:,} "
        f"answers, and the driver has {available / GIB:.1f} GiB. {advice}."
    )
