"""An author model's fit as tables and as a summary for the manifest."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from ptem_spark.arrays import Array, Arrays
from ptem_spark.engines.base import Engine
from ptem_spark.files import Location
from ptem_spark.ids import as_published
from ptem_spark.models.authors import shard_tables
from ptem_spark.models.authors.model import Fit, Trial
from ptem_spark.models.authors.shard import read_people
from ptem_spark.models.ranking import RANKED_PER_TOPIC, ranked_in_topic
from ptem_spark.models.topics import coherence_of, topic_tables, write_small_tables
from ptem_spark.models.trend import MAX_TREND
from ptem_spark.models.workbench import Workbench
from ptem_spark.store.tables import read_table, write_part


def in_degree(best_answers: Array) -> Array:
    """The paper's section II-B: best answers, scaled so that their squares sum to one."""
    return best_answers / max(math.sqrt((best_answers.astype(np.float64) ** 2).sum()), 1)


def _write_author_topics(run: Location, ids: pa.Array, tokens: Array, alpha: float) -> pa.Table:
    """Returns each topic's most prolific authors."""
    topic_count, leading = tokens.shape[1], []
    step = max(shard_tables.ROWS_AT_ONCE // topic_count, 1)
    for part, start in enumerate(range(0, len(ids), step)):
        rows = start + np.flatnonzero(tokens[start : start + step].any(axis=1))
        counts = tokens[rows] / shard_tables.PRECISION
        table = pa.table(
            {
                "user_id": ids.take(np.repeat(rows, topic_count)),
                "topic": np.tile(np.arange(topic_count, dtype=np.int32), len(rows)),
                "probability": (
                    (counts + alpha) / (counts + alpha).sum(axis=1, keepdims=True)
                ).ravel(),
                "tokens": counts.ravel(),
            }
        )
        write_part(run / "author_topics", part, table)
        most = np.argsort(-counts, axis=0, kind="stable")[:RANKED_PER_TOPIC]
        leading.append(table.take((most * topic_count + np.arange(topic_count)).ravel()))
    return ranked_in_topic(
        pa.concat_tables(leading), [("tokens", "descending"), ("user_id", "ascending")]
    )


def _selection(fit: Fit, coherence: Array) -> pa.Table:
    chosen = fit.problem.topic_count
    trials = fit.trials or {chosen: Trial(math.nan, float(coherence.mean()))}
    heldout = np.array([trial.heldout_log_likelihood for trial in trials.values()])
    return pa.table(
        {
            "topics": pa.array(list(trials), pa.int32()),
            "eaic": pa.nulls(len(trials), pa.float64()),
            "heldout_log_likelihood": pa.array(heldout, from_pandas=True),
            "perplexity": pa.array(np.exp(-heldout), from_pandas=True),
            "coherence": [trial.coherence for trial in trials.values()],
            "chosen": [topics == chosen for topics in trials],
        }
    )


def write_results(bench: Workbench, fit: Fit, run: Location, scratch: Location) -> dict[str, Any]:
    """Writes the run's tables, and returns the manifest's entries on the fit."""
    problem, last, leaders = fit.problem, fit.last, scratch / "interactions"
    corpus, settings = problem.corpus, problem.settings

    def write(engine: Engine) -> Arrays:
        return {"coherence": coherence_of(engine, corpus, last.word_probabilities)} | engine.run(
            shard_tables.write_tables,
            run=run.uri,
            scratch=leaders.uri,
            measured=len(last.log_joints),
            alpha=problem.alpha,
            eta=settings.eta,
            text_question_ids=int(corpus.has_text_question_ids),
        )

    sums, people = bench.stages.apply(write, after=fit.stage), read_people(corpus.folder)
    ids, tokens = as_published(people["user_id"].chunk(0)), sums["authors"].sum(axis=0)
    columns = {
        "threads": sums["threads"],
        "tokens": tokens // shard_tables.PRECISION,
        "share": tokens / tokens.sum(),
        "coherence": sums["coherence"],
    }
    users = people.set_column(0, "user_id", ids).append_column(
        "in_degree", pa.array(in_degree(people["best_answers"].to_numpy()))
    )
    tables = topic_tables(corpus, last.word_probabilities, columns) | {
        "users": users,
        "top_authors": _write_author_topics(run, ids, sums["authors"], problem.alpha),
        "selection": _selection(fit, sums["coherence"]),
    }
    if settings.model != "at":
        tables["best_interactions"] = shard_tables.best_interactions(read_table(leaders))
    write_small_tables(run, tables, corpus, last.word_probabilities, bench.ancestor)
    means = [float(chain.log_joints.mean()) for chain in fit.chains]
    return {
        "fit": {
            "topics": problem.topic_count,
            "alpha": problem.alpha,
            "sweeps": last.sweeps,
            "converged": last.converged,
            "sweep_seconds": last.sweep_seconds,
        },
        "diagnostics": {
            "convergence": {
                "trend": last.trend if math.isfinite(last.trend) else None,
                "trend_limit": MAX_TREND,
                "measured_draws": len(last.log_joints),
            },
            "log_joint": {"mean": float(last.log_joints.mean()), "trace": last.log_joints.tolist()},
            "chains": {"count": len(means), "log_joints": means} if len(means) > 1 else None,
        },
    }
