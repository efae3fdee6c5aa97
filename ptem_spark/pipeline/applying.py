"""New posts that a run is applied to, and the folder that gets the result."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from pyspark.sql import SparkSession

from ptem_spark.common.progress import log_warnings
from ptem_spark.corpus.boilerplate import Boilerplate
from ptem_spark.corpus.posts import Posts, read_posts
from ptem_spark.corpus.text import TextRules
from ptem_spark.pipeline.frames import write_bad_rows
from ptem_spark.pipeline.opening import open_input
from ptem_spark.results.run import Run
from ptem_spark.results.table_names import BOILERPLATE
from ptem_spark.settings import Execution, Parsing
from ptem_spark.sources.posts import Forum, Purpose, Source, read_forum
from ptem_spark.sources.tables import Layout
from ptem_spark.store.drafts import Draft
from ptem_spark.store.forgotten import forgotten_users

INHERITED = ("encoding", "date_order", "real_owner")
"""These tell how the site spells its posts. Which of them a fit chose is no matter for new ones."""


def parsing_as_fitted(run: Run, given: Parsing) -> Parsing:
    """As the run's input was read, but for what is `given`."""
    fitted = run.settings
    inherited = {name: getattr(fitted, name) for name in INHERITED}
    values = inherited | given.model_dump(exclude_unset=True)
    found = run.record.input.placeholder_owners
    nobody = {*found, *fitted.placeholder_owner, *given.placeholder_owner} - {*given.real_owner}
    return Parsing.model_validate(values | {"placeholder_owner": sorted(nobody)})


def read_as_fitted(
    spark: SparkSession,
    tables: Layout | dict[str, Source],
    run: Run,
    purpose: Purpose,
    given: Parsing,
) -> Forum:
    forgotten = forgotten_users(run.store) if purpose == "update" else frozenset()
    parsing = parsing_as_fitted(run, given)
    return read_forum(spark, tables, parsing, purpose, run.settings.column, forgotten)


def boilerplate_of(run: Run) -> Boilerplate:
    """New posts lose the run's, so that a post's words never depend on the other new ones."""
    return Boilerplate.from_rows(run.rows(BOILERPLATE))


def new_posts(forum: Forum, run: Run, allow_bad_rows: bool) -> AbstractContextManager[Posts]:
    return read_posts(forum, TextRules.of(run.settings), allow_bad_rows, boilerplate_of(run))


@contextmanager
def applying(
    run: Run, purpose: Purpose, layout: Layout, draft: Draft, parsing: Parsing, execution: Execution
) -> Iterator[Posts]:
    """The posts, tokenized as the run's were. The draft gets their bad rows at the end."""
    with (
        open_input(layout, execution, draft.shared) as spark,
        new_posts(
            read_as_fitted(spark, layout, run, purpose, parsing), run, parsing.allow_bad_rows
        ) as posts,
    ):
        log_warnings(posts.warnings)
        yield posts
        write_bad_rows(posts, draft.folder / "_bad_rows")
