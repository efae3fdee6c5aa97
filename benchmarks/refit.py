"""A refit after the last 5% of a site's posts, against a cold fit: sweeps and held-out likelihood.

./submit.sh benchmark refit [INPUT]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.measure import print_table
from ptem_spark.corpus.sharding import hash_fraction_of
from ptem_spark.models.base import Problem
from ptem_spark.models.lineage import PreviousRun
from ptem_spark.pipeline.fit import fit
from ptem_spark.settings import Execution, Settings
from ptem_spark.spark.session import spark_session
from tests.preparing import forum_in, prepared
from tests.support import DATA, fitter_for

TOPICS, SEEDS, TRAINING_SHARE = 30, (1, 2, 3), 0.9


def write_earlier_posts(spark, source, folder):
    # The earlier run must not have seen the held-out answers' words either.
    is_seen = f"{hash_fraction_of('coalesce(parent_id, id)')} < {TRAINING_SHARE}"
    texts = (f"if({is_seen}, {name}, '') as {name}" for name in ("title", "body"))
    names = ("id", "post_type_id", "parent_id", "owner_user_id", "creation_date", "score")
    posts = forum_in(spark, source, folder).posts.selectExpr(*names, *texts).toArrow()
    cut = int(np.quantile(posts["creation_date"].to_numpy(), 0.95))
    pq.write_table(posts.filter(pc.field("creation_date") <= cut), folder / "earlier.parquet")
    return str(folder / "earlier.parquet")


def compare(earlier, whole, seed, folder):
    settings = Settings(topics=TOPICS, seed=seed, routing_posts=0)
    run = fit(earlier, str(folder / str(seed)), settings, Execution()).run
    previous = PreviousRun("ptem", {name: run.table(name) for name in PreviousRun.TABLES})
    problem = Problem(whole, settings, TOPICS, TRAINING_SHARE)
    with fitter_for(whole, settings) as fitter:
        cold = fitter.run_chain("cold", problem)
    with fitter_for(whole, settings, previous) as fitter:
        warm = fitter.run_chain("warm", problem, is_warm=True)
    heldout = (f"{fitted.assessment.heldout_log_likelihood:.4f}" for fitted in (warm, cold))
    return [seed, warm.last.sweeps, cold.last.sweeps, *heldout]


def main(source=DATA / "onstartups-2013.7z"):
    with tempfile.TemporaryDirectory() as name, spark_session(Execution(), 0) as spark:
        folder = Path(name)
        earlier = write_earlier_posts(spark, source, folder)
        whole = prepared(spark, source, folder / "whole", Settings())
        headers = ["Seed", "Refit's sweeps", "Cold fit's", "Refit's held-out", "Cold fit's"]
        print_table(headers, (compare(earlier, whole, seed, folder) for seed in SEEDS))


if __name__ == "__main__":
    main(*sys.argv[1:])
