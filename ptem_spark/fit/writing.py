"""A fit's result as a run's tables."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array
from ptem_spark.corpus.vocabulary import Vocabulary
from ptem_spark.files.parquet import read_table, write_part
from ptem_spark.fit.loop import Fitter
from ptem_spark.fit.program import FileSteps
from ptem_spark.models.base import Fit, Result
from ptem_spark.models.coherence import TOP_WORDS
from ptem_spark.models.kinds import KINDS
from ptem_spark.models.ranking import ranked_in_topic
from ptem_spark.results.changes import changes
from ptem_spark.store.drafts import Draft

LABEL_WORDS = 3


def _topic_tables(
    vocabulary: Vocabulary, word_probabilities: Array, columns: dict[str, Array]
) -> dict[str, pa.Table]:
    words, by_topic = vocabulary.words, word_probabilities.T
    order = np.argsort(-by_topic, axis=1, kind="stable")
    numbers = np.arange(len(by_topic), dtype=np.int32)
    top_words = [[words[word] for word in row[:TOP_WORDS]] for row in order]
    labels = [
        ", ".join(top[:LABEL_WORDS]) if share else "(no answers)"
        for top, share in zip(top_words, columns["share"], strict=True)
    ]
    topic_words = {
        "topic": np.repeat(numbers, len(words)),
        "word": pa.array(words).take(order.ravel()),
        "probability": np.take_along_axis(by_topic, order, axis=1).ravel(),
    }
    return {
        "topics": pa.table({"topic": numbers, "label": labels, "top_words": top_words} | columns),
        "topic_words": pa.table(topic_words),
        "spellings": vocabulary.to_table(),
    }


def _selection(fit: Fit[Any, Any]) -> pa.Table:
    problem = fit.chosen.problem
    trials = fit.trials or {problem.topic_count: fit.chosen.assessment}

    def column(name: str) -> pa.Array:
        return pa.array(
            np.array([getattr(trial, name) for trial in trials.values()]), from_pandas=True
        )

    columns = {
        "topics": pa.array(list(trials), pa.int32()),
        "eaic": pa.nulls(len(trials), pa.float64()),
        "heldout_log_likelihood": column("heldout_log_likelihood"),
    }
    columns[KINDS[problem.settings.model].criterion[0]] = column("criterion")
    columns["coherence"] = [trial.coherence.mean() for trial in trials.values()]
    return pa.table(columns | {"chosen": [topics == problem.topic_count for topics in trials]})


def write_result(
    fitter: Fitter[Any, Any], fit: Fit[Any, Any], result: Result, draft: Draft
) -> None:
    """The executors write the tables that have a row per answer, thread or pair."""
    vocabulary, words = fitter.model.corpus.vocabulary, fit.chosen.last.word_probabilities
    scratch, step = draft.scratch / "ranked", FileSteps(fitter.model.shard_code).write_parts
    places = {"run": draft.folder.uri, "scratch": scratch.uri, "ranked": ",".join(result.rankings)}
    fitter.stages.apply(
        lambda engine: engine.run(step, **places, **result.shard_arguments), result.stage
    )

    columns = result.topic_columns | {"coherence": fit.chosen.assessment.coherence}
    tables = _topic_tables(vocabulary, words, columns) | {"selection": _selection(fit)}
    leading = defaultdict(
        list, {folder.name: [read_table(folder)] for folder in scratch.children()}
    )
    for name, rows, piece in result.parts:
        if name in result.rankings:
            leading[name].append(rows)
        elif piece is None:
            tables[name] = rows
        else:
            write_part(draft.folder / name, piece, rows)
    for name, parts in leading.items():
        tables[name] = ranked_in_topic(pa.concat_tables(parts), result.rankings[name])
    if previous := fitter.previous:
        tables["changes"] = changes(previous, tables, words, previous.word_topic(vocabulary))
    draft.write_tables(tables)
