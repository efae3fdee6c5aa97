"""Runs a command as a user would, and measures it from outside."""

import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

from tests.support import ROOT, environment

GB = 1e9


@dataclass
class Measured:
    seconds: float
    peak_gb: float
    """All of the job's processes together, counting shared pages once."""
    driver_gb: float
    """The Python driver's own memory, without files that it has mapped."""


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


def run_job(*arguments, also=(), allowed=(0,), log=subprocess.DEVNULL):
    """`also` lists the ids of other processes that work for the job, such as a cluster's."""
    started, peak, driver_peak = time.perf_counter(), 0, 0
    command = [ROOT / "submit.sh", *map(str, arguments)]
    job = psutil.Popen(command, env=environment(), stdout=log, stderr=log)
    while job.poll() is None:
        with suppress(psutil.Error):
            total, driver = _memory(job, [psutil.Process(pid) for pid in also])
            peak, driver_peak = max(peak, total), max(driver_peak, driver)
        time.sleep(0.2)
    if job.returncode not in allowed:
        raise SystemExit(f"{command} ended with status {job.returncode}")
    return Measured(time.perf_counter() - started, peak / GB, driver_peak / GB)


def print_table(headers, rows):
    for row in (headers, ["---"] * len(headers), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
