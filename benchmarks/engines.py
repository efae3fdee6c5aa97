"""What the cluster engines add to a sweep, the driver's memory, and the cost of one busy user.

./submit.sh benchmark engines [sync] [staged] [memory] [skew]
"""

import sys
import time

import psutil

from benchmarks.corpora import simulate
from benchmarks.measure import GB, print_table, run_job, run_parts
from ptem_spark.engines.staged import StagedEngine
from ptem_spark.files.location import Location
from ptem_spark.fit.trials import program_of
from ptem_spark.models.base import Problem, Stage
from ptem_spark.models.ptem.chain import Chain
from ptem_spark.models.ptem.em import first_theta
from ptem_spark.settings import Execution, Settings
from ptem_spark.simulation.settings import Simulation
from ptem_spark.spark.session import spark_session
from tests.cluster import standalone
from tests.support import DATA, manifest_of, model_of, simulated_corpus

# Enough sweeps to time them and to reach every stage. Such a fit ends as not converged.
BRIEF = {"allowed": (0, 3)}
FIT = ("--topics", 50)
FEW_SWEEPS = ("--max-sweeps", 20)


def sweep_ms(store):
    return manifest_of(store)["fit"]["sweep_seconds"] * 1e3


def sync(folder):
    rows, fit = [], ["fit", DATA / "onstartups-2013.7z", "--topics", 30, "--output"]
    with standalone(folder) as cluster:
        for engine, options in {
            "local": [],
            "resident": cluster.options,
        }.items():
            run_job(*fit, folder / engine, "--engine", engine, *options, **BRIEF)
            rows.append([f"`{engine}`", f"{sweep_ms(folder / engine):.1f}"])
    print_table(["Engine", "ms a sweep"], rows)


def staged(folder):
    """500 sweeps in a row, to see whether they slow down or pile up."""
    corpus, _ = simulated_corpus(folder, Simulation(), shards=2)
    rows = []
    with spark_session(Execution(master="local-cluster[2,1,2048]")) as spark:
        engine = StagedEngine(spark, program_of(model_of(corpus, Settings())), Location.of(folder))
        chain = Chain(Stage(engine, Problem(corpus, Settings(), 10), "timed"))
        chain.initialize()
        theta = first_theta(chain)
        for block in range(5):
            started = time.perf_counter()
            for _ in range(100):
                chain.sweep(theta)
            milliseconds = (time.perf_counter() - started) * 10
            everyone = [psutil.Process(), *psutil.Process().children(recursive=True)]
            python = sum(p.memory_info().rss for p in everyone if "python" in p.name()) / GB
            jvm = spark._jvm.java.lang.Runtime.getRuntime()
            jvm.gc()
            heap = (jvm.totalMemory() - jvm.freeMemory()) / GB
            files = len(Location.of(folder).files())
            rows.append(
                [100 * (block + 1), f"{milliseconds:.0f}", f"{python:.2f}", f"{heap:.3f}", files]
            )
    print_table(["Sweeps", "ms a sweep", "Python GB", "Driver's live heap GB", "Files"], rows)


def memory(folder):
    rows = []
    with standalone(folder) as cluster:
        # Both fill the routing index, which the driver holds.
        for answers in (3 * 10**5, 10**6):
            forum, store = folder / f"forum{answers}", folder / f"store{answers}"
            simulate(forum, answers)
            job = run_job(
                "fit", forum, "--output", store, *FIT, *FEW_SWEEPS, *cluster.options, **BRIEF
            )
            rows.append([f"{answers:,}", f"{job.driver_gb:.2f}"])
    print_table(["Answers", "Python driver's peak GB"], rows)


def skew(folder):
    rows = []
    for busiest in (0, 100_000):
        forum, store = folder / f"forum{busiest}", folder / f"store{busiest}"
        simulate(forum, 10**6 - busiest, **{"busiest-user-answers": busiest})
        run_job("fit", forum, "--output", store, *FIT, *FEW_SWEEPS, **BRIEF)
        corpus = manifest_of(store)["corpus"]
        largest = max(corpus["shard_tokens"]) / corpus["tokens"]
        rows.append(
            [f"{busiest:,}", f"{corpus['answers']:,}", f"{largest:.1%}", f"{sweep_ms(store):.0f}"]
        )
    print_table(["Answers of the added user", "Answers", "Largest shard", "ms a sweep"], rows)


if __name__ == "__main__":
    run_parts([sync, staged, memory, skew], sys.argv[1:])
