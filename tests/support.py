"""Builders and independent measures that tests and benchmarks share."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import comb

from ptem_spark.cli.main import run
from ptem_spark.common.units import MICROS_PER_DAY, to_micros
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.histories import OF_HISTORY, with_histories
from ptem_spark.corpus.shard_files import shard_file
from ptem_spark.corpus.vocabulary import Vocabulary
from ptem_spark.engines.local import LocalEngine
from ptem_spark.engines.stages import Stages, state_file
from ptem_spark.files.ipc import read_arrays, write_table
from ptem_spark.files.location import Location
from ptem_spark.fit.loop import Fitter
from ptem_spark.fit.trials import program_of
from ptem_spark.fit.writing import write_result
from ptem_spark.models.base import Stage
from ptem_spark.models.kinds import KINDS
from ptem_spark.models.ptem.coefficients import Coefficient
from ptem_spark.settings import Settings
from ptem_spark.simulation.draw import ORIGIN, draw_block, draw_topics
from ptem_spark.simulation.forum import finish_forum, write_blocks
from ptem_spark.store.checkpoints import Checkpoint
from ptem_spark.store.drafts import Draft

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("PTEM_DATA", ROOT.parent / "shared" / "data"))
THREAD_FIT = ("--topics", "4", "--shards", "3", "--max-df", "1", "--alpha", "0.5")
SMALL_FIT = ("--topics", "4", "--shards", "3", "--max-df", "1", "--origin", "2020-01-01")


def sizes(quick, full):
    """Parameters for a check that runs small in the test suite and in full under `slow`."""
    import pytest

    return [quick, pytest.param(full, marks=pytest.mark.slow)]


def command(*arguments):
    """Runs a command in this process. Gives its status, output and errors."""
    with redirect_stdout(StringIO()) as out, redirect_stderr(StringIO()) as errors:
        status = run([str(argument) for argument in arguments])
    return status, out.getvalue(), errors.getvalue()


def released_store(release, folder):
    """A copy of a store that an earlier release wrote. From 0.2.0 on, it is of `community(80)`."""
    return shutil.copytree(ROOT / "tests" / "stores" / release, folder / "store")


def contents(folder, but="STATUS.json"):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != but)
    return {path: path.read_bytes() for path in files}


def write_forum(folder, simulation):
    location = Location.of(folder)
    finish_forum(write_blocks([0], simulation, location), simulation, location)
    return folder


def dump_xml(rows, root="posts"):
    lines = (
        "  <row " + " ".join(f"{key}={quoteattr(str(value))}" for key, value in row.items()) + " />"
        for row in rows
    )
    return (
        f'<?xml version="1.0" encoding="utf-8"?>\n<{root}>\n' + "\n".join(lines) + f"\n</{root}>\n"
    )


def make_corpus(folder, users, texts, votes, popularity, times=None, shards=1, points=None):
    """Shard files made without Spark, from answers that are in order of user."""
    users, count = np.asarray(users), len(users)
    times = np.arange(count) if times is None else np.asarray(times)
    texts = [sorted(text) for text in texts]
    tokens = pa.large_list(pa.int32())
    popularity = np.asarray(popularity, float)
    table = pa.table(
        {name: pa.nulls(count, kind) for name, kind in OF_HISTORY.items()}
        | dict.fromkeys(
            ("accepted", "is_best", "points_as_of", "popularity_as_of"), np.zeros(count)
        )
        | {
            "is_modelled": np.ones(count, bool),
            "answer_id": np.arange(count),
            "question_id": np.arange(count),
            "user_id": users,
            "time": times,
            "votes": np.asarray(votes, np.int64),
            "display_name": pa.nulls(count, pa.string()),
            "popularity": popularity,
            "points": popularity * (times / MICROS_PER_DAY + 1) if points is None else points,
            "hash_fraction": np.random.default_rng(0).random(count),
            "words": pa.array(texts, tokens),
            "parts": pa.array([[0] * len(text) for text in texts], pa.large_list(pa.int8())),
            "title": pa.nulls(count, pa.string()),
            "tags": pa.nulls(count, pa.string()),
        }
    )
    location, lengths = Location.of(folder), np.array([len(text) for text in texts])
    for shard in range(shards):
        write_table(
            shard_file(location, shard), with_histories(table.filter(users % shards == shard))
        )
    words = [f"w{word}" for word in range(1 + max(max(text, default=0) for text in texts))]
    spellings = pa.table({"spelling": words, "number": np.arange(len(words), dtype=np.int32)})
    return Corpus(
        folder=location,
        vocabulary=Vocabulary(words, spellings),
        shard_tokens=[int(lengths[users % shards == shard].sum()) for shard in range(shards)],
        answers=count,
        users=len(set(users)),
        origin=0,
        first_time=int(times.min()),
        last_time=int(times.max()),
    )


def simulated_corpus(folder, simulation, shards=1):
    """The corpus of users with five or more answers, and their true topics in the shards' order."""
    block = draw_block(simulation, draw_topics(simulation), 0)
    users = block.answers["user_id"].to_numpy()
    kept = np.bincount(users)[users] >= 5
    posts, truth = block.posts.slice(0, len(users)).filter(kept), block.answers.filter(kept)
    numbers = {}
    texts = [
        [numbers.setdefault(word, len(numbers)) for word in body.split()]
        for body in posts["body"].to_pylist()
    ]
    times = posts["creation_date"].cast(pa.int64()).to_numpy() - to_micros(ORIGIN)
    points = np.rint(truth["popularity"].to_numpy() * times / MICROS_PER_DAY)
    corpus = make_corpus(
        folder, users[kept], texts, posts["score"], truth["popularity"], times, shards, points
    )
    return corpus, truth["topic"].to_numpy()[np.argsort(users[kept] % shards, kind="stable")]


