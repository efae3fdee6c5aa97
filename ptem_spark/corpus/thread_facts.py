"""Where an answer stands in its thread. Answers with no owner, or that are not modelled, count too."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ptem_spark.common.units import MICROS_PER_DAY

IN_THREAD = "partition by thread"
IN_ORDER = "time, length(answer_id), answer_id"
FACTS = {
    "order": f"if(isnull(question_id), null, row_number() over ({IN_THREAD} order by {IN_ORDER}))",
    "delay": f"(time - asked_at) / {MICROS_PER_DAY}D",
    "thread_answers": f"if(isnull(question_id), null, count(*) over ({IN_THREAD}))",
    "other_votes": f"sum(votes) over ({IN_THREAD}) - votes",
    "is_asker": "int(coalesce(user_id = asker_id, false))",
    "accepted": "int(coalesce(answer_id = accepted_id, false))",
}
IS_BEST = (
    f"int(row_number() over ({IN_THREAD} order by accepted desc, votes desc, {IN_ORDER}) = 1 "
    "and question_id is not null and (accepted = 1 or votes > 0) and is_asker = 0)"
)
"""As `Discussions.best_responses` has it."""


def in_threads(answers: DataFrame, questions: DataFrame) -> DataFrame:
    """Adds FACTS, `is_best` and the columns of the question, which are null where it is missing."""
    # Answers with no parent would otherwise all meet in one task.
    key = F.expr("coalesce(question_id, concat('answer ', answer_id))")
    keyed = questions.withColumnRenamed("question_id", "thread")
    return (
        answers.withColumn("thread", key)
        .repartition("thread")
        .join(keyed, "thread", "left")
        .withColumns({name: F.expr(sql) for name, sql in FACTS.items()})
        .withColumn("is_best", F.expr(IS_BEST))
        .drop("thread", "asked_at", "asker_id", "accepted_id")
    )
