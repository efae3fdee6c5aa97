"""Whole commands on a real site, stage by stage.

./submit.sh benchmark job [INPUT]
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.measure import print_table, run_job
from tests.support import DATA, manifest_of

STAGES = ("start", "read", "prepare", "fit", "adjust", "write")


def main(source=DATA / "onstartups-2013.7z"):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        run_job("demo", "--output", Path(folder, "compiled"))
        for topics in ("30", "auto"):
            store = Path(folder, topics)
            job, manifest = (
                run_job("fit", source, "--topics", topics, "--output", store),
                manifest_of(store),
            )
            stages = [f"{manifest['seconds'][stage]:.1f}" for stage in STAGES]
            fitted = [manifest["fit"]["topics"], manifest["fit"]["sweeps"]]
            rows.append(
                [
                    f"`fit --topics {topics}`",
                    f"{job.seconds:.1f}",
                    f"{job.peak_gb:.1f}",
                    *stages,
                    *fitted,
                ]
            )
        for name, arguments in {
            "`refit`, unchanged input": ["refit", source, "--output", store],
            "`show`": ["show", store],
            "`--help`": ["--help"],
        }.items():
            job = run_job(*arguments)
            rows.append(
                [name, f"{job.seconds:.1f}", f"{job.peak_gb:.1f}", *[""] * (len(STAGES) + 2)]
            )
    print_table(["Command", "Seconds", "Peak GB", *STAGES, "Topics", "Sweeps"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
