"""What a refit takes over from the store's latest run."""

import hashlib
from typing import Any

from pydantic import ValidationError

from ptem_spark.errors import InputError
from ptem_spark.files import Location
from ptem_spark.run_warnings import RunWarning, warning
from ptem_spark.settings import Settings
from ptem_spark.store.run import Run

LARGEST_HASHED_INPUT = 2**30
OF_ONE_RUN = ("until", "format")
"""Settings that a refit does not take over: it would never see a newer post, or another input."""
CHOOSING_ANSWERS = (
    *("model", "min_answers", "since", "where", "column", "latest_by"),
    *("placeholder_owner", "real_owner", "keep_stray_dates"),
)
SMALLEST_SHARE = 0.8


def inherit_settings(latest: Run, given: Settings) -> Settings:
    kept = latest.manifest["settings"] | {"topics": latest.manifest["fit"]["topics"]}
    kept = {name: value for name, value in kept.items() if name not in OF_ONE_RUN}
    try:
        return Settings(**kept | given.model_dump(exclude_unset=True))
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(f"The flags conflict with the latest run's settings: {cause}.") from error


def is_unchanged(latest: Run, settings: Settings, kind: str, fingerprint: str | None) -> bool:
    """Whether a refit would have nothing to add. `kind` names the manifest's entry for the input."""
    if fingerprint is None or fingerprint != latest.manifest["input"][kind]:
        return False
    as_before = (
        latest.settings.model_copy(update={"topics": str(latest.manifest["fit"]["topics"])}),
        latest.settings,
    )
    same = any(settings.model_dump() == earlier.model_dump() for earlier in as_before)
    # A run from a release that did not screen its input is worth making again.
    if not (same and "warnings" in latest.manifest and latest.converged):
        return False
    latest.check(latest.table_names)
    return True


def check_size(
    latest: Run, settings: Settings, rows: int, answers: int, may_shrink: bool
) -> list[RunWarning]:
    """Refuses an input that seems to be cut off, before it can change the verdict and the topics."""
    before, until = latest.settings, settings.until
    is_comparable = all(getattr(before, n) == getattr(settings, n) for n in CHOOSING_ANSWERS) and (
        until is None or (before.until is not None and until >= before.until)
    )
    old, new, unit = latest.manifest["corpus"]["answers"], answers, "answers"
    if not is_comparable:
        # Other settings choose other answers, but the same input still has the same rows.
        old, new, unit = latest.manifest["input"]["rows"], rows, "rows"
    if new >= SMALLEST_SHARE * old:
        return []
    text = f"The input has {new:,} {unit}, {1 - new / old:.0%} fewer than run {latest.id} had ({old:,})."
    if may_shrink:
        return [warning("corpus_shrank", text)]
    raise InputError(
        f"{text} It may be cut off, so nothing was published. If it is whole, give --allow-shrink."
    )


def digest_of_files(name: str) -> str | None:
    """A hash of a small local input's bytes, which can show it unchanged before Spark starts."""
    source = Location.of(name)
    if not (source.is_local and source.exists()):
        return None
    names = source.files() if source.is_folder() else [""]
    files = [source / name if name else source for name in names]
    if not files or sum(file.info().size for file in files) > LARGEST_HASHED_INPUT:
        return None
    digest = hashlib.sha256()
    for path, file in zip(names, files, strict=True):
        with open(file.uri, "rb") as content:
            digest.update(
                path.encode(errors="replace") + hashlib.file_digest(content, "sha256").digest()
            )
    return digest.hexdigest()[:32]


def lineage_entry(previous: Run | None, answers: int, settings: Settings) -> dict[str, Any]:
    chosen_at, advice = answers, None
    if previous and settings.topic_counts == [previous.manifest["fit"]["topics"]]:
        chosen_at = previous.manifest["lineage"]["answers_when_topics_chosen"]
    if answers >= 2 * chosen_at:
        advice = (
            f"The corpus has grown from {chosen_at:,} to {answers:,} answers since the number of "
            "topics was chosen. Search for it again: refit with --topics auto."
        )
    previous_id = previous.id if previous else None
    return {"previous_run": previous_id, "answers_when_topics_chosen": chosen_at, "advice": advice}
