from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

import pytest

from ptem_spark.cli.main import run
from ptem_spark.session import spark_session
from ptem_spark.settings import Execution
from ptem_spark.simulation.settings import Simulation
from tests.support import DATA, SMALL_FIT, write_forum


@pytest.fixture(scope="session")
def spark():
    with spark_session(Execution(master="local[2]"), input_bytes=0) as session:
        yield session


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the real dumps are absent: put them in ../shared/data or set PTEM_DATA")
    return DATA


@pytest.fixture
def ptem(spark):
    """Runs a command on the tests' Spark session. Gives its status, output and errors."""

    def call(*arguments):
        with redirect_stdout(StringIO()) as out, redirect_stderr(StringIO()) as errors:
            status = run([str(argument) for argument in arguments])
        return status, out.getvalue(), errors.getvalue()

    return call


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
