"""How every output is written: under a claim, into a draft that no reader sees, then committed.

A run is committed by its manifest (`jobs.py`, `store.py`), and a folder by a swap (`outputs.py`).
"""

from dataclasses import dataclass

import pyarrow as pa

from ptem_spark.files.location import Location
from ptem_spark.files.parquet import write_part


@dataclass(frozen=True)
class Draft:
    folder: Location
    scratch: Location
    """For working files, which go when the job ends."""
    claim: Location

    @property
    def shared(self) -> dict[str, Location]:
        """Files that executors must be able to see, and to write beside."""
        return {"the output": self.claim, "scratch": self.scratch / "started"}

    def write_tables(self, tables: dict[str, pa.Table]) -> None:
        for name, table in tables.items():
            write_part(self.folder / name, 0, table)

    def check_claim(self) -> None:
        """Call it just before the commit."""
        if not self.claim.exists():
            raise TimeoutError(
                "This job was silent for so long that another took it for dead, and cleared its "
                "working files. Run it again."
            )
