"""Resident tasks as threads, with their real channels on loopback and without Spark."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from ptem_spark.engines.channel import Hub
from ptem_spark.engines.local import LocalEngine
from ptem_spark.engines.relay import Root, serve

HOST = "127.0.0.1"


@contextmanager
def tasks_in_threads(program, tree, encrypted=False, timeout=60):
    hub = Hub(tree.tasks, bind=HOST, host=HOST, port=0, encrypted=encrypted, timeout=timeout)

    def task(number, shards):
        serve(number, tree, LocalEngine(program, 1, shards), program, hub.address, HOST)

    with ThreadPoolExecutor(tree.tasks) as pool, closing(Root(hub, tree)) as root:
        tasks = [pool.submit(task, *own) for own in enumerate(program.groups(tree.tasks))]
        root.introduce()
        yield root
    for ended in tasks:
        ended.result()
