"""Writes a simulated forum, in Spark when it has more than one block of users."""

from collections.abc import Iterable
from functools import partial

from ptem_spark.errors import InputError
from ptem_spark.files import Location
from ptem_spark.session import spark_session
from ptem_spark.settings import Execution
from ptem_spark.simulation.draw import ORIGIN, count_blocks
from ptem_spark.simulation.forum import finish_forum, write_blocks
from ptem_spark.simulation.settings import Simulation


def _write_all(
    folder: Location, simulation: Simulation, execution: Execution
) -> Iterable[int | InputError]:
    write, blocks = (
        partial(write_blocks, simulation=simulation, folder=folder),
        count_blocks(simulation),
    )
    if blocks == 1:
        return write([0])
    with spark_session(execution) as spark:
        tasks = min(blocks, spark.sparkContext.defaultParallelism)
        return spark.sparkContext.parallelize(range(blocks), tasks).mapPartitions(write).collect()


def write_forum(folder: Location, simulation: Simulation, execution: Execution) -> int:
    if folder.exists() and (not folder.is_folder() or folder.children()):
        raise InputError(f"{folder} already has content. Give --output a new folder.")
    try:
        return finish_forum(_write_all(folder, simulation, execution), simulation, folder)
    except BaseException:
        for part in ("posts", "truth"):
            (folder / part).delete()
        folder.delete_if_empty()
        raise


def simulate(output: str, simulation: Simulation, execution: Execution) -> str:
    answers = write_forum(Location.of(output), simulation, execution)
    return (
        f"Wrote {answers:,} answers to {output}/posts and the truth to {output}/truth. Fit them with:\n"
        f"ptem fit {output} --origin {ORIGIN.date()} --min-df 0 --max-df 1 "
        f"--topics {simulation.topics} --output STORE"
    )
