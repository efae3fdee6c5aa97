"""Simulated forums from Parquet to published tables, at growing sizes.

./submit.sh benchmark scale [ANSWERS ...]
"""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import print_table, run_job
from tests.support import manifest_of

TOPICS, ANSWERS_PER_USER = 50, 25
FORUM = {
    "topics": TOPICS,
    "answers-per-user": ANSWERS_PER_USER,
    "words": 10_000,
    "words-per-answer": 40,
    "gamma": 0.05,
    "alpha": 0.2,
    "days": 20_000,
    "popularity": 0.02,
    "shared-skill": 0.5,
    "activity-spread": 1.2,
    "length-spread": 0.7,
    "zipf": 0.8,
}
FIT = ("--topics", TOPICS, "--min-answers", 1, "--min-df", 0, "--max-df", 1)


def simulate(folder, answers, **changes):
    flags = [f"--{name}={value}" for name, value in (FORUM | changes).items()]
    return run_job("simulate", "--output", folder, "--users", answers // ANSWERS_PER_USER, *flags)


def measure(answers, folder):
    drawn = simulate(folder / "forum", answers)
    job = run_job("fit", folder / "forum", "--output", folder / "store", *FIT, log=sys.stderr)
    manifest = manifest_of(folder / "store")
    corpus, seconds, fit = manifest["corpus"], manifest["seconds"], manifest["fit"]
    shutil.rmtree(folder)
    return [
        *(f"{corpus[name]:,}" for name in ("answers", "tokens", "shards")),
        f"{job.seconds:.0f}",
        f"{job.seconds / corpus['answers'] * 1e6:.0f}",
        f"{job.peak_gb:.1f}",
        *(f"{seconds[stage]:.0f}" for stage in ("read", "prepare", "fit", "adjust", "routing")),
        fit["sweeps"],
        f"{fit['sweep_seconds'] * 1e3:.0f}",
        f"{drawn.seconds:.0f}",
    ]


def main(*sizes):
    headers = ["Answers", "Tokens", "Shards", "Seconds", "µs an answer", "Peak GB"]
    headers += ["read", "prepare", "fit", "adjust", "routing", "Sweeps", "ms a sweep", "`simulate`"]
    with tempfile.TemporaryDirectory() as folder:
        sizes = map(int, sizes or (10**5, 10**6, 10**7))
        print_table(headers, (measure(answers, Path(folder, str(answers))) for answers in sizes))


if __name__ == "__main__":
    main(*sys.argv[1:])
