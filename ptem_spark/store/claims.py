"""A claim is a file that says that a job is alive, to any host that can see the file."""

import json
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import psutil

from ptem_spark.files.location import Location
from ptem_spark.files.locks import sharing, unless_in_use

HEARTBEAT_SECONDS = 60.0
LONGEST_SILENCE = timedelta(hours=1)
LONGEST_JOB = timedelta(days=7)
"""For a claim that says nothing of its job, and so may have no heartbeat."""


def _this_host() -> str:
    """Equal only for processes that can see each other's ids."""
    host = socket.gethostname()
    with suppress(OSError):
        host += f" {Path('/proc/sys/kernel/random/boot_id').read_text().strip()}"
        host += f" {os.readlink('/proc/self/ns/pid')}"
    return host


def _is_running(process: int) -> bool:
    try:
        return bool(psutil.Process(process).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


def is_abandoned(claim: Location) -> bool:
    """A free lock proves nothing, since another host's locks may be its own."""
    with unless_in_use(claim) as is_free:
        if not is_free:
            return False
    facts, renewed = claim.json_if_sound(), claim.info().mtime
    if facts.get("host") == _this_host() and not _is_running(facts["process"]):
        return True
    patience = LONGEST_SILENCE if facts else LONGEST_JOB
    return renewed is not None and bool(datetime.now(UTC) - renewed > patience)


def _renew(claim: Location, content: bytes, ended: threading.Event) -> None:
    while not ended.wait(HEARTBEAT_SECONDS):
        with suppress(OSError):
            if claim.is_local:
                # Writing it again would make a new file, which has no lock.
                os.utime(claim.uri)
            elif claim.exists():
                claim.write(content)


@contextmanager
def claimed(claim: Location, **facts: Any) -> Iterator[None]:
    """The file exists, with these facts in it, until the block ends."""
    content = json.dumps({"host": _this_host(), "process": os.getpid()} | facts).encode()
    claim.write(content)
    ended = threading.Event()
    heartbeat = threading.Thread(target=_renew, args=(claim, content, ended), daemon=True)
    try:
        heartbeat.start()
        with sharing(claim):
            yield
    finally:
        ended.set()
        heartbeat.join()
        with suppress(OSError):
            claim.delete()
