"""What a sync costs among many tasks, and from that a projection for a site of 35 million answers.

./submit.sh benchmark sync

Each task's message holds the moves of real sweeps over as many answers as it would have. The nodes
of the tree take turns, so that each is timed alone, and every message crosses a real channel.
"""

import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from statistics import median

import numpy as np

from benchmarks import corpora, suite
from benchmarks.measure import print_table, run_parts
from ptem_spark.engines import messages
from ptem_spark.engines.base import Sums
from ptem_spark.engines.channel import Hub, Link
from ptem_spark.engines.relay import DRIVER, Tree
from ptem_spark.engines.resident import FAN_OUT
from ptem_spark.kernels.tally import Tally
from ptem_spark.models.base import Problem
from ptem_spark.models.ptem import chain as ptem
from ptem_spark.models.ptem import em
from ptem_spark.models.ptem.model import SETTLING_SWEEPS
from ptem_spark.models.start import Starter
from ptem_spark.settings import Settings
from tests.relays import HOST
from tests.support import stage_for

ANSWERS, TOPICS, BYTES_A_SECOND = 35_000_000, 200, 10e9 / 8
CLUSTERS = (64, 256)


@contextmanager
def cpu_time(seconds, name):
    started = time.process_time()
    yield
    seconds[name] += time.process_time() - started


def real_moves(corpus):
    """The counts, each of enough sweeps' changes to stand for ANSWERS, and a sweep's CPU time."""
    chain = ptem.Chain(stage_for(Problem(corpus, Settings(), TOPICS)))
    Starter().start(chain, False, SETTLING_SWEEPS)
    theta, moves, seconds = em.first_theta(chain), [], defaultdict(float)
    for number in range(round(ANSWERS / corpus.answers)):
        with cpu_time(seconds, number):
            chain.sweep(theta)
        chain.word_counts.last_changes.merged()
        moves.append(chain.word_counts.last_changes)
    return chain.word_counts, moves, median(seconds.values())


def rotated(moves, by):
    """As if other answers had moved, between other topics."""
    cells, counts = moves.merged()
    words, topics = np.divmod(cells, moves.shape[1])
    return Tally.of(moves.shape, words, (topics + by) % TOPICS, counts)


def dealt(moves, tasks):
    """Each task's share, rounded up to whole sweeps."""
    for task in range(tasks):
        first, own = task * len(moves) // tasks, Tally(moves[0].shape)
        for sweep in moves[first : first - (-len(moves) // tasks)]:
            own += sweep
        own.merged()
        yield own


@contextmanager
def loopback():
    """Gives a function that sends a message through a channel, and returns what arrived."""
    hub = Hub(1, bind=HOST, host=HOST, port=0, encrypted=False, timeout=60)
    with ThreadPoolExecutor(1) as pool, closing(hub), closing(Link(hub.address, 0)) as link:

        def carry(message):
            sent = pool.submit(link.exchange, message)
            (arrived,) = hub.gather(60)
            hub.send(messages.encode({}, {}))
            sent.result()
            return arrived

        yield carry


@dataclass
class Node:
    task: int
    children: int
    received: int
    sent: int
    """Bytes on the way up."""
    seconds: float
    """Of CPU on the way up, with both ends of its children's channels."""
    ready: float
    """When it has its sum, if it and all below it begin at once."""
    depth: int


def climb(tree, own_moves, carry, nodes, task=DRIVER):
    """Returns the task's message for its parent. The driver's is the sum itself."""
    children, seconds = tree.children(task), defaultdict(float)
    sent = [climb(tree, own_moves, carry, nodes, child) for child in children]
    with cpu_time(seconds, "up"):
        parts = [messages.decode_sums(carry(message)) for message in sent]
        if task == DRIVER:
            result = Sums.total(parts)["word_topic"]
        else:
            (own := Sums()).add(task, {"word_topic": own_moves[task]})
            result = messages.encode_sums(Sums.merged([own, *parts]))
    received, below = sum(map(len, sent)), [nodes[child] for child in children]
    waiting = max((node.ready for node in below), default=0) + received / BYTES_A_SECOND
    depth = max((node.depth + 1 for node in below), default=0)
    size = 0 if task == DRIVER else len(result)
    nodes[task] = Node(
        task, len(below), received, size, seconds["up"], waiting + seconds["up"], depth
    )
    return result


def one_sync(counts, moves, tasks, carry):
    """The cells of a row about it, and its seconds from the end of a sweep to the next one's start."""
    tree, nodes, seconds = Tree(tasks, FAN_OUT), {}, defaultdict(float)
    writer, reader = messages.CommandWriter(), messages.CommandReader()
    command = messages.Command(
        "sweep", {"counts": counts, "prior": np.zeros(len(counts.table), "f")}
    )
    copy = reader.decode(writer.encode(command)).shared["counts"]
    copy.give_back(copy.borrow(), np.zeros(0, np.int64), 0)

    changes = climb(tree, list(dealt(moves, tasks)), carry, nodes)
    with cpu_time(seconds, "driver"):
        counts.add(changes)
        down = writer.encode(command)
    with cpu_time(seconds, "hop"):
        arrived = carry(down)
    with cpu_time(seconds, "task"):
        reader.decode(arrived)
        copy.borrow()
    assert np.array_equal(copy.table, counts.table)

    def cpu(node):
        return (
            node.seconds
            + node.children * seconds["hop"]
            + seconds["driver" if node.task == DRIVER else "task"]
        )

    def cells(node):
        copies = node.children + (node.task != DRIVER)
        return [
            f"{(node.received + node.sent + copies * len(down)) / 1e6:.1f}",
            f"{cpu(node) * 1e3:.0f}",
        ]

    hop = FAN_OUT * (seconds["hop"] + len(down) / BYTES_A_SECOND)
    whole = nodes[DRIVER].ready + seconds["driver"] + nodes[DRIVER].depth * hop + seconds["task"]
    return [*cells(nodes[tasks - 1]), *cells(max(nodes.values(), key=cpu))], whole


def projection(folder):
    corpora.resample(forum := folder / "forum", 200_000)
    (corpus,) = suite.corpora(forum / "posts", folder, "ptem")
    counts, moves, sweep_seconds = real_moves(corpus)
    print(
        f"{corpus.answers:,} answers, {corpus.words:,} words, {sweep_seconds:.2f} core-s a sweep\n"
    )
    unlike = [rotated(own, number) for number, own in enumerate(moves)]

    def rows(carry):
        for name, own in {"alike": moves, "unlike": unlike}.items():
            for cores in CLUSTERS:
                cells, sync = one_sync(counts, own, cores, carry)
                sampling = sweep_seconds * len(moves) / cores
                yield [
                    name,
                    cores,
                    *cells,
                    *(f"{s:.2f}" for s in (sampling, sync, sampling + sync)),
                ]

    measured = ["A leaf's MB", "Its CPU ms", "The busiest node's MB", "Its CPU ms"]
    with loopback() as carry:
        print_table(
            ["Moves", "Tasks", *measured, "Projected sampling", "Sync", "Sweep"], rows(carry)
        )


if __name__ == "__main__":
    run_parts([projection], [])
