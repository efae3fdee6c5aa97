"""Every command and the API, stage by stage, with their peers on the same cores.

./submit.sh benchmark suite [sweeps] [gensim] [sites] [xml] [archives] [exports]      (default: all)
"""

import json
import shutil
import subprocess
import sys
import time
from itertools import cycle, islice

import pandas as pd

from benchmarks.corpora import BEER, ONSTARTUPS, posts_file
from benchmarks.measure import print_table, run_job, run_module, run_parts
from ptem_spark.settings import Execution, Settings
from ptem_spark.spark.session import spark_session
from tests import layouts
from tests.preparing import prepared
from tests.support import manifest_of

HEADERS = ["Work", "Seconds", "Peak GB", "Stages"]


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


def gensim(folder):
    from benchmarks import sweep

    sweep.against_gensim(*corpora(ONSTARTUPS, folder, "at"))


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
    posts[posts.PostTypeId == 1].tail(20).to_csv(few := folder / "few.csv")
    for name, arguments in {
        f"`route`, {questions:,} questions": [
            "route",
            store,
            parquet,
            "--output",
            folder / "routed",
        ],
        "`route`, 20 questions": ["route", store, few, "--output", folder / "few"],
        "`route --text`": ["route", store, "--text", "What should I know before I start?"],
        "`score`": ["score", store, folder / "new.parquet", "--output", folder / "scores"],
        "`inspect`": ["inspect", xml],
        "`refit`, unchanged input": ["refit", xml, "--output", store],
        "`report`": ["report", store],
        "`show`": ["show", store],
        "`label`": ["label", store, "--topic", 0, "Named"],
        "`export`": ["export", store, "--output", folder / "tables.xlsx"],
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


def _repeated(posts, gigabytes, target):
    content = posts.read_bytes()
    first, last = content.index(b"<row"), content.rindex(b"</")
    with open(target, "wb") as file:
        file.writelines(
            [
                content[:first],
                *[content[first:last]] * round(gigabytes * 1e9 / last),
                content[last:],
            ]
        )
    return target


def xml(folder):
    posts = posts_file(ONSTARTUPS, folder)

    def rows():
        for gigabytes, readers in ((0.5, ["ours"]), (2, ["ours", "spark"])):
            path = _repeated(posts, gigabytes, folder / "Large.xml")
            for reader in readers:
                yield row(
                    f"{path.stat().st_size / 1e9:.1f} GB, {reader}",
                    run_module("benchmarks.xml_job", reader, path),
                )

    print_table(HEADERS, rows())


def archives(folder):
    """Against the program `7zz` or `7z`, which also packs them. Stack Exchange uses BZip2."""
    program = shutil.which("7zz") or shutil.which("7z") or sys.exit("This part needs 7-Zip.")
    posts = _repeated(posts_file(ONSTARTUPS, folder), 0.3, folder / "Posts.xml")

    def seconds(work, *arguments):
        started = time.perf_counter()
        work(*arguments)
        return time.perf_counter() - started

    def rows():
        for method in ("BZip2", "LZMA2"):
            archive, target = folder / f"{method}.7z", folder / method
            subprocess.check_output(
                [program, "a", f"-m0={method}", "-mx=3", "-ms=on", archive, posts]
            )
            peer = seconds(subprocess.check_output, [program, "x", f"-o{target}", archive])
            ours = seconds(posts_file, archive, target)
            yield [method, *(f"{posts.stat().st_size / 1e6 / own:.0f}" for own in (ours, peer))]

    print_table(["Method", "Our MB a second", "7-Zip's"], rows())


def exports(folder):
    """5,000 of onstartups' threads as Discourse's topic files, and the same posts as Parquet."""
    posts = pd.read_xml(posts_file(ONSTARTUPS, folder), parser="etree")
    owners = posts.OwnerUserId.dropna().unique()
    threads = layouts.threads_of(
        posts, pd.DataFrame({"Id": owners, "DisplayName": owners.astype(str)})
    )
    threads = sorted(threads, key=lambda thread: -len(thread["answers"]))[:5000]
    # The site has too few replies, so some are given twice.
    lacking = 30_000 - sum(len(thread["answers"]) for thread in threads)
    for thread, other in islice(zip(cycle(threads), cycle(threads[::-1])), lacking):
        reply = other["answers"][0] | {"ParentId": thread["Id"], "accepted": False}
        thread["answers"].append(reply | {"Id": thread["Id"] + 10**7 * len(thread["answers"])})
    (topics := folder / "topics").mkdir()
    # A real post has some fifty keys more, which have to be parsed too.
    unused = {f"unused_{number}": number % 3 == 0 or None for number in range(50)}
    for thread in threads:
        topic = layouts.discourse_topic(thread)
        for post in topic["post_stream"]["posts"]:
            post |= unused
        (topics / f"{thread['Id']}.json").write_text(json.dumps(topic))
    rows = pd.DataFrame(post for thread in threads for post in (thread, *thread["answers"]))
    rows[posts.columns.intersection(rows.columns)].to_parquet(parquet := folder / "posts.parquet")
    sources = {"Parquet": parquet, "Topic files": topics}
    print_table(
        HEADERS,
        (fit_row(name, own, folder / name, "--topics", 30) for name, own in sources.items()),
    )


if __name__ == "__main__":
    run_parts([sweeps, gensim, sites, xml, archives, exports], sys.argv[1:])
