"""A topic's label: the name that a person gave it, or else its most distinctive words.

Runs never change, so names are kept beside them, each in a file STORE/labels/KEY. A topic's key is
the run in which it first appeared and its id there, and a refit hands keys on. So a name also
reaches a run that was still being fitted when the name was given.
"""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from ptem_spark.common.arrays import Row
from ptem_spark.files.location import Location
from ptem_spark.files.run_ids import RUN_ID

NAMES_FOLDER = "labels"
TOPIC_KEY = re.compile(rf"{RUN_ID.pattern}-topic-\d+")
LABEL_COLUMNS = {"topics": "label", "changes": "name"}
"""The tables that show labels, and where."""
LABEL_WORDS, STEM_LENGTH = 3, 5
NO_ANSWERS = "(no answers)"


def new_keys(run_id: str, topic_count: int) -> list[str]:
    return [f"{run_id}-topic-{topic}" for topic in range(topic_count)]


def inherited_keys(own: Sequence[str], previous: Sequence[str], changes: list[Row]) -> list[str]:
    """A topic keeps the key of the one that it continues, by the table `changes`."""
    continued = {
        row["topic"]: previous[row["previous_topic"]]
        for row in changes
        if row["kind"] == "topic" and row["change"] in ("kept", "renumbered")
    }
    return [continued.get(topic, key) for topic, key in enumerate(own)]


def read_names(store: Location, keys: Sequence[str]) -> dict[int, str]:
    """By topic, of those that have one."""
    folder, names = store / NAMES_FOLDER, {}
    present = set(folder.files())
    for topic, key in enumerate(keys):
        with suppress(FileNotFoundError):
            if key in present and (name := (folder / key).read().decode(errors="replace").strip()):
                names[topic] = name
    return names


def write_name(store: Location, key: str, name: str | None) -> None:
    """None removes it."""
    folder = store / NAMES_FOLDER
    if name is None:
        folder.delete_files([key])
        folder.delete_if_empty()
    else:
        (folder / key).write(f"{name}\n".encode(), durable=True)


def with_names(labels: Sequence[str], names: dict[int, str]) -> list[str]:
    """No two are alike: a label that is taken gets its topic's id. Names choose first."""
    chosen, taken = [names.get(topic, label) for topic, label in enumerate(labels)], set()
    for topic in sorted(range(len(labels)), key=lambda topic: topic not in names):
        while chosen[topic].casefold() in taken:
            chosen[topic] += f" (topic {topic})"
        taken.add(chosen[topic].casefold())
    return chosen


def _varied(words: list[str]) -> list[str]:
    """`teacher` adds little after `teaching`, so it goes to the back."""
    stems = [word.lstrip("#")[:STEM_LENGTH] for word in words]
    order = sorted(range(len(words)), key=lambda place: stems[place] in stems[:place])
    return [words[place] for place in order]


def labels_from(top_words: list[list[str]]) -> list[str]:
    """Topics that would get the same words, in any order, get more of them."""
    varied, lengths = list(map(_varied, top_words)), [LABEL_WORDS] * len(top_words)
    for _ in range(LABEL_WORDS):
        chosen = [frozenset(words[:length]) for words, length in zip(varied, lengths, strict=True)]
        uses = Counter(chosen)
        lengths = [length + (uses[own] > 1) for length, own in zip(lengths, chosen, strict=True)]
    labels = (", ".join(words[:length]) for words, length in zip(varied, lengths, strict=True))
    return with_names([label or NO_ANSWERS for label in labels], {})
