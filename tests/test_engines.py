"""The engines' contract, the resident channel, and the probe."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from unittest import mock

import numpy as np
import psutil
import pyarrow as pa
import pytest
from pyarrow import flight

from ptem_spark.engines import channel, probe, resident, staged
from ptem_spark.engines.base import EngineLost, Program, ShardState
from ptem_spark.engines.channel import Hub, Link
from ptem_spark.engines.choice import EngineChoice
from ptem_spark.engines.counts import SharedCounts
from ptem_spark.engines.local import LocalEngine
from ptem_spark.engines.relay import Tree
from ptem_spark.engines.resident import ResidentEngine
from ptem_spark.engines.staged import StagedEngine
from ptem_spark.errors import InputError
from ptem_spark.files.location import Location
from ptem_spark.settings import Execution
from tests.relays import tasks_in_threads
from tests.support import sizes

LOOPBACK = {"bind": "127.0.0.1", "host": "127.0.0.1", "port": 0}


def toy_program():
    # Defined here so that Spark sends the steps by value.
    def add(shard, state, *, amount):
        state.total = getattr(state, "total", np.zeros(2000, np.int32)) + amount
        return {
            "total": state.total.copy(),
            "float": np.array([1e16, 1.0, -1e16, 1.0, 3.0][shard]),
        }

    def fail(shard, state):
        raise ZeroDivisionError("a fault in the model")

    def grow(shard, state, *, counts):
        copy = counts.borrow()
        copy[shard : shard + 2] += copy[shard + 1] % 7 + 1
        return {"counts": counts.give_back(copy, np.arange(shard, shard + 2), copy.size)}

    def noise(number, *, size):
        return {"noise": np.random.default_rng(number).random(size + number)}

    return Program(int, ShardState, [5, 1, 4, 2, 3], (add, fail, grow, noise))


@pytest.fixture
def relaying(spark):
    """With one child each, the second of two tasks syncs through the first."""
    spark.conf.set("spark.ptem.fanOut", "1")
    yield
    spark.conf.unset("spark.ptem.fanOut")


@pytest.mark.parametrize("name", ["local", "staged", "resident"])
def test_engines_keep_state_sync_counts_share_out_jobs_and_pass_faults_on(
    spark, relaying, tmp_path, monkeypatch, name
):
    monkeypatch.setattr(staged, "LONGEST_LOG", 3)
    program = toy_program()
    add, fail, grow, noise = program.steps
    choice = EngineChoice(spark, Execution(engine=name), Location.of(tmp_path))
    with closing(choice.open(program)) as engine:
        amount = np.zeros(2000, np.int32)
        for step in range(3):
            amount[step] = 1
            result = engine.run(add, amount=amount)
        assert result["total"][:4].tolist() == [15, 10, 5, 0]
        assert result["float"] == 1e16 + 1.0 - 1e16 + 1.0 + 3.0

        counts, expected = SharedCounts.zeros(1000, 16), np.zeros((1000, 16), int)
        for _ in range(5):
            counts.add(engine.run(grow, counts=counts)["counts"])
            gains = expected[1:6] % 7 + 1
            expected[:5] += gains
            expected[1:6] += gains
        np.testing.assert_array_equal(counts.table, expected)

        # These are too large for staged to collect.
        for number, done in enumerate(engine.share_out(noise, 3, size=20_000)):
            np.testing.assert_array_equal(done["noise"], noise(number, size=20_000)["noise"])
        with pytest.raises((ZeroDivisionError, RuntimeError), match="a fault in the model"):
            engine.run(fail)


@pytest.mark.parametrize("tasks, fan_out", [(1, 4), (4, 4), (5, 4), (23, 2), (23, 4)])
def test_a_tree_of_tasks_gives_what_one_process_does(tasks, fan_out):
    def draw(shard, state):
        return {"float": np.random.default_rng(shard).normal(size=3) * 10.0**shard}

    program = Program(int, ShardState, [1] * 23, (draw,))
    with tasks_in_threads(program, Tree(tasks, fan_out), encrypted=tasks == 5) as engine:
        found = engine.run(draw)["float"]
        assert len(engine.hub.gather(0)) == min(tasks, fan_out)
    np.testing.assert_array_equal(found, LocalEngine(program).run(draw)["float"])


def test_tasks_that_cannot_reach_each_other_sync_with_the_driver(
    spark, relaying, tmp_path, monkeypatch
):
    def serve_with_a_closed_port(*arguments, **options):
        below = Hub.below

        def closed(*given):
            (hub := below(*given)).shutdown()
            return hub

        with mock.patch.object(Hub, "below", closed):
            return serve(*arguments, **options)

    serve, program = resident._serve, toy_program()
    monkeypatch.setattr(resident, "_serve", serve_with_a_closed_port)
    choice = EngineChoice(spark, Execution(engine="resident"), Location.of(tmp_path))
    with closing(choice.open(program)) as engine:
        assert engine.run(program.steps[0], amount=1)["total"][0] == 5
        assert len(engine.hub.gather(0)) == 2


@pytest.mark.parametrize("steps", sizes(12, 500))
def test_staged_keeps_nothing_from_old_steps(spark, tmp_path, steps):
    context, program = spark.sparkContext, toy_program()
    engine = StagedEngine(spark, program, Location.of(tmp_path))
    for _ in range(steps):
        engine.run(program.steps[0], amount=1)
    tracker = context.statusTracker()
    assert len(tracker.getJobInfo(max(tracker.getJobIdsForGroup())).stageIds) == 1
    assert len(Location.of(tmp_path).files()) == 2 * len(program.shard_costs)
    assert len(Location.of(context._temp_dir).files()) == 0
    engine.close()
    assert Location.of(tmp_path).files() == []


@pytest.mark.parametrize("encrypted", [False, True])
def test_the_channel_admits_only_its_own_tasks_on_its_own_address(encrypted):
    with Hub(1, **LOOPBACK, encrypted=encrypted, timeout=5) as hub, ThreadPoolExecutor() as pool:
        listening = [c.laddr for c in psutil.Process().net_connections() if c.status == "LISTEN"]
        assert {a.ip.removeprefix("::ffff:") for a in listening if a.port == hub.port} == {
            "127.0.0.1"
        }
        for token in (b"", b"0" * 64):
            with (
                closing(Link(replace(hub.address, token=token), 0)) as stranger,
                pytest.raises(flight.FlightUnauthenticatedError),
            ):
                stranger.exchange()
        with (
            flight.connect(("127.0.0.1", hub.port)) as plain,
            pytest.raises(
                flight.FlightUnavailableError if encrypted else flight.FlightUnauthenticatedError
            ),
        ):
            list(plain.do_action(flight.Action("0 0", b"")))
        with closing(Link(hub.address, 0)) as link:
            command = pool.submit(link.exchange)
            hub.gather(5)
            hub.send(pa.py_buffer(b"work"))
            assert command.result().to_pybytes() == b"work"
            with pytest.raises(EngineLost, match="did not answer"):
                hub.gather(0.05)
            last = pool.submit(link.exchange, b"done")
            assert hub.gather(5)[0].to_pybytes() == b"done"
            hub.dismiss()
            assert last.result() is None


def test_a_task_gives_up_on_a_silent_driver(monkeypatch):
    monkeypatch.setattr(channel, "POLL_SECONDS", 0.05)
    with (
        Hub(1, **LOOPBACK, encrypted=False, timeout=0.3) as hub,
        closing(Link(hub.address, 0)) as link,
        pytest.raises(EngineLost, match="sent nothing"),
    ):
        link.exchange()


def test_the_channel_is_encrypted_when_sparks_traffic_is(spark):
    # Spark lets no running session change this setting, but for through its JVM.
    (conf := spark._jsparkSession.sessionState().conf()).setConfString("spark.ssl.enabled", "true")
    try:
        program = toy_program()
        with closing(ResidentEngine(spark, program, 60)) as engine:
            assert engine.hub.address.certificate.startswith(b"-----BEGIN CERTIFICATE")
            assert engine.run(program.steps[0], amount=1)["total"][0] == 5
    finally:
        conf.unsetConf("spark.ssl.enabled")


def test_auto_takes_staged_when_tasks_cannot_reach_the_driver(spark, tmp_path, monkeypatch):
    class ClosedHub(Hub):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.shutdown()

    monkeypatch.setattr("ptem_spark.engines.resident.Hub", ClosedHub)
    monkeypatch.setattr("ptem_spark.engines.choice.shares_this_machine", lambda spark: False)
    choice = EngineChoice(spark, Execution(), Location.of(tmp_path))
    assert isinstance(choice.open(toy_program()), StagedEngine)
    assert choice.name == "staged"


def test_the_probe_names_what_executors_lack(spark, tmp_path, monkeypatch):
    here, context = Location.of(tmp_path), spark.sparkContext
    (here / "file").write(b"")
    probe.probe(spark, {"the input": here / "file"}, {"the store": here}, 10)
    with pytest.raises(InputError, match="cannot see the input.*cannot write to the store"):
        probe.probe(spark, {"the input": here / "absent"}, {"the store": here / "file"}, 10)
    monkeypatch.setattr(probe, "driver_versions", lambda: {"numpy": "0.1", "absent-package": "1"})
    with pytest.raises(InputError, match="absent-package none.*where the driver has 0.1"):
        probe.probe(spark, {}, {}, 10)
    monkeypatch.setattr(context, "pythonVer", "2.7")
    with pytest.raises(InputError, match="cannot run Python.*different version"):
        probe.probe(spark, {}, {}, 10)
