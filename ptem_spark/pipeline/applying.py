"""New posts that a run is applied to, and the folder that gets the result."""

from collections.abc import Iterator
from contextlib import contextmanager

from ptem_spark.corpus.posts import Posts, read_posts
from ptem_spark.corpus.text import TextRules
from ptem_spark.files import Location
from ptem_spark.pipeline.opening import open_input
from ptem_spark.pipeline.outputs import replacing, write_bad_rows
from ptem_spark.settings import Execution, Parsing
from ptem_spark.sources.posts import Purpose, read_forum
from ptem_spark.store.store import Run


@contextmanager
def applying(
    run: Run, purpose: Purpose, source: str, output: str, parsing: Parsing, execution: Execution
) -> Iterator[tuple[Posts, Location]]:
    """The posts, tokenized as the run's were, and the draft that replaces `output` at the end."""
    with (
        replacing(output, execution) as place,
        open_input(source, parsing, execution, place.scratch, place.shared) as (spark, layout),
        read_posts(
            read_forum(spark, layout, parsing, purpose),
            TextRules.of(run.settings),
            parsing.allow_bad_rows,
        ) as posts,
    ):
        yield posts, place.draft
        write_bad_rows(posts, place.draft / "_bad_rows")
