"""A fit as tables and as a summary for the manifest."""

import math
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from ptem_spark.files import Location
from ptem_spark.models.ptem import shard_tables
from ptem_spark.models.ptem.coefficients import coefficients
from ptem_spark.models.ptem.diagnostics import diagnostics
from ptem_spark.models.ptem.fitting import Fitter
from ptem_spark.models.ptem.model import Candidate, Fit
from ptem_spark.models.ptem.verdict import verdict
from ptem_spark.models.topics import topic_tables, write_small_tables
from ptem_spark.store.tables import read_table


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
            has_accepted=bool(fitted.problem.settings.accepted_points),
        ),
        after="adjusted",
    )
    rows, assessed = coefficients(fit), fitted.assessment
    columns = {
        "answers": assessed.answers_by_topic,
        "tokens": assessed.tokens_by_topic,
        "share": assessed.answers_by_topic / assessed.answers_by_topic.sum(),
        "coherence": assessed.coherence,
    }
    tables = topic_tables(corpus, fitted.last.word_probabilities, columns) | {
        "coefficients": pa.Table.from_pylist([asdict(row) for row in rows]),
        "selection": _selection(fit),
        "experts": shard_tables.top_experts(read_table(experts)),
    }
    write_small_tables(run, tables, corpus, fitted.last.word_probabilities, fitter.ancestor)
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
