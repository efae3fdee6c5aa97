"""Estimators. A fit takes the command line's own path, on the DataFrame's session."""

import atexit
import shutil
import tempfile
from typing import Any, ClassVar

from pydantic import BaseModel
from pyspark.ml import Estimator
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame

from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.ml.models import (
    AuthorTopicModel,
    OutputColumns,
    PTEMModel,
    RunModel,
    raise_warnings,
)
from ptem_spark.ml.params import SettingParams
from ptem_spark.pipeline.fit import fit_frames
from ptem_spark.settings import Execution, ModelName, Settings
from ptem_spark.spark.cluster import is_remote, setting
from ptem_spark.spark.settings import is_on_this_machine
from ptem_spark.store.store import open_run


class Storing(BaseModel, use_attribute_docstrings=True):
    store: str | None = None
    """The store that gets the run. Default: a temporary folder, which a cluster cannot use."""
    warm_start: bool = False
    """Start from the store's latest run, as `ptem refit` does."""
    allow_shrink: bool = False
    """Let a warm start go on although the input has lost over a fifth of its answers."""


class TopicEstimator[Fitted: RunModel](
    Estimator[Fitted],
    SettingParams,
    DefaultParamsReadable[Any],
    DefaultParamsWritable,
):
    _model: ClassVar[ModelName]
    _fitted: type[Fitted]

    def __init__(self, **settings: Any) -> None:
        SettingParams.__init__(self, **settings)

    def _store(self, dataset: DataFrame) -> str:
        if store := self._chosen(Storing).store:
            return store
        spark = dataset.sparkSession
        if is_remote(spark) or not is_on_this_machine(setting(spark, "spark.master")):
            raise InputError(
                "On a cluster, set store to a folder or URI that every executor can reach."
            )
        folder = tempfile.mkdtemp(prefix="ptem-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        return Location(folder).qualified

    def fitTables(self, posts: DataFrame, **others: DataFrame) -> Fitted:
        """Like `fit`, with `questions`, `votes` or `users` as DataFrames too."""
        if unknown := others.keys() - {"questions", "votes", "users"}:
            raise InputError(f"There is no table {min(unknown)}. Give questions, votes or users.")
        settings, execution = (
            self._chosen(Settings, model=self._model),
            self._chosen(Execution, remote=None),
        )
        storing, store = self._chosen(Storing), self._store(posts)
        outcome = fit_frames(
            {"posts": posts} | others,
            store,
            settings,
            execution,
            warm=storing.warm_start,
            allow_shrink=storing.allow_shrink,
        )
        raise_warnings(outcome.run.record.warnings)
        return self._copyValues(self._fitted(open_run(store, outcome.run.id)))

    def _fit(self, dataset: DataFrame) -> Fitted:
        return self.fitTables(dataset)


TopicEstimator.declare(Settings, leave_out=("model", "format"))
TopicEstimator.declare(Execution, leave_out=("master", "remote", "conf"))
TopicEstimator.declare(OutputColumns)
TopicEstimator.declare(Storing)


class PTEM(TopicEstimator[PTEMModel]):
    """Topics, topical expertise and the effect of popularity on votes.

    Each flag of `ptem fit` is a Param in camel case, and `explainParams()` describes them.

    >>> model = PTEM(topics=4, seed=7, topicCol="subject").fit(posts)
    >>> model.table("experts").where("rank = 1").select("topic", "user_id").show()
    >>> model.transform(posts).select("id", "subject", "expected_votes").show(5)
    """

    _model, _fitted = "ptem", PTEMModel


class CorrelatedAuthorTopic(TopicEstimator[AuthorTopicModel]):
    """Topics and authority of (asker, responder) pairs, with a prior that favours best answers.

    >>> model = CorrelatedAuthorTopic(topics=4).fit(posts)
    >>> model.table("best_interactions").where("rank = 1").show()
    >>> model.route(posts.where("post_type_id = 1").limit(2), top=3).show()
    """

    _model, _fitted = "cat", AuthorTopicModel


class AuthorRecipientTopic(TopicEstimator[AuthorTopicModel]):
    """Topics of (asker, responder) pairs.

    >>> model = AuthorRecipientTopic(topics=4).fit(posts)
    >>> model.table("interactions").select("asker_id", "responder_id", "topic").show(5)
    """

    _model, _fitted = "art", AuthorTopicModel


class AuthorTopic(TopicEstimator[AuthorTopicModel]):
    """Topics of authors.

    >>> model = AuthorTopic(topics=4).fit(posts)
    >>> model.table("top_authors").where("rank = 1").show()
    """

    _model, _fitted = "at", AuthorTopicModel
