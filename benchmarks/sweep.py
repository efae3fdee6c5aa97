"""Whole sweeps against their peers, on the same tokens and cores."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import tomotopy

from benchmarks.lda import model_of
from benchmarks.measure import print_table
from ptem_spark.corpus.shard_files import COPY
from ptem_spark.models.authors import chain as authors
from ptem_spark.models.authors.heldout import HeldOut, log_likelihoods
from ptem_spark.models.base import Problem
from ptem_spark.models.ptem import chain as ptem
from ptem_spark.models.ptem import em
from ptem_spark.settings import Settings
from tests.preparing import documents_of
from tests.support import stage_for

TRAINING_SHARE = 0.9
CORES = os.cpu_count()
ROUNDS, SWEEPS, GENSIM_PASSES, SWEEPS_A_DRAW = 15, 5, 5, 5


def started_chain(corpus, model, topics, cores=CORES, share=1.0):
    stage = stage_for(Problem(corpus, Settings(model=model), topics, share), "timed", cores)
    chain = (ptem if model == "ptem" else authors).Chain(stage)
    chain.initialize()
    return chain


def sweeper(corpus, model, topics, cores=CORES, warm_up=50):
    """Gives a function that makes some sweeps of a chain that has left its random start."""
    chain = started_chain(corpus, model, topics, cores)
    for _ in range(warm_up):
        chain.sweep()
    chain.learn_priors()
    given = [em.first_theta(chain)] if model == "ptem" else []
    return lambda sweeps: [chain.sweep(*given) for _ in range(sweeps)]


def plain_words(documents):
    """Each document's words, with its title counted once."""
    rows = zip(*(documents[name].to_numpy() for name in ("words", "parts")), strict=True)
    return [words[parts != COPY] for words, parts in rows]


def lda_sweeper(corpus, topics):
    lda = model_of((list(map(str, words)) for words in plain_words(documents_of(corpus))), topics)
    lda.train(50, workers=CORES)
    return lambda sweeps: lda.train(sweeps, workers=CORES)


def seconds_per_sweep(sweepers):
    """A row for each sweeper's rounds. Taking turns shares out whatever else the machine is doing."""

    def timed(sweep_many):
        started = time.perf_counter()
        sweep_many(SWEEPS)
        return (time.perf_counter() - started) / SWEEPS

    rounds = [[timed(sweep_many) for sweep_many in sweepers] for _ in range(ROUNDS)]
    return np.transpose(rounds)


def ratios(slower, faster):
    """Of the median rounds, and of the fastest, which a neighbour on the machine affects least."""
    return [f"{summary(slower) / summary(faster):.2f}x" for summary in (median, min)]


def against_tomotopy(corpus, models):
    rows, tokens = [], sum(corpus.shard_tokens)
    for topics in (30, 200):
        sweepers = [
            lda_sweeper(corpus, topics),
            *(sweeper(corpus, model, topics) for model in models),
        ]
        peer, *ours = seconds_per_sweep(sweepers)
        rows += [
            [
                model,
                topics,
                f"{median(own) * 1e3:.1f}",
                f"{median(own) * CORES / tokens * 1e9:.0f}",
                f"{median(peer) * 1e3:.1f}",
                *ratios(peer, own),
            ]
            for model, own in zip(models, ours, strict=True)
        ]
    print(f"{tokens:,} tokens, {CORES} cores, tomotopy on {tomotopy.isa}\n")
    print_table(
        ["Model", "Topics", "ms a sweep", "Core-ns a token", "tomotopy's ms", "Ratio", "Fastest"],
        rows,
    )


def _gensim(threads, corpus, heldout, topics):
    """Its seconds and held-out log likelihood, by the formula and back-off that ours has."""
    training = [row for row in threads if row["hash_fraction"] < TRAINING_SHARE]
    written = {}
    for place, row in enumerate(training):
        for author in (row["asker_id"], *row["responder_ids"]):
            written.setdefault(author, []).append(place)
    given = [[row["words"] for row in training], written, corpus.words, topics, GENSIM_PASSES]
    script = [
        sys.executable,
        "-m",
        "uv",
        "run",
        "--script",
        Path(__file__).with_name("gensim_peer.py"),
    ]
    printed = subprocess.check_output(script, input=json.dumps(given), text=True)
    seconds, places, gamma, word_probabilities = json.loads(printed)
    gamma = np.array(gamma)
    overall = (gamma - 50 / topics).sum(axis=0)

    def topics_of(author):
        counts = gamma[places[author]] if author in written else overall
        return counts / counts.sum()

    rows = heldout.threads.to_pylist()
    mixtures = np.array(
        [np.mean([*map(topics_of, (r["asker_id"], *r["responder_ids"]))], axis=0) for r in rows]
    )
    return seconds, log_likelihoods(
        heldout.counts, mixtures, np.transpose(word_probabilities)
    ).sum() / heldout.counts.sum()


def against_gensim(corpus, topics=30):
    heldout = HeldOut.by_hash(corpus, TRAINING_SHARE)
    peer_seconds, target = _gensim(documents_of(corpus).to_pylist(), corpus, heldout, topics)
    started = time.perf_counter()
    chain = started_chain(corpus, "at", topics, share=TRAINING_SHARE)
    seconds, draws, reached = time.perf_counter() - started, [], -np.inf
    while reached < target and chain.sweeps < 300:
        started = time.perf_counter()
        for _ in range(SWEEPS_A_DRAW):
            chain.sweep()
        draws.append((heldout.mixtures(chain), chain.word_probabilities()))
        seconds += time.perf_counter() - started
        # As in a fit, the estimates are means over spaced draws: here, the later half of them.
        means = (np.mean(parts, axis=0) for parts in zip(*draws[len(draws) // 2 :], strict=True))
        reached = log_likelihoods(heldout.counts, *means).sum() / heldout.counts.sum()
    rows = [
        [f"gensim, {GENSIM_PASSES} passes", f"{peer_seconds:.1f}", f"{np.exp(-target):.0f}"],
        [f"AT, {chain.sweeps} sweeps", f"{seconds:.1f}", f"{np.exp(-reached):.0f}"],
    ]
    print_table(["Author-topic model", "Seconds", "Held-out perplexity"], rows)
