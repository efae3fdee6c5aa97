from functools import cache

import pytest

from ptem_spark.cli.main import run
from ptem_spark.settings import Execution, Settings
from ptem_spark.simulation.settings import Simulation
from ptem_spark.spark.file_systems import with_shared_access
from ptem_spark.spark.session import spark_session
from tests import lake, nights
from tests.community import community
from tests.planting import answers_of
from tests.preparing import prepared
from tests.support import DATA, SMALL_FIT, THREAD_FIT, command, fitter_for, saved_state, write_forum


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in (item for item in items if item.get_closest_marker("iceberg")):
        item.add_marker(pytest.mark.lake)
        item.add_marker(pytest.mark.skipif(not lake.HAS_ICEBERG, reason="it needs PySpark 4.1"))
    for item in (item for item in items if item.get_closest_marker("lake")):
        item.add_marker(pytest.mark.integration)
        if not lake.IS_INSTALLED:
            item.add_marker(pytest.mark.skip("no Iceberg, Delta or S3: run ./submit.sh extras"))


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    """It has the lake's connectors and an S3 server, if a test that is to run needs them."""
    has_lake = any(item.get_closest_marker("lake") for item in request.session.items)
    with lake.settings(tmp_path_factory.mktemp("lake"), has_lake) as conf:
        execution = with_shared_access(Execution(master="local[2]", conf=conf))
        with spark_session(execution, input_bytes=0) as session:
            yield session


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the real dumps are absent: put them in ../shared/data or set PTEM_DATA")
    return DATA


@pytest.fixture(scope="session")
def real_answers(spark, data, tmp_path_factory):
    """Gives a real site's corpus, and its answers with their topics, for `planting`."""

    @cache
    def answers_in(name):
        corpus = prepared(spark, data / name, tmp_path_factory.mktemp("real"), Settings())
        with fitter_for(corpus, Settings(topics=round(corpus.answers ** (1 / 3)))) as fitter:
            topics = saved_state(
                fitter, fitter.first_chain()[0].stage, "best_topics", corpus.shards
            )
        return corpus, answers_of(corpus, topics)

    return answers_in


@pytest.fixture
def ptem(spark):
    """Runs a command on the tests' Spark session."""
    return command


@pytest.fixture(scope="session")
def forum(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forum")
    simulation = Simulation(
        users=80, answers_per_user=12, topics=4, vocabulary="readable", days=40, intercept=0.5
    )
    return write_forum(folder, simulation)


@pytest.fixture(scope="session")
def store(spark, forum, tmp_path_factory):
    """A store with one run of `forum` under SMALL_FIT. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("store")
    assert run(["fit", str(forum), "--output", str(folder), *SMALL_FIT]) == 0
    return folder


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A folder with the posts and users of `community`."""
    folder = tmp_path_factory.mktemp("site")
    for name, table in zip(("posts", "users"), community(), strict=True):
        table.to_parquet(folder / f"{name}.parquet")
    return folder


@pytest.fixture(scope="session")
def site_stores(spark, site, tmp_path_factory):
    """Gives a store with one run of `site` under THREAD_FIT, for a model. Copy it before changing it."""
    root = tmp_path_factory.mktemp("stores")

    def store_of(model):
        if not (root / model).exists():
            assert (
                run(
                    ["fit", str(site), "--output", str(root / model), "--model", model, *THREAD_FIT]
                )
                == 0
            )
        return root / model

    return store_of


@pytest.fixture(scope="session")
def local_nights(spark, site, tmp_path_factory):
    """A folder with the inputs of `nights`, and the `store` and `routed` that `local` makes."""
    nights.write_inputs(site, folder := tmp_path_factory.mktemp("nights"))
    for arguments in nights.commands(folder, folder, folder).values():
        assert run(list(arguments)) == 0
    return folder
