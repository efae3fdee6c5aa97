"""Topics, topical expertise and the popularity effect in Q&A communities.

The estimators are in `ptem_spark.ml`. `open_run` reads results and routes without Spark.
"""

from typing import TYPE_CHECKING, Any

from ptem_spark.errors import InputError

if TYPE_CHECKING:
    from ptem_spark.routing.opened import open_run

__all__ = ["InputError", "open_run"]


def __getattr__(name: str) -> Any:
    # Imported late, so that --help does not wait for Arrow.
    if name == "open_run":
        from ptem_spark.routing.opened import open_run

        return open_run
    raise AttributeError(name)
