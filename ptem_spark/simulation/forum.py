"""A simulated forum on disk: `posts/`, and the `truth/` behind it."""

import json
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.files.parquet import write_part
from ptem_spark.simulation.draw import ORIGIN, draw_block, draw_topics
from ptem_spark.simulation.settings import Simulation


def write_blocks(
    blocks: Iterable[int], simulation: Simulation, folder: Location
) -> Iterator[int | InputError]:
    """Yields each block's number of answers. A refusal is yielded too, to cross Spark intact."""
    topics = draw_topics(simulation)
    for number in blocks:
        try:
            block = draw_block(simulation, topics, number)
        except InputError as refusal:
            yield refusal
            return
        write_part(folder / "posts", number, block.posts)
        write_part(folder / "truth" / "answers", number, block.answers)
        write_part(folder / "truth" / "expertise", number, block.expertise)
        yield len(block.answers)


def finish_forum(
    written: Iterable[int | InputError], simulation: Simulation, folder: Location
) -> int:
    """Writes the truth that all blocks share, and returns the number of answers."""
    answers = 0
    for count in written:
        if isinstance(count, InputError):
            raise count
        answers += count
    topics = draw_topics(simulation)
    topic, word = np.nonzero(topics.probabilities)
    words = {
        "topic": topic,
        "word": topics.words.take(word),
        "probability": topics.probabilities[topic, word],
    }
    write_part(folder / "truth" / "topic_words", 0, pa.table(words))
    settings = simulation.model_dump() | {"origin": ORIGIN.date().isoformat(), "answers": answers}
    (folder / "truth" / "settings.json").write(json.dumps(settings, indent=2).encode())
    return answers
