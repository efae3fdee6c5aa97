"""A fit's result as a run's tables."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array
from ptem_spark.corpus.vocabulary import Vocabulary
from ptem_spark.engines.base import Engine, Results
from ptem_spark.files.parquet import read_table, write_part
from ptem_spark.fit.loop import Fitter
from ptem_spark.fit.program import FileSteps
from ptem_spark.models.base import Fit, Result
from ptem_spark.models.coherence import coherence_of, top_words_of
from ptem_spark.models.distinctive import leading_threads, relevance, signatures
from ptem_spark.models.kinds import KINDS
from ptem_spark.models.ranking import ranked_in_topic
from ptem_spark.models.summary import Verdict
from ptem_spark.models.tag_agreement import adjusted_mutual_information, entropy
from ptem_spark.results.changes import changes
from ptem_spark.results.labels import labels_from, with_names
from ptem_spark.results.manifest import TopicQuality
from ptem_spark.store.drafts import Draft

TOP_TAGS = 5


def _top_tags(by_tag: Array, tags: Sequence[str]) -> pa.Array:
    leading = np.argsort(-by_tag, axis=0, kind="stable")[:TOP_TAGS].T
    found = [[tags[tag] for tag in row if by_tag[tag, topic]] for topic, row in enumerate(leading)]
    return pa.array(found, pa.list_(pa.string()))


def _topic_tables(
    vocabulary: Vocabulary,
    word_probabilities: Array,
    leading: Array,
    seed_names: dict[int, str],
    columns: dict[str, Any],
) -> dict[str, pa.Table]:
    words, by_topic = vocabulary.words, word_probabilities.T
    order = np.argsort(-by_topic, axis=1, kind="stable")
    numbers = np.arange(len(by_topic), dtype=np.int32)
    top_words = [[words[word] for word in row] for row in leading]
    labels = labels_from(
        [top if share else [] for top, share in zip(top_words, columns["share"], strict=True)]
    )
    labels = with_names(labels, seed_names)
    topics = {"topic": numbers, "label": labels, "top_words": top_words}
    topic_words = {
        "topic": np.repeat(numbers, len(words)),
        "word": pa.array(words).take(order.ravel()),
        "probability": np.take_along_axis(by_topic, order, axis=1).ravel(),
    }
    return {
        "topics": pa.table(topics | columns | {"auto_label": labels}),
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
        "completion": column("completion"),
    }
    columns[KINDS[problem.settings.model].criterion[0]] = column("criterion")
    columns["coherence"] = [trial.coherence.mean() for trial in trials.values()]
    return pa.table(columns | {"chosen": [topics == problem.topic_count for topics in trials]})


def _quality(result: Result, by_subject: Array, tags_in_fit: bool) -> TopicQuality:
    tagged = int(by_subject.sum())
    return TopicQuality(
        largest_share=result.topic_columns["share"].max(),
        start_agreement=result.summary.start_agreement,
        tag_agreement=adjusted_mutual_information(by_subject),
        tagged=tagged,
        subjects=round(math.exp(entropy(by_subject.sum(axis=1))), 1) if tagged else 0,
        tags_in_fit=tags_in_fit,
    )


def write_result(
    fitter: Fitter[Any, Any],
    fit: Fit[Any, Any],
    result: Result,
    draft: Draft,
    tags: Sequence[str] = (),
) -> TopicQuality:
    """The executors write the tables that have a row per answer, thread or pair.

    `tags` has the site's commonest, in order.
    """
    vocabulary, words = fitter.model.corpus.vocabulary, fit.chosen.last.word_probabilities
    scratch, typical = draft.scratch / "ranked", draft.scratch / "typical"
    places = {"run": draft.folder.uri, "scratch": scratch.uri, "ranked": ",".join(result.rankings)}
    steps, tokens = FileSteps(fitter.model.shard_code), result.topic_columns["tokens"]
    telling = relevance(words, tokens)

    def write(engine: Engine) -> Results:
        engine.run(steps.write_parts, **places, **result.shard_arguments)
        coherence = coherence_of(engine, fitter.model.corpus, telling)
        return {"coherence": coherence} | engine.run(
            steps.describe_topics,
            signature=signatures(words, tokens),
            tags=json.dumps(list(tags)),
            scratch=typical.uri,
        )

    found = fitter.stages.apply(write, result.stage)
    columns = result.topic_columns | {
        "coherence": found["coherence"],
        "top_tags": _top_tags(found["by_tag"].dense(), tags),
    }
    seeded = dict(
        zip(fit.chosen.last.seeded_topics.tolist(), fitter.model.settings.seeds, strict=False)
    )
    tables = _topic_tables(vocabulary, words, top_words_of(telling), seeded, columns) | {
        "selection": _selection(fit),
        "topic_threads": leading_threads(read_table(typical)).drop_columns(
            ["has_title", "likeness"]
        ),
    }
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
        form = (
            verdict.form if isinstance(verdict := result.entries.get("verdict"), Verdict) else None
        )
        tables["changes"] = changes(previous, tables, words, previous.word_topic(vocabulary), form)
    draft.write_tables(tables)
    return _quality(result, found["by_subject"], fitter.model.settings.fit_tags)
