"""Holds some threads out, and compares the models on them."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ptem_spark.common.ids import in_id_order
from ptem_spark.common.progress import Progress
from ptem_spark.common.run_warnings import warning
from ptem_spark.common.units import to_datetime
from ptem_spark.corpus.answer_corpus import prepare_answers
from ptem_spark.corpus.context import context_columns, threaded_answers
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.gathering import gather
from ptem_spark.corpus.posts import Posts, read_posts
from ptem_spark.corpus.splits import Split, split_at_random, split_by_time
from ptem_spark.corpus.tags import commonest_tags
from ptem_spark.corpus.text import TextRules
from ptem_spark.corpus.thread_corpus import prepare_threads
from ptem_spark.engines.choice import EngineChoice
from ptem_spark.evaluation.comparison import Comparison, tables_of
from ptem_spark.evaluation.questions import MOST_TEST_QUESTIONS
from ptem_spark.files.location import Location
from ptem_spark.fit.loop import Fitter
from ptem_spark.models.ptem.prediction import ANSWER_FACTS
from ptem_spark.pipeline.fitters import open_fitter, routing_history
from ptem_spark.pipeline.frames import write_bad_rows
from ptem_spark.pipeline.opening import open_input
from ptem_spark.report.evaluation_page import write_evaluation_page
from ptem_spark.settings import Evaluation, Execution, Settings
from ptem_spark.sources.community import community_name
from ptem_spark.sources.layout import find_tables
from ptem_spark.sources.posts import read_forum
from ptem_spark.store.outputs import replacing


def _comparison(
    split: Split,
    settings: Settings,
    sweeps: int,
    engines: EngineChoice,
    scratch: Location,
    progress: Progress,
) -> Comparison:
    def fitter_for(corpus: Corpus, own: Settings) -> AbstractContextManager[Fitter[Any, Any]]:
        return open_fitter(corpus, own, engines, scratch / own.model, progress)

    return Comparison(
        prepare_threads(split.training, scratch / "threads", settings),
        routing_history(split.training, settings, scratch / "history")(),
        split.held_out(MOST_TEST_QUESTIONS, settings.seed, scratch / "held-out"),
        settings,
        sweeps,
        fitter_for,
        commonest_tags(split.training),
    )


def unseen_answers(split: Split, settings: Settings, scratch: Location) -> pa.Table:
    """Those of the held-out threads, with all that `score` would know of them, and their votes."""
    sample = split.sample(MOST_TEST_QUESTIONS, settings.seed)
    answers = (
        threaded_answers(split.posts, settings)
        .where("selected")
        .join(sample, "question_id", "semi")
    )
    names = "answer_id", "question_id", "user_id", "votes", "text", *context_columns(settings)
    rows = gather(answers.select(*names, *ANSWER_FACTS), scratch)
    return in_id_order(rows, rows["answer_id"])


def _dropped(posts: Posts) -> dict[str, int]:
    return {reason: count for reason, count in posts.audit.dropped.items() if reason != "question"}


def evaluate(
    source: str, output: str, settings: Settings, evaluation: Evaluation, execution: Execution
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Returns the metrics and the summary that it writes."""
    rules, progress, sweeps = TextRules.of(settings), Progress(), evaluation.sweeps
    with (
        replacing(output, execution.scratch) as draft,
        open_input(
            layout := find_tables(source, draft.scratch, settings), execution, draft.shared
        ) as spark,
    ):
        scratch, forum = draft.scratch, read_forum(spark, layout, settings)
        engines = EngineChoice(spark, execution, scratch)
        with (
            progress.stage("prepare"),
            read_posts(forum, rules, settings.allow_bad_rows) as posts,
            split_by_time(posts) as split,
        ):
            # Who answers next depends on who is active, so routing may never see later posts.
            by_time = _comparison(split, settings, sweeps, engines, scratch / "time", progress)
            answers = prepare_answers(split.training, scratch / "answers", settings)
            unseen = unseen_answers(split, settings, scratch / "unseen")
            chosen, warnings = by_time, posts.all_warnings() + split.warnings
            if evaluation.split == "random":
                drawn = split_at_random(posts, settings.seed)
                chosen = _comparison(drawn, settings, sweeps, engines, scratch / "random", progress)
                warnings += drawn.warnings
            write_bad_rows(posts, draft.folder / "bad_rows")
        if "model" in settings.model_fields_set:
            warnings.append(warning("unused_setting", "--model has no effect: all are compared."))
        with progress.stage("compare"):
            authors = chosen.of_author_models()
            routing = by_time.of_routing(answers, unseen, replace(draft, folder=scratch / "run"))
        tables, cut = tables_of(authors, routing), to_datetime(split.cut or 0).isoformat()
        summary = authors.summary | evaluation.model_dump()
        summary |= {
            "community": community_name(source),
            "ptem_topics": routing.summary["ptem_topics"],
            "cut": cut if chosen is by_time else None,
            "routing": routing.summary | {"cut": cut},
            "settings": settings.model_dump(mode="json"),
            "dropped": _dropped(posts),
            "warnings": warnings,
        }
        draft.write_tables(tables)
        (draft.folder / "evaluation.json").write_json(summary)
        write_evaluation_page(draft.folder / "report.html", tables, summary)
    return tables["metrics"].to_pylist(), summary
