"""What a fit would make of an input, without the fit."""

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ptem_spark.common.run_warnings import RunWarning
from ptem_spark.corpus.answer_corpus import total_answers
from ptem_spark.corpus.audit import Audit, TableAudit
from ptem_spark.corpus.posts import read_posts
from ptem_spark.corpus.thread_corpus import total_threads
from ptem_spark.files.location import Location
from ptem_spark.files.run_ids import new_run_id
from ptem_spark.models.kinds import KINDS
from ptem_spark.pipeline.opening import open_input
from ptem_spark.settings import Execution, Settings
from ptem_spark.sources.layout import find_tables
from ptem_spark.sources.posts import read_forum

TOTAL = {"answers": total_answers, "threads": total_threads}


@dataclass(frozen=True)
class Inspection:
    tables: dict[str, dict[str, Any]]
    audit: Audit
    others: dict[str, TableAudit]
    kept: dict[str, int]
    dropped: dict[str, int]
    warnings: list[RunWarning]
    with_question: int
    """The answers whose question is in the input."""


def inspect(source: str, settings: Settings, execution: Execution) -> Inspection:
    with ExitStack() as running:
        # Unlike the temporary folder itself, one made in it is closed to other users.
        root = execution.scratch or Path(running.enter_context(tempfile.TemporaryDirectory()))
        scratch = Location.of(root) / f"ptem-{new_run_id()}"
        running.callback(scratch.delete)
        layout = find_tables(source, scratch, settings)
        spark = running.enter_context(open_input(layout, execution, {}))
        forum = read_forum(spark, layout, settings)
        posts = running.enter_context(read_posts(forum, None, allow_bad_rows=True))
        totals = TOTAL[KINDS[settings.model].documents](posts, settings)
        # Bad rows have their own lines, which say that they stop a fit.
        warnings = [found for found in posts.all_warnings() if found["code"] != "bad_rows"]
        met = posts.audit.answers - posts.orphans[0]
    others = {role: audit for role, (_, audit) in posts.others.items()}
    return Inspection(
        forum.tables, posts.audit, others, totals.counts, totals.dropped, warnings, met
    )
