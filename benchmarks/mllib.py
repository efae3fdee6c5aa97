"""The peer of a whole job: Spark's own XML source, tokenizer, counts and LDA. Prints its stages.

python -m benchmarks.mllib POSTS TOPICS MIN_DF MAX_DF     (0 topics stops after the counts)
"""

import json
import os
import sys
import tempfile
import time

from pyspark.ml import Pipeline
from pyspark.ml.clustering import LDA
from pyspark.ml.feature import CountVectorizer, RegexTokenizer, StopWordsRemover
from pyspark.sql import SparkSession

from ptem_spark.spark.settings import QUIET_LOGGING

ITERATIONS = 20
XML_COLUMNS = (
    "_Id long, _PostTypeId int, _ParentId long, _OwnerUserId long, _CreationDate timestamp"
)
XML_COLUMNS += ", _Score int, _Body string, _Title string, _Tags string, _AcceptedAnswerId long"


def start_spark():
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    options = {
        "spark.driver.memory": "10g",
        "spark.driver.extraJavaOptions": f"{QUIET_LOGGING} -XX:+UseParallelGC",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    return SparkSession.builder.master("local[*]").config(map=options).getOrCreate()


def read_xml(spark, path):
    """With a schema, which spares it a pass."""
    return spark.read.format("xml").schema(XML_COLUMNS).option("rowTag", "row").load(path)


def main(source, topics, min_df, max_df):
    marks = [time.perf_counter()]
    spark = start_spark()
    marks.append(time.perf_counter())
    if source.endswith(".xml"):
        answers = read_xml(spark, source).where("_PostTypeId = 2").selectExpr("_Body as body")
        answers = answers.repartition(spark.sparkContext.defaultParallelism)
    else:
        answers = spark.read.parquet(source).where("post_type_id = 2")
    texts = answers.selectExpr("regexp_replace(body, '<[^>]*>', ' ') as text").cache()
    steps = [
        RegexTokenizer(inputCol="text", outputCol="all", pattern=r"\W+", minTokenLength=2),
        StopWordsRemover(inputCol="all", outputCol="words"),
        CountVectorizer(
            inputCol="words", outputCol="features", minDF=float(min_df), maxDF=float(max_df)
        ),
    ]
    counts = Pipeline(stages=steps).fit(texts).transform(texts).select("features").cache()
    counts.count()
    marks.append(time.perf_counter())
    if int(topics):
        with tempfile.TemporaryDirectory() as folder:
            spark.sparkContext.setCheckpointDir(folder)
            lda = LDA(k=int(topics), optimizer="em", maxIter=ITERATIONS, seed=1)
            lda.fit(counts).describeTopics().collect()
    marks.append(time.perf_counter())
    stages = zip(("start", "counts", "lda"), marks, marks[1:], strict=False)
    print(json.dumps({name: end - start for name, start, end in stages}))


if __name__ == "__main__":
    main(*sys.argv[1:])
