"""Whole jobs with the defaults on large forums, against 200 sweeps of tomotopy's LDA.

./submit.sh benchmark large [simulated] [resampled] [million] [ten_million]      (default: all)
"""

import sys

import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score

from benchmarks import corpora, lda
from benchmarks.measure import print_table, run_job, run_parts
from ptem_spark import open_run

HEADERS = ["Work", "Answers", "Words", "K", "Seconds", "Peak GB", "AMI", "Sweeps", "Stages"]


def _agreement(forum, run):
    """With the true topics, or else with the tags."""
    if not (forum / "truth").exists():
        return run.record.topic_quality.tag_agreement
    found = run.table("answers", ["answer_id", "topic"]).to_pandas()
    both = found.merge(pd.read_parquet(forum / "truth" / "answers"), on="answer_id")
    return adjusted_mutual_info_score(both.topic_x, both.topic_y)


def _fit(forum, topics):
    store = forum.parent / f"store-{topics}"
    job = run_job("fit", forum, "--output", store, "--topics", topics, log=sys.stderr)
    record = (run := open_run(store)).record
    row = [
        f"`fit --topics {topics}`",
        *(
            f"{count:,}"
            for count in (record.corpus.answers, record.corpus.words, record.fit.topics)
        ),
        f"{job.seconds:.0f}",
        f"{job.peak_gb:.1f}",
        f"{_agreement(forum, run):.3f}",
        record.fit.sweeps,
        ", ".join(f"{stage} {seconds:.0f}" for stage, seconds in record.seconds.items()),
    ]
    print_table(HEADERS, [row])
    print(record.verdict.text, end="\n\n")
    return job.seconds, run


def _against_peer(forum, topics):
    seconds, run = _fit(forum, topics)
    peer = lda.timed(forum / "posts", run)
    row = [
        f"{peer.tokens:,}",
        lda.TIMED_SWEEPS,
        f"{peer.whole:.0f}",
        f"{peer.whole / seconds:.2f}x",
    ]
    print_table(["tomotopy's tokens", "Sweeps timed", "Seconds for 200", "Ratio"], [row])
    return seconds, run


def simulated(folder):
    corpora.simulate(forum := folder / "forum", 210_000, topics=150, words=75_000)
    _against_peer(forum, 150)


def resampled(folder):
    corpora.resample(forum := folder / "forum", 200_000)
    _against_peer(forum, 150)


def million(folder):
    drawn = corpora.simulate(forum := folder / "forum", 1_050_000, topics=200, words=105_000)
    seconds, run = _against_peer(forum, 200)
    print(f"`--topics auto` takes {_fit(forum, 'auto')[0] / seconds:.2f} times as long.\n")
    commands = {
        "report": (),
        "show": (),
        "route": ("--text", " ".join(run.rows("topics")[0]["top_words"])),
    }
    jobs = {
        name: run_job(name, run.folder.parent.parent, *flags) for name, flags in commands.items()
    }
    rows = (
        [name, f"{job.seconds:.1f}", f"{job.peak_gb:.1f}"]
        for name, job in (jobs | {"simulate": drawn}).items()
    )
    print_table(["Command", "Seconds", "Peak GB"], rows)


def ten_million(folder):
    corpora.simulate(forum := folder / "forum", 10**7, topics=200, words=115_000)
    _fit(forum, 200)


if __name__ == "__main__":
    run_parts([simulated, resampled, million, ten_million], sys.argv[1:])
