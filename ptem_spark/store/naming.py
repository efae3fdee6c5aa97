"""Gives a topic of a run a name, or takes it away."""

import os

from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.results.labels import write_name
from ptem_spark.results.literal import printable
from ptem_spark.store.store import Store, open_run

LONGEST_NAME = 80


def _checked(name: str) -> str:
    name = " ".join(name.split())
    if not name:
        raise InputError("The name is empty. To take a name away, give --remove.")
    if len(name) > LONGEST_NAME:
        raise InputError(f"The name has {len(name)} characters. Give at most {LONGEST_NAME}.")
    if printable(name).encode(errors="replace").decode() != name:
        raise InputError("The name has a control character, or bytes that are not UTF-8.")
    return name


def name_topic(
    store: str | os.PathLike[str], topic: int, name: str | None, run_id: str | None = None
) -> str:
    """Returns the label that the topic had. None takes its name away."""
    root, name = Location.of(store), None if name is None else _checked(name)
    # Taking the lock would create a folder that is not there.
    open_run(store, run_id)
    with Store(root).locked():
        run = open_run(store, run_id)
        run.check_topic(topic)
        if name is None and topic not in run.names:
            raise InputError(f"Topic {topic} has no name to remove.")
        for other, label in enumerate(run.labels):
            if name is not None and other != topic and label.casefold() == name.casefold():
                raise InputError(f'Topic {other} is already called "{label}". Give another name.')
        before = run.labels[topic]
        try:
            write_name(root, run.topic_keys[topic], name)
        except OSError as error:
            raise InputError(f"Cannot write to the store: {error}") from error
    return before
