"""A whole PTEM sweep against tomotopy's LDA, on the same tokens and cores.

./submit.sh benchmark sweep [INPUT]
"""

import os
import sys
import tempfile
import time
import warnings
from statistics import median

import tomotopy

from benchmarks.measure import print_table
from ptem_spark.engines.local import LocalEngine
from ptem_spark.models.ptem import em
from ptem_spark.models.ptem.chain import Chain
from ptem_spark.models.ptem.model import program
from ptem_spark.models.workbench import Problem
from ptem_spark.session import spark_session
from ptem_spark.settings import Execution, Settings
from tests.preparing import documents_of, prepared
from tests.support import DATA

CORES = os.cpu_count()
WARM_UP, ROUNDS, SWEEPS = 100, 5, 20


def seconds_per_sweep(sweep_many):
    started = time.perf_counter()
    sweep_many(SWEEPS)
    return (time.perf_counter() - started) / SWEEPS


def compare(corpus, topics):
    chain = Chain(LocalEngine(program(corpus), CORES), Problem(corpus, Settings(), topics), "timed")
    chain.scatter(1.0)
    for _ in range(WARM_UP):
        chain.sweep()
    theta = em.first_theta(chain)

    lda = tomotopy.LDAModel(k=topics, alpha=50 / topics, eta=0.01, seed=1)
    lda.optim_interval = 0
    for words in filter(None, documents_of(corpus)["words"].to_pylist()):
        lda.add_doc(list(map(str, words)))
    lda.train(WARM_UP, workers=CORES)

    def ours(sweeps):
        for _ in range(sweeps):
            chain.sweep(theta)

    # Taking turns shares out whatever else the machine is doing.
    rounds = [
        (seconds_per_sweep(ours), seconds_per_sweep(lambda n: lda.train(n, workers=CORES)))
        for _ in range(ROUNDS)
    ]
    ptem, peer = map(median, zip(*rounds, strict=True))
    return [topics, f"{ptem * 1e3:.1f} ms", f"{peer * 1e3:.1f} ms", f"{peer / ptem:.1f}x"]


def main(source=DATA / "onstartups-2013.7z"):
    warnings.filterwarnings("ignore", "The training result may differ")
    with tempfile.TemporaryDirectory() as scratch:
        with spark_session(Execution(), input_bytes=0) as spark:
            corpus = prepared(spark, source, scratch, Settings())
        print(f"{sum(corpus.shard_tokens):,} tokens, {CORES} cores, tomotopy on {tomotopy.isa}\n")
        print_table(
            ["Topics", "PTEM", "tomotopy LDA", "Ratio"], [compare(corpus, k) for k in (30, 100)]
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
