"""`ptem evaluate` on five real sites: the C-AT paper's two claims, routing and its ablation.

./submit.sh benchmark claims
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import print_table
from ptem_spark.evaluation.metrics import paired_interval
from ptem_spark.pipeline.evaluate import evaluate
from ptem_spark.settings import Evaluation, Execution, Settings
from ptem_spark.spark.session import spark_session
from tests.support import DATA

SITES = {
    "onstartups-2013.7z": 30,
    "beer-2020.7z": 10,
    "atheism-2011": 10,
    "dba.meta-2024": 10,
    "startups.meta-2017": 5,
}


def cell(row, shown):
    """A mark says that the reference is clearly better (+) or clearly worse (-) than this method."""
    if pd.isna(row.value):
        return "-"
    return shown(row.value) + (" (+)" if row.ci_low > 0 else " (-)" if row.ci_high < 0 else "")


def print_metric(metrics, task, metric, shown="{:.3f}".format):
    rows = metrics[(metrics.task == task) & (metrics.metric == metric)]
    sites = rows.groupby("site", sort=False).threads.first()
    print_table(
        [f"{task}: {metric}", *(f"{site} ({count})" for site, count in sites.items())],
        (
            [method, *(cell(r, shown) for r in own.itertuples())]
            for method, own in rows.groupby("method", sort=False)
        ),
    )


def print_pooled(ranks, task):
    by_method = {
        m: 1 / own["rank"].to_numpy()
        for m, own in ranks[ranks.task == task].groupby("method", sort=False)
    }
    reference = next(iter(by_method.values()))
    print_table(
        [f"{task}, pooled", "MRR", "95% interval of the first's lead"],
        (
            [m, f"{own.mean():.3f}", "{:+.3f} to {:+.3f}".format(*paired_interval(reference - own))]
            for m, own in by_method.items()
        ),
    )


def main():
    tables = {"metrics": [], "ranks": []}
    with tempfile.TemporaryDirectory() as folder, spark_session(Execution(), 0):
        for site, topics in SITES.items():
            output, started = Path(folder, site), time.perf_counter()
            _, summary = evaluate(
                str(DATA / site), str(output), Settings(topics=topics), Evaluation(), Execution()
            )
            print(
                f"{site}: {time.perf_counter() - started:.0f} s, {summary['chosen_on_validation']}"
            )
            for name, parts in tables.items():
                parts.append(pd.read_parquet(output / name).assign(site=site.partition("-")[0]))
    metrics, ranks = map(pd.concat, tables.values())
    print_metric(metrics, "perplexity", "log likelihood", lambda value: f"{np.exp(-value):,.0f}")
    for task, metric in (
        ("interactions", "precision@1"),
        ("interactions", "precision@10"),
        ("routing", "mrr"),
        ("routing", "mrr of all"),
        ("ablation", "mrr"),
        ("expertise", "pairs ordered"),
    ):
        print_metric(metrics, task, metric)
    for task in ("interactions", "routing", "ablation"):
        print_pooled(ranks, task)


if __name__ == "__main__":
    main()
