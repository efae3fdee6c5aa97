"""Runs a command as a user would, and measures it from outside."""

import math
import re
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import psutil

from tests.cluster import kill_tree
from tests.support import ROOT, environment

GB = 1e9
STAGE = re.compile(r'(?:^[\d:]+ |")(\w+)"?: ([\d.]+)(?: s$|[,}])', re.M)
"""In a job's log line, or in the JSON that a script prints."""


@dataclass
class Measured:
    seconds: float
    peak_gb: float
    """All of the job's processes together, counting shared pages once."""
    driver_gb: float
    """The Python driver's own memory, without files that it has mapped."""
    stages: dict[str, float]


def _memory(root, other_roots):
    total = driver = 0
    for top in (root, *other_roots):
        for process in [top, *top.children(recursive=True)]:
            with suppress(psutil.Error):
                info = process.memory_info()
                private = info.rss - info.shared
                is_driver = top is root and any(
                    "jobs/" in w or "ptem_spark.cli" in w for w in process.cmdline()
                )
                if is_driver and "python" in process.name():
                    driver = private
                    total += info.rss
                else:
                    total += private
    return total, driver


def _run(command, also=(), allowed=(0,), log=None, limit=math.inf):
    started, peak, driver_peak = time.perf_counter(), 0, 0
    with tempfile.TemporaryFile("w+") as output:
        job = psutil.Popen(
            list(map(str, command)),
            env=environment(),
            cwd=ROOT,
            stdout=output,
            stderr=log or output,
        )
        while job.poll() is None:
            if time.perf_counter() - started > limit:
                kill_tree(job.pid)
                return Measured(
                    limit, peak / GB, driver_peak / GB, {"stopped unfinished at": limit}
                )
            with suppress(psutil.Error):
                total, driver = _memory(job, [psutil.Process(pid) for pid in also])
                peak, driver_peak = max(peak, total), max(driver_peak, driver)
                job.wait(0.3)
        seconds = time.perf_counter() - started
        output.seek(0)
        printed = output.read()
    if job.returncode not in allowed:
        raise SystemExit(f"{command} ended with status {job.returncode}: {printed[-2000:]}")
    stages = {name: float(value) for name, value in STAGE.findall(printed)}
    return Measured(seconds, peak / GB, driver_peak / GB, stages)


def run_job(*arguments, **options):
    """`also` lists the ids of other processes that work for the job, such as a cluster's."""
    return _run([ROOT / "submit.sh", *arguments], **options)


def run_module(*arguments, **options):
    return _run([sys.executable, "-m", *arguments], **options)


def print_table(headers, rows):
    for row in chain([headers, ["---"] * len(headers)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def run_parts(parts, names):
    """Those that are named, or else all. Each gets a folder of its own."""
    known = {part.__name__: part for part in parts}
    for name in names or known:
        with tempfile.TemporaryDirectory() as folder:
            known[name](Path(folder))
