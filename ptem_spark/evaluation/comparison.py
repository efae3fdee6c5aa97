"""Fits every model on the training posts, and examines each on the held-out threads."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptem_spark.arrays import Array
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.discussions import Discussions
from ptem_spark.corpus.text import TextRules, coded_words
from ptem_spark.corpus.thread_files import joined_text, threads_of
from ptem_spark.engines.base import Engine
from ptem_spark.errors import InputError
from ptem_spark.evaluation import interactions
from ptem_spark.evaluation.exam import Exam
from ptem_spark.evaluation.metrics import compare
from ptem_spark.evaluation.routing import ROUTER, examine_routing
from ptem_spark.ids import as_published
from ptem_spark.models.authors.chain import END_OF_TIME, Chain
from ptem_spark.models.authors.heldout import HeldOut
from ptem_spark.models.authors.model import choose_topic_count
from ptem_spark.models.ptem.fitting import Fitter
from ptem_spark.models.ptem.model import first_chain
from ptem_spark.models.workbench import Problem, Workbench
from ptem_spark.routing.evidence import Evidence
from ptem_spark.routing.history import History, terms_of
from ptem_spark.routing.topic_lens import TopicLens
from ptem_spark.settings import Settings

AUTHOR_MODELS = {"at": "AT", "art": "ART", "cat": "C-AT"}
MOST_EXAMINED = 2000

OpenBench = Callable[[Corpus, Settings], AbstractContextManager[Workbench]]


@dataclass(frozen=True)
class Material:
    answers: Corpus
    threads: Corpus
    history: History
    """These three have only the training posts."""
    held_out: Discussions


@dataclass(frozen=True)
class Examined:
    lens: TopicLens
    pairs: interactions.PairScores | None
    curve: dict[int, float]
    log_likelihoods: Array


def _held_out_threads(posts: Discussions, corpus: Corpus) -> HeldOut:
    threads, counts = threads_of(posts), corpus.vocabulary.count(coded_words(joined_text(posts)))
    has_pair = (posts.asker >= 0) & (pc.list_value_length(threads["responder_ids"]).to_numpy() > 0)
    rows = np.flatnonzero(has_pair & (np.diff(counts.indptr) > 0))
    return HeldOut(threads.take(rows), counts[rows])


def _validation(history: History, min_answers: int) -> Exam:
    """The newest tenth of the training questions, to be answered from the posts before them."""
    posts = history.posts
    threads = np.flatnonzero(posts.is_question[posts.starts])
    threads = threads[np.argsort(posts.time[posts.starts[threads]], kind="stable")]
    threads = threads[len(threads) * 9 // 10 :][:MOST_EXAMINED]
    evidence = Evidence(
        history, min_answers, int(posts.time[posts.starts[threads]].min(initial=END_OF_TIME))
    )
    return Exam.of(evidence, posts, threads, history.counts[posts.starts[threads]])


def _examine_authors(
    engine: Engine,
    bench: Workbench,
    problem: Problem,
    exam: Exam,
    heldout: HeldOut | None,
    sweeps: int,
) -> Examined:
    """Without `heldout` it is for validation, and leaves out the threads that the exam has."""
    model, curve, by_thread = problem.settings.model, {}, np.zeros(0)
    bench.progress.begin(AUTHOR_MODELS[model], sweeps)
    chain = Chain(engine, problem, "evaluation", bench.progress.advance)
    chain.scatter(before=END_OF_TIME if heldout else exam.evidence.now)
    for sweep in range(1, sweeps + 1):
        chain.sweep()
        if heldout and heldout.counts.nnz and (sweep in (1, 2, 5, 10, sweeps) or sweep % 20 == 0):
            by_thread = heldout.by_thread(chain)
            curve[sweep] = float(np.exp(-by_thread.sum() / heldout.counts.sum()))
    sizes, vocabulary = chain.word_topic.sum(axis=0) + 1, problem.corpus.vocabulary
    lens = TopicLens.of(
        exam.evidence.history.terms, vocabulary, chain.word_probabilities(), sizes / sizes.sum()
    )
    pairs = None if model == "at" else interactions.score_pairs(chain, exam, lens)
    return Examined(lens, pairs, curve, by_thread)


def _ptem_lens(material: Material, settings: Settings, open_bench: OpenBench) -> TopicLens:
    with open_bench(material.answers, settings) as bench:
        fitted, _ = first_chain(Fitter(**vars(bench)), material.answers, settings)
    answers = fitted.assessment.answers_by_topic
    return TopicLens.of(
        material.history.terms,
        material.answers.vocabulary,
        fitted.last.word_probabilities,
        answers / answers.sum(),
    )


def compare_models(
    material: Material, settings: Settings, sweeps: int, open_bench: OpenBench
) -> tuple[dict[str, pa.Table], dict[str, Any]]:
    """The tables, and a summary."""
    history, posts, corpus = material.history, material.held_out, material.threads
    evidence = Evidence.of_all(history, settings.min_answers)
    if not len(evidence.candidates):
        raise InputError("No user has enough answers (--min-answers) before the held-out threads.")
    terms = history.terms.count(terms_of(posts.rows.take(posts.starts), TextRules.of(settings)))
    exam = Exam.of(evidence, posts, np.arange(len(posts)), terms)
    validation, heldout = (
        _validation(history, settings.min_answers),
        _held_out_threads(posts, corpus),
    )

    lenses = {
        "ptem": _ptem_lens(material, settings.model_copy(update={"model": "ptem"}), open_bench)
    }
    examined, validated, topic_count = {}, {}, 0
    for model in AUTHOR_MODELS:
        own = settings.model_copy(update={"model": model})
        with open_bench(corpus, own) as bench:
            topic_count = topic_count or choose_topic_count(bench, corpus, own)[0]
            bench.check_size(topic_count)
            work = partial(
                _examine_authors,
                bench=bench,
                problem=Problem(corpus, own, topic_count),
                sweeps=sweeps,
            )
            examined[model] = bench.stages.apply(partial(work, exam=exam, heldout=heldout), None)
            if model != "at" and (validation.best >= 0).any():
                validated[model] = bench.stages.apply(
                    partial(work, exam=validation, heldout=None), None
                )
        lenses[model] = examined[model].lens

    pairs, validation_pairs = (
        {m: e.pairs for m, e in found.items() if e.pairs} for found in (examined, validated)
    )
    best_pairs, chosen = interactions.examine_interactions(
        exam, pairs, validation, validation_pairs
    )
    baselines, ablation = examine_routing(exam, lenses, settings)
    likelihoods = {AUTHOR_MODELS[model]: found.log_likelihoods for model, found in examined.items()}
    metrics = [
        *compare(
            "perplexity",
            "log likelihood",
            likelihoods,
            "C-AT",
            heldout.counts.sum(axis=1, dtype=float),
        ),
        *best_pairs.metrics(interactions.CAT),
        *baselines.metrics(ROUTER),
        *ablation.metrics(ROUTER),
    ]
    tallies, question_ids = (best_pairs, baselines, ablation), as_published(exam.question_ids)
    user_ids = as_published(history.posts.user_ids).take(evidence.candidates)
    curves = [
        {"model": AUTHOR_MODELS[model], "sweep": sweep, "perplexity": perplexity}
        for model, found in examined.items()
        for sweep, perplexity in found.curve.items()
    ]
    curve_schema = pa.schema(
        {"model": pa.string(), "sweep": pa.int32(), "perplexity": pa.float64()}
    )
    tables = {
        "perplexity": pa.Table.from_pylist(curves, curve_schema),
        "metrics": pa.Table.from_pylist(metrics),
        "predictions": pa.concat_tables(
            p for t in tallies for p in t.predictions(question_ids, user_ids)
        ),
        "ranks": pa.concat_tables(
            p for t in tallies for p in t.best_ranks(question_ids.filter(exam.best >= 0))
        ),
    }
    summary = {
        "topics": topic_count,
        "ptem_topics": len(lenses["ptem"].log_shares),
        "training_threads": corpus.documents,
        "held_out_questions": len(posts),
        "counted_questions": int((exam.best >= 0).sum()),
        "candidates": len(evidence.candidates),
        "chosen_on_validation": chosen,
    }
    return tables, summary
