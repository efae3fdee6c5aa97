"""The models as `pyspark.ml` estimators."""

from ptem_spark.ml.estimators import PTEM, AuthorRecipientTopic, AuthorTopic, CorrelatedAuthorTopic
from ptem_spark.ml.models import AuthorTopicModel, PTEMModel

__all__ = [
    "PTEM",
    "AuthorRecipientTopic",
    "AuthorTopic",
    "AuthorTopicModel",
    "CorrelatedAuthorTopic",
    "PTEMModel",
]
