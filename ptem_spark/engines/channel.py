"""The Arrow Flight channel between the driver and its resident tasks, and among those tasks.

A task hands in its result and takes its next command in one call, which its hub answers within a
few seconds whether or not it has one. So no wait on either side is without a time-out.
"""

import hmac
import json
import secrets
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyarrow import flight

from ptem_spark.engines.base import EngineLost, NoRelay, Unreachable
from ptem_spark.engines.certificates import HOST_NAME, make_certificate

TOKEN_HEADER = "x-ptem-token"
POLL_SECONDS, LEAVE_SECONDS = 2.0, 10.0
STOP = b"stop"


@dataclass(frozen=True)
class Address:
    """All that a task needs to join. It comes in Spark's own closure, or through this channel."""

    host: str
    port: int
    token: bytes
    certificate: bytes | None
    timeout: float

    def to_json(self) -> str:
        return json.dumps(vars(self), default=bytes.decode)

    @classmethod
    def from_json(cls, text: str) -> Address:
        own = json.loads(text)
        certificate = own["certificate"] and own["certificate"].encode()
        return cls(**own | {"token": own["token"].encode(), "certificate": certificate})


def _location(host: str, port: int, encrypted: bool) -> flight.Location:
    spell = flight.Location.for_grpc_tls if encrypted else flight.Location.for_grpc_tcp
    return spell(host.strip("[]"), port)


class _TokenCheck(flight.ServerMiddlewareFactory):  # type: ignore[misc]
    def __init__(self, token: bytes) -> None:
        super().__init__()
        self._token = token

    def start_call(self, info: Any, headers: dict[str, list[str]]) -> None:
        offered = headers.get(TOKEN_HEADER, [""])[0].encode()
        if not hmac.compare_digest(offered, self._token):
            raise flight.FlightUnauthenticatedError("This channel admits only its own job's tasks.")


class Hub(flight.FlightServerBase):  # type: ignore[misc]
    """The end of the driver, or of a task that has others below it."""

    def __init__(
        self, tasks: int, *, bind: str, host: str, port: int, encrypted: bool, timeout: float
    ) -> None:
        token, pair = secrets.token_hex(32).encode(), make_certificate() if encrypted else None
        self._tasks, self._changed = tasks, threading.Condition()
        self._number, self._command = 0, pa.py_buffer(b"")
        self._results: dict[int, pa.Buffer] = {}
        self._failure: BaseException | None = None
        self._closed, self._dismissed = False, set[int]()
        super().__init__(
            _location(bind, port, encrypted),
            tls_certificates=[pair] if pair else None,
            middleware={"token": _TokenCheck(token)},
        )
        self.address = Address(host, self.port, token, pair[0] if pair else None, timeout)

    @classmethod
    def below(cls, driver: Address, tasks: int, host: str) -> Hub:
        """As safe as the driver's, on any free port."""
        encrypted = driver.certificate is not None
        try:
            return cls(
                tasks, bind=host, host=host, port=0, encrypted=encrypted, timeout=driver.timeout
            )
        except pa.ArrowException as error:
            raise NoRelay(f"A task cannot listen on {host}: {error}") from None

    def do_action(self, context: Any, action: flight.Action) -> Iterator[pa.Buffer]:
        task, done = map(int, action.type.split())
        with self._changed:
            if done == self._number and task not in self._results:
                self._results[task] = action.body
                self._changed.notify_all()
            self._changed.wait_for(lambda: self._closed or self._number > done, POLL_SECONDS)
            if not self._closed:
                return iter([self._command] if self._number > done else [])
            self._dismissed.add(task)
            self._changed.notify_all()
            return iter([pa.py_buffer(STOP)])

    def gather(self, timeout: float) -> list[pa.Buffer]:
        """Every task's answer to the last command. Before any command, waits for all to join."""
        with self._changed:
            self._changed.wait_for(
                lambda: len(self._results) == self._tasks or self._failure, timeout
            )
            if len(self._results) == self._tasks:
                return [self._results[task] for task in range(self._tasks)]
            missing = self._tasks - len(self._results)
            raise self._failure or EngineLost(f"{missing} tasks did not answer in {timeout:g} s.")

    def send(self, command: pa.Buffer, tasks: int | None = None) -> None:
        """With `tasks`, only that many of the first go on with this hub."""
        with self._changed:
            self._tasks = tasks or self._tasks
            self._number, self._command, self._results = self._number + 1, command, {}
            self._changed.notify_all()

    def fail(self, failure: BaseException) -> None:
        with self._changed:
            self._failure = failure
            self._changed.notify_all()

    def dismiss(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def close(self) -> None:
        self.dismiss()
        with self._changed:
            self._changed.wait_for(
                lambda: len(self._dismissed) >= self._tasks or self._failure, POLL_SECONDS
            )
        # Shutting down waits for every connection, and a frozen executor never closes its own.
        stopping = threading.Thread(target=self.shutdown, daemon=True)
        stopping.start()
        stopping.join(LEAVE_SECONDS)


class Link:
    """A task's end."""

    def __init__(self, address: Address, task: int) -> None:
        self._task, self._done, self._timeout = task, 0, address.timeout
        self._headers = [(TOKEN_HEADER.encode(), address.token)]
        self._client = flight.FlightClient(
            _location(address.host, address.port, address.certificate is not None),
            tls_root_certs=address.certificate,
            override_hostname=HOST_NAME if address.certificate else None,
            # The driver is inside the cluster: a web proxy must see neither the token nor the data.
            generic_options=[("grpc.enable_http_proxy", 0)],
        )

    def _call(self, body: pa.Buffer | bytes) -> list[flight.Result]:
        action = flight.Action(f"{self._task} {self._done}", body)
        patience = self._timeout if self._done else min(self._timeout, 10 * POLL_SECONDS)
        options = flight.FlightCallOptions(timeout=patience + POLL_SECONDS, headers=self._headers)
        try:
            return list(self._client.do_action(action, options))
        except (flight.FlightUnavailableError, flight.FlightTimedOutError) as error:
            kind = EngineLost if self._done else Unreachable
            raise kind(f"A task cannot reach the driver: {str(error)[:200]}") from None

    def exchange(self, result: pa.Buffer | bytes = b"") -> pa.Buffer | None:
        """Hands in a result, and returns the next command, or None when the fit is over."""
        deadline = time.monotonic() + 2 * self._timeout
        while not (replies := self._call(result)):
            result = b""
            if time.monotonic() > deadline:
                raise EngineLost(f"The driver sent nothing for {2 * self._timeout:g} s.")
        self._done += 1
        return None if replies[0].body == STOP else replies[0].body

    def close(self) -> None:
        self._client.close()
