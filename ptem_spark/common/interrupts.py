"""Ctrl-C and SIGTERM end a command in the same way: it tidies up, and says so in one line."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import FrameType

SIGNALS = (signal.SIGINT, signal.SIGTERM)
ECHO_SECONDS = 2.0
"""A signal often comes twice, once for the process and once for its group."""


@dataclass
class _State:
    number: int | None = None
    time: float = 0.0
    cancel: Callable[[], object] | None = None


_state = _State()


def exit_status() -> int | None:
    """As shells report it. None unless a signal came."""
    return None if _state.number is None else 128 + _state.number


def _cancel_quietly(cancel: Callable[[], object]) -> None:
    with suppress(Exception):
        cancel()


def _interrupt(number: int, frame: FrameType | None) -> None:
    if _state.number is not None:
        if time.monotonic() - _state.time > ECHO_SECONDS:
            os._exit(128 + number)
        return
    _state.number, _state.time = number, time.monotonic()
    if _state.cancel:
        # This thread may be in the middle of a call to the JVM, so another has to make this one.
        threading.Thread(target=_cancel_quietly, args=(_state.cancel,), daemon=True).start()
    raise KeyboardInterrupt


def _repeat_if_swallowed(unraisable: sys.UnraisableHookArgs) -> None:
    """Python drops an exception that is raised inside a finalizer, and Py4J runs many."""
    if unraisable.exc_type is KeyboardInterrupt and (number := _state.number):
        _state.number = None
        threading.Timer(0.05, os.kill, (os.getpid(), number)).start()
    elif _state.number is None:
        sys.__unraisablehook__(unraisable)


def install() -> None:
    for number in SIGNALS:
        signal.signal(number, _interrupt)
    sys.unraisablehook = _repeat_if_swallowed
    # Py4J logs an interrupted call's trace on the root logger, which prints unless it has a handler.
    logging.getLogger().addHandler(logging.NullHandler())


@contextmanager
def cancelling(cancel: Callable[[], object]) -> Iterator[None]:
    """`cancel` stops work that other threads wait for. It replaces PySpark's own handler."""
    if signal.getsignal(signal.SIGTERM) is _interrupt:
        signal.signal(signal.SIGINT, _interrupt)
    _state.cancel = cancel
    try:
        yield
    finally:
        _state.cancel = None
