"""What a refit takes over from the store's latest run."""

import hashlib
from typing import TYPE_CHECKING

from pydantic import ValidationError

from ptem_spark.common.run_warnings import RunWarning, warning
from ptem_spark.common.units import to_datetime
from ptem_spark.corpus.audit import Audit
from ptem_spark.errors import DamagedRun, InputError
from ptem_spark.files.location import Location
from ptem_spark.pipeline.job import Job
from ptem_spark.results.labels import LABEL_COLUMNS, inherited_keys
from ptem_spark.results.manifest import Lineage
from ptem_spark.results.run import Run
from ptem_spark.settings import Settings
from ptem_spark.sources.selection import FORGOTTEN
from ptem_spark.store.drafts import Draft

if TYPE_CHECKING:
    from ptem_spark.models.lineage import PreviousRun

LARGEST_HASHED_INPUT = 2**30
OF_ONE_RUN = ("until", "format")
"""Settings that a refit does not take over: it would never see a newer post, or another input."""
CHOOSING_ANSWERS = (
    *("model", "min_answers", "since", "where", "column", "latest_by"),
    *("placeholder_owner", "real_owner", "keep_stray_dates"),
)
SMALLEST_SHARE = 0.8


def inherit_settings(latest: Run, given: Settings) -> Settings:
    kept = latest.settings.model_dump() | {"topics": latest.record.fit.topics}
    kept = {name: value for name, value in kept.items() if name not in OF_ONE_RUN}
    try:
        return Settings.model_validate(kept | given.model_dump(exclude_unset=True))
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(f"The flags conflict with the latest run's settings: {cause}.") from error


def previous_run(latest: Run) -> PreviousRun:
    from ptem_spark.models.lineage import PreviousRun

    tables = {name: latest.table(name) for name in PreviousRun.TABLES if latest.has_table(name)}
    record, last_time = latest.record, latest.time_span()[1]
    form = record.verdict.form if record.verdict and record.vote_model else None
    return PreviousRun(latest.settings.model, tables, latest.settings.seeds, last_time, form)


def inherit_lineage(latest: Run, last_time: int, run: Run, draft: Draft) -> Run:
    """The draft's tables get the topics' names too, for those who read its Parquet directly."""
    keys = inherited_keys(run.topic_keys, latest.topic_keys, run.rows("changes"))
    end = to_datetime(last_time)
    inherited = {"topic_keys": keys, "previous_labels": latest.labels, "previous_end": end}
    run = run.updated(lineage=run.record.lineage.model_copy(update=inherited)).renamed()
    if run.names:
        draft.write_tables({name: run.table(name) for name in LABEL_COLUMNS})
    return run


def is_unchanged(latest: Run, settings: Settings, input_hash: str | None) -> bool:
    """Whether a refit would have nothing to add, by the input's digest or its fingerprint."""
    record = latest.record
    at_its_topics = latest.settings.model_copy(update={"topics": str(record.fit.topics)})
    is_same = settings.model_dump() in (at_its_topics.model_dump(), latest.settings.model_dump())
    is_same &= input_hash is not None and input_hash in (
        record.input.digest,
        record.input.fingerprint,
    )
    if not (is_same and latest.converged) or record.is_upgraded:
        return False
    latest.check(latest.table_names)
    return True


def check_size(
    job: Job, is_refit: bool, settings: Settings, audit: Audit, answers: int
) -> list[RunWarning]:
    """Refuses to refit on an input that seems to be cut off. A cold fit goes on whatever it finds."""
    try:
        latest = job.open_latest()
    except DamagedRun:
        latest = None
    if latest is None:
        return []
    before, until = latest.settings, settings.until
    is_comparable = all(getattr(before, n) == getattr(settings, n) for n in CHOOSING_ANSWERS) and (
        until is None or (before.until is not None and until >= before.until)
    )
    old, new, unit = latest.record.corpus.answers, answers, "answers"
    old -= max(audit.dropped.get(FORGOTTEN, 0) - latest.record.dropped.get(FORGOTTEN, 0), 0)
    if not is_comparable:
        # Other settings choose other answers, but the same input still has the same rows.
        old, new, unit = latest.record.input.rows, audit.rows, "rows"
    if new >= SMALLEST_SHARE * old:
        return []
    text = f"The input has {new:,} {unit}, {1 - new / old:.0%} fewer than run {latest.id} had ({old:,})."
    if job.allow_shrink or not is_refit:
        return [warning("corpus_shrank", text)]
    raise InputError(
        f"{text} It may be cut off, so nothing was published. If it is whole, give --allow-shrink."
    )


def digest_of_files(name: str, forgotten: frozenset[str]) -> str | None:
    """A hash of a small local input's bytes, which can show it unchanged before Spark starts."""
    source = Location.of(name)
    if not (source.is_local and source.exists()):
        return None
    names = source.files() if source.is_folder() else [""]
    files = [source / name if name else source for name in names]
    if not files or sum(file.info().size for file in files) > LARGEST_HASHED_INPUT:
        return None
    digest = hashlib.sha256("\n".join(sorted(forgotten)).encode())
    for path, file in zip(names, files, strict=True):
        with open(file.uri, "rb") as content:
            digest.update(
                path.encode(errors="replace") + hashlib.file_digest(content, "sha256").digest()
            )
    return digest.hexdigest()[:32]


def lineage_entry(previous: Run | None, answers: int, settings: Settings) -> Lineage:
    chosen_at, advice = answers, None
    if previous and settings.topic_counts == [previous.record.fit.topics]:
        chosen_at = previous.record.lineage.answers_when_topics_chosen
    if answers >= 2 * chosen_at:
        advice = (
            f"The corpus has grown from {chosen_at:,} to {answers:,} answers since the number of "
            "topics was chosen. Search for it again: refit with --topics auto."
        )
    previous_id = previous.id if previous else None
    return Lineage(previous_run=previous_id, answers_when_topics_chosen=chosen_at, advice=advice)
