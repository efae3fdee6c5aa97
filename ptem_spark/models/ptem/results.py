"""A fit as tables and as a summary for the manifest."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from ptem_spark.files import Location
from ptem_spark.models.changes import changes
from ptem_spark.models.ptem import shard_tables
from ptem_spark.models.ptem.coefficients import coefficients
from ptem_spark.models.ptem.diagnostics import diagnostics
from ptem_spark.models.ptem.fitting import Fitted, Fitter
from ptem_spark.models.ptem.model import Candidate, Fit
from ptem_spark.models.ptem.verdict import verdict
from ptem_spark.store.tables import read_table, write_part

LABEL_WORDS = 3


def _topics(fitted: Fitted) -> pa.Table:
    words, assessment = fitted.problem.corpus.vocabulary.words, fitted.assessment
    top_words = [[words[word] for word in row] for row in assessment.top_words]
    answers = assessment.answers_by_topic
    return pa.table(
        {
            "topic": np.arange(len(answers), dtype=np.int32),
            "label": [
                ", ".join(top[:LABEL_WORDS]) if count else "(no answers)"
                for top, count in zip(top_words, answers, strict=True)
            ],
            "top_words": top_words,
            "answers": answers,
            "tokens": assessment.tokens_by_topic,
            "share": answers / answers.sum(),
            "coherence": assessment.coherence,
        }
    )


def _topic_words(fitted: Fitted) -> pa.Table:
    by_topic = fitted.last.word_probabilities.T
    order = np.argsort(-by_topic, axis=1, kind="stable")
    return pa.table(
        {
            "topic": np.repeat(np.arange(len(by_topic), dtype=np.int32), by_topic.shape[1]),
            "word": pa.array(fitted.problem.corpus.vocabulary.words).take(order.ravel()),
            "probability": np.take_along_axis(by_topic, order, axis=1).ravel(),
        }
    )


def _selection(fit: Fit) -> pa.Table:
    chosen = fit.chosen.problem.topic_count
    tried = fit.candidates or [Candidate(chosen, fit.chosen.assessment)]
    heldout = [candidate.assessment.heldout_log_likelihood for candidate in tried]
    return pa.table(
        {
            "topics": pa.array([candidate.topics for candidate in tried], pa.int32()),
            "eaic": [candidate.assessment.eaic for candidate in tried],
            "heldout_log_likelihood": pa.array(
                [None if math.isnan(value) else value for value in heldout], pa.float64()
            ),
            "coherence": [candidate.assessment.coherence.mean() for candidate in tried],
            "chosen": [candidate.topics == chosen for candidate in tried],
        }
    )


def write_results(fitter: Fitter, fit: Fit, run: Location, scratch: Location) -> dict[str, Any]:
    """Writes the run's tables, and returns the manifest's entries on the fit."""
    fitted, corpus, experts = fit.chosen, fit.chosen.problem.corpus, scratch / "experts"
    fitter.stages.apply(
        lambda engine: engine.run(
            shard_tables.write_tables,
            run=run.uri,
            scratch=experts.uri,
            theta=fitted.last.theta,
            has_vote_dates=corpus.has_vote_dates,
        ),
        after="adjusted",
    )
    rows, spellings = coefficients(fit), corpus.vocabulary.spellings
    small_tables = {
        "coefficients": pa.Table.from_pylist([asdict(row) for row in rows]),
        "topics": _topics(fitted),
        "topic_words": _topic_words(fitted),
        "selection": _selection(fit),
        "experts": shard_tables.top_experts(read_table(experts)),
        "spellings": pa.table(
            {
                "spelling": spellings["spelling"].cast(pa.string()),
                "word": pa.array(corpus.vocabulary.words).take(spellings["number"]),
            }
        ),
    }
    if fitter.ancestor:
        old = fitter.ancestor.word_topic(corpus.vocabulary)
        small_tables["changes"] = changes(
            fitter.ancestor, small_tables, fitted.last.word_probabilities, old
        )
    for name, table in small_tables.items():
        write_part(run / name, 0, table)
    return {
        "fit": {
            "topics": fitted.problem.topic_count,
            "alpha": fitted.problem.alpha,
            "sweeps": fitted.sweeps,
            "em_iterations": fitted.iterations,
            "converged": fit.converged,
            "sweep_seconds": fitted.last.sweep_seconds,
            "eaic": fitted.assessment.eaic,
        },
        "verdict": verdict(fit, rows),
        "diagnostics": diagnostics(fit),
    }