def model_of(corpus, settings):
    return KINDS[settings.model].load()(corpus, settings)


def stage_for(problem, name="test", cores=None):
    engine = LocalEngine(program_of(model_of(problem.corpus, problem.settings)), cores)
    return Stage(engine, problem, name)


def first_shard(corpus):
    return program_of(model_of(corpus, Settings())).open_shard(0)


@contextmanager
def fitter_for(corpus, settings, previous=None):
    model = model_of(corpus, settings)
    with tempfile.TemporaryDirectory() as folder:
        stages = Stages(partial(LocalEngine, program_of(model), 1), Location.of(folder))
        with closing(stages):
            yield Fitter(model, stages, previous=previous)


def fit_shards(corpus, settings, folder, previous=None):
    """A fit and its tables without Spark. Called again on a folder, it resumes from its checkpoint."""
    folder, model = Location.of(folder), model_of(corpus, settings)
    with tempfile.TemporaryDirectory() as name:
        draft = Draft(folder / "run", scratch := Location.of(name), folder)
        checkpoint = Checkpoint(folder / "checkpoints", "key", scratch / "stages")
        checkpoint.restore()
        engines = partial(LocalEngine, program_of(model), 1)
        with closing(Stages(engines, scratch / "stages", checkpoint)) as stages:
            write_result(fitter := Fitter(model, stages, previous=previous), *fitter.fit(), draft)
    return {table.name: pq.read_table(table.uri) for table in draft.folder.children()}


def coefficients_in(result):
    (part,) = (part for part in result.parts if part.table == "coefficients")
    return {(row["model"], row["term"]): Coefficient(**row) for row in part.rows.to_pylist()}


def saved_state(fitter, stage, name, shards):
    folder = fitter.stages.state_folder(stage)
    return np.concatenate([read_arrays(state_file(folder, shard))[name] for shard in range(shards)])


def fit_simulation(simulation, settings, shards=1):
    """The fit's result, its estimated topics and the true ones."""
    with tempfile.TemporaryDirectory() as folder:
        corpus, truth = simulated_corpus(folder, simulation, shards)
        with fitter_for(corpus, settings) as fitter:
            _, result = fitter.fit()
            return result, saved_state(fitter, result.stage, "best_topics", shards), truth


def cross_table(first, second):
    table = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(table, (first, second), 1)
    return table


def adjusted_rand_index(first, second):
    table = cross_table(first, second)
    both, rows, columns = (comb(n, 2).sum() for n in (table, table.sum(1), table.sum(0)))
    expected = rows * columns / comb(len(first), 2)
    return (both - expected) / ((rows + columns) / 2 - expected)


def latest(store):
    return Path(store, "runs", Path(store, "LATEST").read_text().strip())


def manifest_of(store):
    return json.loads((latest(store) / "manifest.json").read_text())


def warnings_of(store):
    return {warning["code"]: warning["text"] for warning in manifest_of(store)["warnings"]}


def status_of(store):
    return json.loads(Path(store, "STATUS.json").read_text())


def table_of(store, name):
    return pq.read_table(latest(store) / name)


def tables_of(store):
    return {path.name: pq.read_table(path) for path in latest(store).iterdir() if path.is_dir()}


def assert_same_tables(first, second, but=None):
    expected, found = tables_of(first), tables_of(second)
    found.pop(but, None)
    assert len(expected) >= 5
    assert found.keys() == expected.keys()
    assert [name for name in expected if not found[name].equals(expected[name])] == []


def environment(**extra):
    """For a child process, which gets a JVM of its own and this interpreter's packages."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYSPARK_", "SPARK_"))}
    return inherited | {"PTEM_VENV": sys.prefix, "SPARK_LOCAL_IP": "127.0.0.1"} | extra


def submit(*arguments, **extra):
    command = [ROOT / "submit.sh", *map(str, arguments)]
    return subprocess.run(
        command, env=environment(**extra), capture_output=True, text=True, timeout=1500
    )
