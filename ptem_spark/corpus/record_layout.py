"""What a user's record holds. Spark writes it, and routing reads it without Spark."""

import pyarrow as pa

WEEK, MONTH, HALF_YEAR, BEST_HALF_LIFE = 7, 30, 180, 60
FADED = ((WEEK, False), (MONTH, False), (HALF_YEAR, False), (BEST_HALF_LIFE, True))
"""Half-lives in days, and whether only best answers count."""
UNIT = 2**24
"""In a faded sum, what an answer from the time of the `cut` is worth."""
RECENT_DAYS = 90


def faded_column(half_life: int, best: bool) -> str:
    return f"{'best' if best else 'answers'}_faded_{half_life}"


def no_records() -> pa.Table:
    numbers = ("answers", "best_answers", "recent_answers", "last_time", "cut")
    columns = dict.fromkeys(("user_id", "display_name"), pa.string())
    columns |= dict.fromkeys((*numbers, *(faded_column(*kind) for kind in FADED)), pa.int64())
    columns |= {"terms": pa.list_(pa.string()), "counts": pa.list_(pa.int32())}
    return pa.schema(columns).empty_table()
