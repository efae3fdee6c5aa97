"""The models as `pyspark.ml` estimators."""

from ptem_spark.ml.estimators import PTEM, AuthorRecipientTopic, AuthorTopic, CorrelatedAuthorTopic
from ptem_spark.ml.models import AuthorTopicModel, PTEMModel
from ptem_spark.spark.packing import ship_environment

__all__ = [
    "PTEM",
    "AuthorRecipientTopic",
    "AuthorTopic",
    "AuthorTopicModel",
    "CorrelatedAuthorTopic",
    "PTEMModel",
    "ship_environment",
]
