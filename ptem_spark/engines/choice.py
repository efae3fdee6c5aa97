"""Which engine a job gets."""

from collections.abc import Callable
from functools import partial

from pyspark import SparkContext

from ptem_spark.engines.base import Engine, Program
from ptem_spark.engines.local import LocalEngine
from ptem_spark.engines.staged import StagedEngine
from ptem_spark.files import Location
from ptem_spark.masters import is_local


def choose_engine(context: SparkContext, wanted: str) -> str:
    if wanted != "auto":
        return wanted
    return "local" if is_local(context.master) else "staged"


def engine_opener(
    context: SparkContext, name: str, program: Program, scratch: Location
) -> Callable[[], Engine]:
    if name == "local":
        return partial(LocalEngine, program, context.defaultParallelism)
    return partial(StagedEngine, context, program, scratch)
