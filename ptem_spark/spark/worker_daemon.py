"""Stands in for `pyspark.daemon` in an embedded Spark, so that workers are forked ready to work."""

import gc
import sys
from importlib import import_module
from importlib.machinery import PathFinder

PRELOADED = (
    "pandas",
    "pyspark.sql.pandas.types",
    "ptem_spark.corpus.gathering",
    "ptem_spark.corpus.shard_files",
)

if __name__ == "__main__":
    # Spark puts a zip of PySpark's sources first, which would be compiled at every start.
    unzipped = [path for path in sys.path if not path.endswith((".zip", ".jar"))]
    if all(PathFinder.find_spec(name, unzipped) for name in ("pyspark", "py4j")):
        sys.path.sort(key=lambda path: path not in unzipped)
    from pyspark import daemon

    for name in PRELOADED:
        import_module(name)
    gc.freeze()
    daemon.manager()
