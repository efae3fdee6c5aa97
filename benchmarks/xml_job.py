"""Reads every needed column of a posts file, with our reader or Spark's. Prints its seconds.

python -m benchmarks.xml_job ours|spark POSTS
"""

import json
import sys
import time

from benchmarks.mllib import read_xml
from ptem_spark.settings import Execution
from ptem_spark.spark.session import spark_session
from tests.preparing import forum_in


def main(reader, path):
    with spark_session(Execution(conf=["spark.driver.memory=1g"])) as spark:
        started = time.perf_counter()
        posts = (
            forum_in(spark, path, f"{path}-scratch").posts
            if reader == "ours"
            else read_xml(spark, path)
        )
        posts.write.format("noop").mode("overwrite").save()
        print(json.dumps({"read": time.perf_counter() - started}))


if __name__ == "__main__":
    main(*sys.argv[1:])
