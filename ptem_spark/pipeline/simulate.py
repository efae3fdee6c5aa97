"""Writes a simulated forum, in Spark when it has more than one block of users."""

from functools import partial
from itertools import chain

from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.settings import Execution
from ptem_spark.simulation.draw import ORIGIN, count_blocks
from ptem_spark.simulation.forum import finish_forum, write_blocks
from ptem_spark.simulation.settings import Simulation
from ptem_spark.spark.cluster import count_cores
from ptem_spark.spark.session import spark_session
from ptem_spark.spark.tasks import run_tasks
from ptem_spark.store.outputs import earlier_output, replacing


def write_forum(folder: Location, simulation: Simulation, execution: Execution) -> int:
    write = partial(write_blocks, simulation=simulation, folder=folder)
    blocks = count_blocks(simulation)
    if blocks == 1:
        return finish_forum(write([0]), simulation, folder)
    with spark_session(execution) as spark:
        tasks = min(blocks, count_cores(spark))
        shares = [range(task, blocks, tasks) for task in range(tasks)]
        written = chain(*run_tasks(spark, lambda share: list(write(share)), shares))
    return finish_forum(written, simulation, folder)


def simulate(output: str, simulation: Simulation, execution: Execution) -> str:
    if earlier_output(Location.of(output)):
        raise InputError(f"{output} already has content. Give --output a new folder.")
    with replacing(output, execution.scratch) as draft:
        answers = write_forum(draft.folder, simulation, execution)
    return (
        f"Wrote {answers:,} answers to {output}/posts and the truth to {output}/truth. Fit them with:\n"
        f"ptem fit {output} --origin {ORIGIN.date()} --min-df 0 --max-df 1 "
        f"--topics {simulation.topics} --output STORE"
    )
