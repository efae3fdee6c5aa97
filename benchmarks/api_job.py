"""A user's script on the Python API: fit, then transform. Prints its stages.

python -m benchmarks.api_job PARQUET TOPICS
"""

import json
import os
import sys
import time

from benchmarks.mllib import start_spark
from ptem_spark.ml import PTEM


def main(source, topics):
    os.environ["PYSPARK_PYTHON"] = sys.executable
    posts = start_spark().read.parquet(source)
    model = PTEM(topics=int(topics)).fit(posts)
    started = time.perf_counter()
    model.transform(posts).write.format("noop").mode("overwrite").save()
    print(json.dumps(model.manifest["seconds"] | {"transform": time.perf_counter() - started}))


if __name__ == "__main__":
    main(*sys.argv[1:])
