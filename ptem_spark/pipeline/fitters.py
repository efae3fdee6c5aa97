"""Sets a model up to be fitted: its corpus, an engine, stages that can be resumed, and enough memory."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from ptem_spark.common.progress import Progress
from ptem_spark.corpus.answer_corpus import prepare_answers
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.gathering import newest_and_records
from ptem_spark.corpus.posts import Posts
from ptem_spark.corpus.text import TextRules
from ptem_spark.corpus.thread_corpus import prepare_threads
from ptem_spark.engines.choice import EngineChoice
from ptem_spark.engines.stages import Mirror, Stages
from ptem_spark.files.location import Location
from ptem_spark.fit.loop import Fitter
from ptem_spark.fit.memory import check_memory
from ptem_spark.fit.trials import program_of
from ptem_spark.models.kinds import KINDS
from ptem_spark.models.lineage import PreviousRun
from ptem_spark.routing.history import History
from ptem_spark.settings import Settings
from ptem_spark.spark.session import available_memory

DRIVER_HEAP_SHARE = 0.2
PREPARE = {"answers": prepare_answers, "threads": prepare_threads}


def prepare(posts: Posts, folder: Location, settings: Settings) -> Corpus:
    return PREPARE[KINDS[settings.model].documents](posts, folder, settings)


def routing_history(posts: Posts, settings: Settings, scratch: Location) -> Callable[[], History]:
    """Does Spark's part, and returns the driver's, which can wait for an idle core."""
    most, fewest = settings.routing_posts or 1, settings.min_candidate_answers
    gathered = newest_and_records(posts, most, fewest, scratch)
    return partial(History.of, *gathered, TextRules.of(settings))


@contextmanager
def open_fitter(
    corpus: Corpus,
    settings: Settings,
    engines: EngineChoice,
    folder: Location,
    progress: Progress,
    checkpoint: Mirror | None = None,
    previous: PreviousRun | None = None,
) -> Iterator[Fitter[Any, Any]]:
    engines.suit(sum(corpus.shard_tokens))
    refuse_if_too_large = partial(
        check_memory,
        corpus,
        workers=engines.threads or os.cpu_count() or 1,
        holds_shards=engines.name == "local",
        available=int(available_memory() * (1 - DRIVER_HEAP_SHARE)),
    )
    refuse_if_too_large(max(settings.topic_counts, default=1))
    model = KINDS[settings.model].load()(corpus, settings)
    with closing(Stages(partial(engines.open, program_of(model)), folder, checkpoint)) as stages:
        yield Fitter(model, stages, progress, previous, refuse_if_too_large)
