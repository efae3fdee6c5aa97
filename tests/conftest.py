import pytest

from ptem_spark.cli.main import run
from ptem_spark.object_stores import with_shared_access
from ptem_spark.session import spark_session
from ptem_spark.settings import Execution
from ptem_spark.simulation.settings import Simulation
from tests import lake
from tests.community import community
from tests.support import DATA, SMALL_FIT, THREAD_FIT, command, write_forum


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """It has the lake's connectors and an S3 server, where `./submit.sh extras` installed them."""
    with lake.settings(tmp_path_factory.mktemp("lake")) as conf:
        execution = with_shared_access(Execution(master="local[2]", conf=conf))
        with spark_session(execution, input_bytes=0) as session:
            yield session


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the real dumps are absent: put them in ../shared/data or set PTEM_DATA")
    return DATA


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
