"""Every command and the API, stage by stage, with their peers on the same cores.

./submit.sh benchmark suite [sweeps] [sites] [shapes] [million] [counts] [xml]      (default: all)
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import scale
from benchmarks.measure import print_table, run_job, run_module
from ptem_spark.files.location import Location
from ptem_spark.settings import Execution, Settings
from ptem_spark.sources.layout import find_tables
from ptem_spark.spark.session import spark_session
from tests.preparing import prepared
from tests.support import DATA, latest, manifest_of

HEADERS = ["Work", "Seconds", "Peak GB", "Stages"]
ONSTARTUPS, BEER = DATA / "onstartups-2013.7z", DATA / "beer-2020.7z"
LONGEST_PEER_SECONDS = 1300
UNFILTERED = ("--min-answers", 1, "--min-df", 0, "--max-df", 1)


def row(name, job, stages=None):
    stages = job.stages if stages is None else stages
    return [
        name,
        f"{job.seconds:.1f}",
        f"{job.peak_gb:.1f}",
        ", ".join(f"{n} {s:.1f}" for n, s in stages.items()),
    ]


def fit_row(name, source, store, *flags):
    job, manifest = run_job("fit", source, "--output", store, *flags), manifest_of(store)
    fit = manifest["fit"]
    return row(f"{name} (K = {fit['topics']}, {fit['sweeps']:,} sweeps)", job, manifest["seconds"])


def posts_file(archive, folder):
    return Path(find_tables(str(archive), Location.of(folder), Settings()).posts.paths[0].uri)


def corpora(source, folder, *models, **settings):
    with spark_session(Execution()) as spark:
        return [
            prepared(spark, source, folder / model, Settings(model=model, **settings))
            for model in models
        ]


def sweeps(folder):
    from benchmarks import sweep

    answers, threads = corpora(ONSTARTUPS, folder, "ptem", "at")
    sweep.against_tomotopy(answers, ["ptem"])
    sweep.against_tomotopy(threads, ["at", "art", "cat"])
    sweep.against_gensim(threads)


def _site_rows(archive, topics, folder):
    xml, store, parquet = posts_file(archive, folder), folder / "store", folder / "posts.parquet"
    posts = pd.read_xml(xml, parser="etree")
    posts.to_parquet(parquet)
    posts.assign(Id=posts.Id + 10**9).to_parquet(folder / "new.parquet")
    yield fit_row("`fit`", xml, store, "--topics", topics)
    fewest = manifest_of(store)["corpus"]["min_word_answers"]
    yield row("MLlib", run_module("benchmarks.mllib", xml, topics, fewest, 2**62))
    yield fit_row("`fit --model cat`", xml, folder / "cat", "--topics", topics, "--model", "cat")
    yield row("`PTEM().fit`, `transform`", run_module("benchmarks.api_job", parquet, topics))
    questions = (posts.PostTypeId == 1).sum()
    for name, arguments in {
        f"`route`, {questions:,} questions": [
            "route",
            store,
            parquet,
            "--output",
            folder / "routed",
        ],
        "`route --text`": ["route", store, "--text", "What should I know before I start?"],
        "`score`": ["score", store, folder / "new.parquet", "--output", folder / "scores"],
        "`inspect`": ["inspect", xml],
        "`refit`, unchanged input": ["refit", xml, "--output", store],
        "`report`": ["report", store],
        "`show`": ["show", store],
        "`--help`": ["--help"],
    }.items():
        yield row(name, run_job(*arguments))


def sites(folder):
    for model in ("ptem", "cat"):
        # Kernels are compiled once for a machine, and not in a timed job.
        run_job("fit", BEER, "--output", folder / model, "--topics", 2, "--model", model)
    for archive, topics in ((BEER, 10), (ONSTARTUPS, 30)):
        print(archive.name)
        print_table(HEADERS, _site_rows(archive, topics, folder / archive.stem))


def shapes(folder):
    """One thing at a time is varied from K = 30, 40 words an answer and 10,000 words."""

    def rows():
        for number, (topics, length, words) in enumerate(
            [(10, 40, 10_000), (200, 40, 10_000), (30, 10, 1000), (30, 200, 50_000)]
        ):
            forum = folder / f"forum{number}"
            scale.simulate(
                forum, 20_000, topics=topics, words=words, **{"words-per-answer": length}
            )
            name = f"20,000 answers of {length} words from {words:,}"
            yield fit_row(name, forum, folder / f"store{number}", "--topics", topics, *UNFILTERED)

    print_table(HEADERS, rows())


def million(folder):
    forum, store = folder / "forum", folder / "store"

    def rows():
        yield row("`simulate`", scale.simulate(forum, 10**6, topics=30))
        yield fit_row("`fit`", forum, store, "--topics", 30, *UNFILTERED)
        job = run_job("report", store)
        yield row(f"`report`, {(latest(store) / 'report.html').stat().st_size / 1e6:.1f} MB", job)
        yield row("`route --text`", run_job("route", store, "--text", "anything"))
        yield row("`show`", run_job("show", store))
        peer = ("benchmarks.mllib", forum / "posts", 30, 1, 2**62)
        yield row("MLlib", run_module(*peer, limit=LONGEST_PEER_SECONDS))

    print_table(HEADERS, rows())


def counts(folder):
    """A million answers as far as their counts, and then their sweep on one core and on all."""
    from benchmarks import sweep

    scale.simulate(forum := folder / "forum", 10**6, topics=30)
    brief = ("--topics", 30, "--routing-posts", 0, "--max-sweeps", 2, *UNFILTERED)
    ours = run_job("fit", forum, "--output", folder / "store", *brief, allowed=(3,))
    peer = run_module("benchmarks.mllib", forum / "posts", 0, 1, 2**62)
    print_table(HEADERS, [row("`fit`", ours), row("Spark's featurizers", peer)])
    sweep.against_one_core(*corpora(forum, folder, "ptem", min_answers=1, min_df=0, max_df=1))


def xml(folder):
    content = posts_file(ONSTARTUPS, folder).read_bytes()
    first, last = content.index(b"<row"), content.rindex(b"</")

    def rows():
        for gigabytes, readers in ((0.5, ["ours"]), (2, ["ours", "spark"])):
            with open(path := folder / "Large.xml", "wb") as file:
                file.writelines(
                    [
                        content[:first],
                        *[content[first:last]] * round(gigabytes * 1e9 / last),
                        content[last:],
                    ]
                )
            for reader in readers:
                yield row(
                    f"{path.stat().st_size / 1e9:.1f} GB, {reader}",
                    run_module("benchmarks.xml_job", reader, path),
                )

    print_table(HEADERS, rows())


def main(*names):
    parts = {part.__name__: part for part in (sweeps, sites, shapes, million, counts, xml)}
    for name in names or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
