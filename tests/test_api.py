"""The estimators, by pyspark.ml's conventions."""

import doctest

import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import SQLTransformer

from ptem_spark import InputError, open_run
from ptem_spark.ml import (
    PTEM,
    AuthorRecipientTopic,
    AuthorTopic,
    AuthorTopicModel,
    CorrelatedAuthorTopic,
    PTEMModel,
)
from tests.community import authority_on
from tests.support import tables_of

THREAD_FIT = {"topics": 4, "shards": 3, "maxDf": 1, "alpha": 0.5}


@pytest.fixture
def posts(spark, site):
    return spark.read.parquet(str(site / "posts.parquet"))


def test_a_fit_gives_the_commands_tables_and_leaves_the_session_as_it_was(
    spark, posts, site, site_stores
):
    expected, before = tables_of(site_stores("cat")), spark.sql("set").collect()
    users = spark.read.parquet(str(site / "users.parquet"))
    cached = spark.sparkContext._jsc.getPersistentRDDs().size()
    model = CorrelatedAuthorTopic(**THREAD_FIT).fitTables(posts, users=users)
    assert all(model.run.table(name).equals(table) for name, table in expected.items())
    assert model.table("interactions").count() == len(expected["interactions"])
    topics = (
        model.transform(posts).where("post_type_id = 2").selectExpr("owner_user_id div 10", "topic")
    )
    assert topics.distinct().count() == 4
    assert spark.sql("set").collect() == before
    assert spark.sparkContext._jsc.getPersistentRDDs().size() <= cached


@pytest.mark.filterwarnings("ignore:1 of .* answers name no question")
@pytest.mark.integration
def test_a_pipeline_fits_saves_loads_and_transforms(ptem, posts, tmp_path):
    renamed = posts.withColumnRenamed("owner_user_id", "author")
    estimator = PTEM(**THREAD_FIT, column={"owner_user_id": "author"})
    stages = [SQLTransformer(statement="select * from __THIS__ where id > 3"), estimator]
    Pipeline(stages=stages).save(str(tmp_path / "pipeline"))
    fitted = Pipeline.load(str(tmp_path / "pipeline")).fit(renamed)
    fitted.save(str(tmp_path / "model"))
    loaded = PipelineModel.load(str(tmp_path / "model"))
    rows = loaded.transform(renamed).toPandas().set_index("id")
    own = fitted.stages[1].run.table("answers").to_pandas().set_index("answer_id")
    assert len(rows) == posts.count() - 3
    assert rows.topic[own.index].tolist() == own.topic.tolist()
    asked = rows.query("post_type_id == 1")
    assert asked.topic.tolist() == own.groupby("question_id").topic.max()[asked.index].tolist()
    assert rows.expected_votes.notna().tolist() == (rows.post_type_id == 2).tolist()
    assert loaded.stages[1].uid == fitted.stages[1].uid

    loaded.stages[1].save(str(tmp_path / "alone"))
    assert ptem("show", tmp_path / "alone")[0] == 0
    with pytest.raises(InputError, match="own run"):
        PTEMModel.load(str(tmp_path / "alone")).write().overwrite().save(str(tmp_path / "alone"))


def test_a_store_of_the_commands_loads_as_a_model_and_routes(spark, site_stores):
    store = str(site_stores("ptem"))
    questions = spark.sql("select 'q' as id, 'dough and flour' as title")
    assert [row.user_id for row in PTEMModel.load(store).route(questions, top=1).collect()] == [
        authority_on(0)
    ]
    assert open_run(store).table("topics").num_rows == 4
    with pytest.raises(InputError, match="PTEMModel"):
        AuthorTopicModel.load(store)


@pytest.mark.parametrize("model", ["ptem", "cat"])
def test_transform_starts_no_job_and_its_columns_can_be_named(spark, posts, site_stores, model):
    fitted = (PTEMModel if model == "ptem" else AuthorTopicModel).load(str(site_stores(model)))
    given, jobs = posts.selectExpr("*", "'mine' as topic"), spark.sparkContext.statusTracker()
    before = set(jobs.getJobIdsForGroup())
    with pytest.raises(InputError, match="set topicCol"):
        fitted.transform(given)
    rows = fitted.setTopicCol("subject").transform(given)
    assert set(jobs.getJobIdsForGroup()) <= before
    assert rows.columns[len(given.columns) :][:2] == ["subject", "topic_probability"]


@pytest.mark.integration
def test_transform_refuses_bad_rows_when_it_runs(posts, site_stores):
    model, few = AuthorTopicModel.load(str(site_stores("cat"))), posts.where("id < 9")
    assert model.transform(few.union(few)).where("topic is not null").count() == 16
    with pytest.raises(Exception, match="rows that differ share the id"):
        model.transform(few.union(few.withColumn("score", few.score + 1))).collect()


@pytest.mark.slow
@pytest.mark.parametrize("kind", [PTEM, CorrelatedAuthorTopic, AuthorRecipientTopic, AuthorTopic])
def test_the_docstrings_examples_run(posts, kind):
    examples = doctest.DocTestParser().get_examples(kind.__doc__)
    names = {"posts": posts, kind.__name__: kind}
    exec("".join(example.source for example in examples), names)
    assert names["model"].run.record.fit.topics == 4


def test_params(posts):
    estimator = PTEM().setTopics([2, 3]).setMinAnswers(2)
    assert (estimator.getMinAnswers(), estimator.getMaxDf(), estimator.getTopics()) == (
        2,
        1.0,
        [2, 3],
    )
    assert estimator.copy({estimator.seed: 7}).getSeed() == 7
    assert "fewer answers" in estimator.explainParam("minAnswers")
    with pytest.raises(InputError, match="Did you mean minAnswers"):
        PTEM(min_answer=3)
    with pytest.raises(InputError, match="maxDf=5"):
        estimator.fit(posts, {estimator.maxDf: 5})
