"""Adds new posts to a run's routing index, without a fit."""

from datetime import UTC, datetime

from ptem_spark.common.run_warnings import counted
from ptem_spark.common.units import MICROS_PER_DAY, to_micros
from ptem_spark.corpus.corpus import with_dropped
from ptem_spark.corpus.gathering import gather
from ptem_spark.corpus.text import TextRules
from ptem_spark.errors import InputError
from ptem_spark.files.parquet import write_part
from ptem_spark.pipeline.applying import applying
from ptem_spark.pipeline.forget import erase
from ptem_spark.results.run import Run
from ptem_spark.results.table_names import ROUTING_UPDATE
from ptem_spark.routing.history import History
from ptem_spark.routing.router import ROUTER_TABLES, candidates_of, indexed
from ptem_spark.settings import Execution, Parsing, Reading
from ptem_spark.sources.layout import find_tables
from ptem_spark.store.forgotten import forgotten_users
from ptem_spark.store.jobs import working_in
from ptem_spark.store.store import Store

WITHDRAWN = ("deleted", "hidden", "private")
MOST_GROWTH = 2
"""Times `--routing-posts`. Only a fit can fold the oldest posts into users' records."""


def update(run: Run, source: str, parsing: Parsing, execution: Execution) -> str:
    indexed(run)
    run.check(ROUTER_TABLES)
    store, most = Store(run.store), MOST_GROWTH * run.settings.routing_posts
    forgotten, too_many = (
        forgotten_users(store.root),
        InputError(
            f"The index would pass {most:,} posts, which is twice --routing-posts. Run `ptem refit`."
        ),
    )
    # The index has to hold one choice of posts throughout.
    chosen = {"where": run.settings.where, "latest_by": run.settings.latest_by}
    parsing = Parsing.model_validate(chosen | parsing.model_dump(exclude_unset=True))
    with working_in(store, execution.scratch) as draft:
        layout = find_tables(source, draft.scratch, Reading(format=parsing.format))
        with applying(run, "update", layout, draft, parsing, execution) as posts:
            earliest = (
                History.open(run).posts.rows["time"].drop_null().to_numpy().min(initial=2**62)
            )
            latest = to_micros(datetime.now(UTC)) + MICROS_PER_DAY
            rows = posts.thread_rows().where(f"time between {earliest}L and {latest}L")
            if posts.audit.rows > most and rows.count() > most:
                raise too_many
            new = gather(posts.named(rows), draft.scratch / "new")
            deleted = posts.frame.where(f"fate in {WITHDRAWN} and creation_date >= {earliest}L")
            gone = gather(
                deleted.selectExpr("id", "post_type_id = 1 as is_question"), draft.scratch / "gone"
            )
        with store.locked():
            before = History.open(run)
            after = before.with_posts(new, gone, TextRules.of(run.settings))
            if len(after.posts.rows) > most:
                raise too_many
            write_part(run.folder / ROUTING_UPDATE, 0, after.tables()["routing_posts"])
            if forgotten_users(store.root) != forgotten:
                erase(store, [run.id])
    old, now = (set(candidates_of(own, run.settings).to_pylist()) for own in (before, after))
    summary = (
        f"Took {counted(len(new), 'post')} into the index of run {run.id}, which now has "
        f"{counted(len(after.posts.rows), 'post')} and {counted(len(now), 'candidate')}, "
        f"{len(now - old):,} of them new."
    )
    dropped = dict(posts.audit.dropped)
    dropped["outside_the_indexs_dates"] = posts.audit.answers + dropped.pop("question") - len(new)
    return with_dropped(summary, dropped)
