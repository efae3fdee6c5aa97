"""STATUS.json, which tells a scheduler how a store's last job stands."""

from datetime import UTC, datetime
from typing import Literal, get_args

from ptem_spark.files.location import Location

STATUS_FILE = "STATUS.json"

Status = Literal["running", "published", "unchanged", "not converged", "catalog failed", "failed"]


def record_status(
    root: Location, status: Status, run_id: str | None, cause: str | None = None
) -> None:
    time = datetime.now(UTC).isoformat(timespec="seconds")
    content = {"status": status, "run_id": run_id, "cause": cause, "time": time}
    try:
        (root / STATUS_FILE).write_json(content)
    except OSError:
        # On a full disk the old status makes room, and must not pass for this attempt's.
        (root / STATUS_FILE).delete()
        (root / STATUS_FILE).write_json(content)


def has_own_status(root: Location) -> bool:
    content = (root / STATUS_FILE).json_if_sound()
    has_keys = content.keys() == {"status", "run_id", "cause", "time"}
    return has_keys and content["status"] in get_args(Status)
