"""Sets a model up to be fitted: on an engine, with stages that can be resumed, within memory."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from ptem_spark.corpus.corpus import Corpus
from ptem_spark.engines.choice import EngineChoice
from ptem_spark.engines.stages import Mirror, Stages
from ptem_spark.files import Location
from ptem_spark.models.lineage import Ancestor
from ptem_spark.models.workbench import Workbench
from ptem_spark.pipeline.families import family_of
from ptem_spark.pipeline.memory import check_memory
from ptem_spark.progress import Progress
from ptem_spark.session import available_memory
from ptem_spark.settings import Settings

DRIVER_HEAP_SHARE = 0.2


@contextmanager
def open_bench(
    corpus: Corpus,
    settings: Settings,
    engines: EngineChoice,
    folder: Location,
    progress: Progress,
    checkpoint: Mirror | None = None,
    ancestor: Ancestor | None = None,
) -> Iterator[Workbench]:
    refuse_if_too_large = partial(
        check_memory,
        corpus,
        workers=engines.context.defaultParallelism,
        holds_shards=engines.name == "local",
        available=int(available_memory() * (1 - DRIVER_HEAP_SHARE)),
    )
    refuse_if_too_large(max(settings.topic_counts, default=1))
    program = family_of(settings).program(corpus, settings)
    with closing(Stages(partial(engines.open, program), folder, checkpoint)) as stages:
        yield Workbench(stages, progress, ancestor, refuse_if_too_large)
