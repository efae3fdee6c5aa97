"""Rollback and erasure, in a store and then in a catalog. Without a catalog they need no Spark."""

from ptem_spark.common.run_warnings import counted
from ptem_spark.errors import CatalogFailed, InputError, describe
from ptem_spark.settings import Execution, Publishing
from ptem_spark.store import history
from ptem_spark.store.status import record_status
from ptem_spark.store.store import open_store


def rollback(name: str, run_id: str | None, publishing: Publishing, execution: Execution) -> str:
    run = history.rollback_target(store := open_store(name), run_id)
    history.roll_back(store, run)
    if not publishing.publish_to:
        return f"Run {run.id} is the latest."
    from ptem_spark.pipeline import catalog

    try:
        with catalog.session(publishing, execution) as spark:
            catalog.roll_back(spark, run, publishing)
    except (Exception, KeyboardInterrupt) as error:
        failure = CatalogFailed(run.id, describe(error))
        record_status(store.root, "catalog failed", run.id, str(failure))
        raise failure from error
    return f"Run {run.id} is the latest, and the current run of {publishing.publish_to}."


def forget(name: str, given: tuple[str, ...], publishing: Publishing, execution: Execution) -> str:
    from ptem_spark.pipeline import forget as forgetting

    users, store = frozenset(map(str.strip, given)), open_store(name)
    if not all(users):
        raise InputError("--user needs an id.")
    runs = store.complete_runs()
    if publishing.publish_to:
        from ptem_spark.pipeline import catalog

        # The catalog goes first, while the store can still tell which questions were theirs.
        erasure = forgetting.erasure_of(store, runs, users)
        try:
            with catalog.session(publishing, execution) as spark:
                catalog.erase(spark, erasure, publishing)
        except Exception as error:
            raise InputError(
                f"{describe(error)} The store is unchanged. Run this command again, or without "
                "--publish-to for the store alone."
            ) from error
    removed = forgetting.forget(store, users, execution.scratch)
    listed = ", ".join(sorted(users))
    summary = f"Removed {counted(removed, 'row')} from {counted(len(runs), 'run')}."
    if publishing.publish_to:
        summary += f" The database {publishing.publish_to} has no row of theirs."
    doubt = (
        "" if removed else " No run had that id, so check its spelling if this is the first time."
    )
    return f"{summary} Later runs leave out {listed}.{doubt}"
