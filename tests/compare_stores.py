"""For .ci/run: checks that another release of PySpark gave the pinned release's tables."""

import sys

from tests.support import assert_same_tables, manifest_of

if __name__ == "__main__":
    pinned, other = (manifest_of(store)["versions"]["pyspark"] for store in sys.argv[1:])
    assert pinned != other, f"both fits ran on PySpark {pinned}"
    assert_same_tables(*sys.argv[1:])
    print(f"PySpark {other} gives the tables of PySpark {pinned}.")
