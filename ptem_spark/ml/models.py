"""Fitted models. Each is a run in a store, and is saved as a store."""

import json
import warnings
from typing import Any, Self

from pyspark.ml import Model
from pyspark.ml.util import DefaultParamsWriter, MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from ptem_spark.common.run_warnings import RunWarning
from ptem_spark.corpus.posts import Posts
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.ml.params import validated
from ptem_spark.pipeline.applying import new_posts, read_as_fitted
from ptem_spark.pipeline.classify import answer_topics, question_topics
from ptem_spark.pipeline.frames import run_frame
from ptem_spark.pipeline.route import routed
from ptem_spark.pipeline.score import scored, scoring_warnings
from ptem_spark.results.run import Run
from ptem_spark.settings import Parsing, Routing
from ptem_spark.sources.posts import Forum, Purpose, post_id_of
from ptem_spark.store.store import Store, open_run

KEY = "_ptem_id"


def raise_warnings(found: list[RunWarning]) -> None:
    for warning in found:
        warnings.warn(warning["text"], RuntimeWarning, stacklevel=3)


class _Writer(MLWriter):
    def __init__(self, model: RunModel) -> None:
        super().__init__()
        self._model = model

    def save(self, path: str) -> None:
        target, source = Location.of(path), self._model.run.folder
        if self.shouldOverwrite and f"{source}/".startswith(f"{target}/"):
            raise InputError(f"The model's own run is in {path}, which overwriting would delete.")
        if not self.shouldOverwrite and target.exists():
            raise InputError(f"{path} exists. Use write().overwrite().save() to replace it.")
        if target.exists() and (others := Store(target).other_files()):
            raise InputError(
                f"{path} has content that is no part of a saved model, such as {others[0]}. "
                "Overwriting would delete it."
            )
        super().save(path)

    def saveImpl(self, path: str) -> None:
        # A PipelineModel finds a stage's class in this metadata.
        DefaultParamsWriter.saveMetadata(self._model, path, self.sc)
        Store(Location.of(path)).adopt(self._model.run)


class _Reader(MLReader[Any]):
    def __init__(self, kind: type[RunModel]) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> RunModel:
        model = self._kind(open_run(path))
        metadata = Location.of(path) / "metadata"
        for name in (name for name in metadata.files() if name.startswith("part-")):
            model._resetUid(json.loads((metadata / name).read())["uid"])
        return model


class RunModel(Model, MLReadable[Any], MLWritable):
    """`load` also opens a store that the command line wrote."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        if run.kind.models_votes != isinstance(self, PTEMModel):
            other = "PTEMModel" if run.kind.models_votes else "AuthorTopicModel"
            raise InputError(
                f"Run {run.id} is of the model {run.settings.model}. Load it with {other}."
            )
        self.run = run

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader[Self]:
        return _Reader(cls)

    @property
    def manifest(self) -> dict[str, Any]:
        return self.run.manifest

    def table(self, name: str) -> DataFrame:
        """Any of the run's tables, such as `topics`."""
        return run_frame(SparkSession.active(), self.run, name)

    def _forum(self, dataset: DataFrame, purpose: Purpose) -> Forum:
        return read_as_fitted(
            dataset.sparkSession, {"posts": dataset}, self.run, purpose, Parsing()
        )

    def _posts(self, forum: Forum) -> Posts:
        with new_posts(forum, self.run, self.run.settings.allow_bad_rows) as posts:
            raise_warnings(posts.warnings)
            return posts

    def route(self, questions: DataFrame, **routing: Any) -> DataFrame:
        """Likely best answerers. Takes `top`, `activeWithin`, `exclude` and `maxPerUser`."""
        posts = self._posts(self._forum(questions, "route"))
        return routed(posts, self.run, validated(Routing, routing))

    def _joined(self, dataset: DataFrame, results: DataFrame, forum: Forum) -> DataFrame:
        """`results` has the posts' ids in its first column."""
        key, *added = results.columns
        if clashing := {name.lower() for name in dataset.columns}.intersection(added):
            raise InputError(f"The DataFrame already has a column {min(clashing)}. Rename it.")
        keyed = dataset.withColumn(KEY, post_id_of(dataset, forum))
        results = results.select(F.col(key).cast("string").alias(KEY), *added)
        return keyed.join(results, KEY, "left").drop(KEY)


class PTEMModel(RunModel):
    """`transform` adds `topic` and `topic_probability`, and to answers also `expected_votes`."""

    def _transform(self, dataset: DataFrame) -> DataFrame:
        forum = self._forum(dataset, "score")
        raise_warnings(scoring_warnings(self.run))
        scores = scored(posts := self._posts(forum), self.run, unseen_only=False).selectExpr(
            "string(answer_id) as id", "topic", "topic_probability", "expected_votes"
        )
        both = scores.unionByName(question_topics(posts, self.run), allowMissingColumns=True)
        return self._joined(dataset, both, forum)


class AuthorTopicModel(RunModel):
    """`transform` adds each question's and answer's `topic` and `topic_probability`, by its words."""

    def _transform(self, dataset: DataFrame) -> DataFrame:
        posts = self._posts(forum := self._forum(dataset, "route"))
        both = question_topics(posts, self.run).union(answer_topics(posts, self.run))
        return self._joined(dataset, both, forum)
