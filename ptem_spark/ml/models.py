"""Fitted models. Each is a run in a store, and is saved as a store."""

import warnings
from typing import Any, Self

from pydantic import BaseModel
from pydantic.alias_generators import to_camel
from pyspark.ml import Model
from pyspark.ml.util import DefaultParamsWriter, MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from ptem_spark.common.run_warnings import RunWarning
from ptem_spark.corpus.posts import Posts, lazy_posts
from ptem_spark.corpus.text import TextRules
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.ml.params import SettingParams, validated
from ptem_spark.pipeline.applying import boilerplate_of, new_posts, read_as_fitted
from ptem_spark.pipeline.classify import answer_topics, question_topics
from ptem_spark.pipeline.frames import run_frame
from ptem_spark.pipeline.route import routed
from ptem_spark.pipeline.score import scored, scoring_warnings
from ptem_spark.results.run import Run
from ptem_spark.settings import Parsing, Routing
from ptem_spark.sources.posts import Forum, Purpose, post_id_of
from ptem_spark.spark.file_systems import follow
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
        follow(self.sparkSession)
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
        target.delete()
        # A PipelineModel finds a stage's class in this metadata.
        metadata = DefaultParamsWriter._get_metadata_to_save(self._model, self.sparkSession)
        Store(target).adopt(self._model.run)
        (target / "metadata" / "part-00000").write(f"{metadata}\n".encode(), durable=True)


class _Reader(MLReader[Any]):
    def __init__(self, kind: type[RunModel]) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> RunModel:
        follow(self.sparkSession)
        model = self._kind(open_run(path))
        metadata = Location.of(path) / "metadata"
        for name in (name for name in metadata.files() if name.startswith("part-")):
            saved = (metadata / name).read_json()
            model._resetUid(saved["uid"]).setParams(**saved["paramMap"])
        return model


class OutputColumns(BaseModel, use_attribute_docstrings=True):
    topic_col: str = "topic"
    """The name of the column of topics that `transform` adds."""
    topic_probability_col: str = "topic_probability"
    """The name of the column of their probabilities."""
    expected_votes_col: str = "expected_votes"
    """The name of the column of expected votes, which only PTEM adds."""


class RunModel(Model, SettingParams, MLReadable[Any], MLWritable):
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

    def _lazy(self, forum: Forum) -> Posts:
        settings = self.run.settings
        raise_warnings(forum.warnings)
        return lazy_posts(
            forum, TextRules.of(settings), settings.allow_bad_rows, boilerplate_of(self.run)
        )

    def route(self, questions: DataFrame, **routing: Any) -> DataFrame:
        """Likely best answerers. It takes `ptem route`'s settings in camel case, such as `top`."""
        forum = self._forum(questions, "route")
        with new_posts(forum, self.run, self.run.settings.allow_bad_rows) as posts:
            raise_warnings(posts.warnings)
            return routed(posts, self.run, validated(Routing, routing))

    def _joined(self, dataset: DataFrame, results: DataFrame, forum: Forum) -> DataFrame:
        """`results` has the posts' ids in its first column."""
        (key, *added), given = results.columns, self._chosen(OutputColumns)
        names, taken = (
            [getattr(given, f"{own}_col") for own in added],
            set(map(str.lower, dataset.columns)),
        )
        for own, name in zip(added, names, strict=True):
            if name.lower() in taken:
                raise InputError(
                    f"The DataFrame already has a column {name}. Rename it, or set {to_camel(own)}Col."
                )
            taken.add(name.lower())
        keyed = dataset.withColumn(KEY, post_id_of(dataset, forum))
        results = results.select(F.col(key).cast("string"), *added).toDF(KEY, *names)
        return keyed.join(results, KEY, "left").drop(KEY)


RunModel.declare(OutputColumns)


class PTEMModel(RunModel):
    """`transform` adds `topic` and `topic_probability`, and to answers also `expected_votes`."""

    def _transform(self, dataset: DataFrame) -> DataFrame:
        forum = self._forum(dataset, "score")
        raise_warnings(scoring_warnings(self.run))
        scores = scored(posts := self._lazy(forum), self.run, unseen_only=False).selectExpr(
            "string(answer_id) as id", "topic", "topic_probability", "expected_votes"
        )
        both = scores.unionByName(question_topics(posts, self.run), allowMissingColumns=True)
        return self._joined(dataset, both, forum)


class AuthorTopicModel(RunModel):
    """`transform` adds each question's and answer's `topic` and `topic_probability`, by its words."""

    def _transform(self, dataset: DataFrame) -> DataFrame:
        posts = self._lazy(forum := self._forum(dataset, "route"))
        both = question_topics(posts, self.run).union(answer_topics(posts, self.run))
        return self._joined(dataset, both, forum)
