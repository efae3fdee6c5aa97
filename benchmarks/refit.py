"""A refit after the last 5% of a site's posts, against a cold fit: sweeps and held-out likelihood.

./submit.sh benchmark refit [INPUT]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.measure import print_table
from ptem_spark.corpus.sharding import lot_of
from ptem_spark.models.lineage import Ancestor
from ptem_spark.models.ptem.fitting import SHORT_ITERATIONS
from ptem_spark.models.ptem.warm_start import warm_start
from ptem_spark.models.workbench import TRAINING_SHARE, Problem
from ptem_spark.pipeline.fit import fit
from ptem_spark.session import spark_session
from ptem_spark.settings import Execution, Settings
from tests.preparing import forum_in, prepared
from tests.support import DATA, fitter_for

TOPICS, SEEDS = 30, (1, 2, 3)


def write_earlier_posts(spark, source, folder):
    # The earlier run must not have seen the held-out answers' words either.
    body = f"if({lot_of('id')} < {TRAINING_SHARE}, body, '') as body"
    names = ("id", "post_type_id", "parent_id", "owner_user_id", "creation_date", "score")
    posts = forum_in(spark, source, folder).posts.selectExpr(*names, body).toArrow()
    cut = int(np.quantile(posts["creation_date"].to_numpy(), 0.95))
    pq.write_table(posts.filter(pc.field("creation_date") <= cut), folder / "earlier.parquet")
    return str(folder / "earlier.parquet")


def compare(earlier, whole, seed, folder):
    settings = Settings(topics=TOPICS, seed=seed, routing_posts=0)
    ancestor = Ancestor.load(fit(earlier, str(folder / str(seed)), settings, Execution()).run)
    problem = Problem(whole, settings, TOPICS, TRAINING_SHARE)
    with fitter_for(whole) as fitter:
        cold = fitter.fit("cold", problem)
        begin = partial(warm_start, ancestor=ancestor)
        warm = fitter.fit("warm", problem, begin, first_iteration=SHORT_ITERATIONS)
    heldout = (f"{fitted.assessment.heldout_log_likelihood:.4f}" for fitted in (warm, cold))
    return [seed, warm.sweeps, cold.sweeps, *heldout]


def main(source=DATA / "onstartups-2013.7z"):
    with tempfile.TemporaryDirectory() as name, spark_session(Execution(), 0) as spark:
        folder = Path(name)
        earlier = write_earlier_posts(spark, source, folder)
        whole = prepared(spark, source, folder / "whole", Settings())
        headers = ["Seed", "Refit's sweeps", "Cold fit's", "Refit's held-out", "Cold fit's"]
        print_table(headers, (compare(earlier, whole, seed, folder) for seed in SEEDS))


if __name__ == "__main__":
    main(*sys.argv[1:])
