"""How kernels are compiled, and where the machine code is kept."""

import hashlib
import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from ptem_spark.files import Location
from ptem_spark.locks import holding

Function = TypeVar("Function", bound=Callable[..., Any])


def _is_private(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.lstat()
        mine = status.st_uid == os.getuid() and not status.st_mode & 0o022
        return stat.S_ISDIR(status.st_mode) and mine and os.access(folder, os.W_OK)
    return False


@cache
def source_digest() -> str:
    """Changes with any change to the models' code."""
    paths = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]


@cache
def cache_folder() -> Path | None:
    """A folder that only this user can write, since numba runs what it finds there.

    It is named after all the models' source: numba notices a change to a kernel's own file, but
    not to the helpers that were compiled into it.
    """
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for root in (os.environ.get("NUMBA_CACHE_DIR"), user_cache, tempfile.gettempdir()):
        if root and os.path.isabs(root):
            folder = Path(root, f"ptem-spark-{os.getuid()}")
            if _is_private(folder):
                return folder / source_digest()
    return None


def _one_at_a_time(compile_signature: Callable[[Any], Any], lock: Path) -> Callable[[Any], Any]:
    """An executor's workers start together. One compiles, and the rest then find its result."""

    def compile_in_turn(signature: Any) -> Any:
        with holding(Location.of(lock)):
            return compile_signature(signature)

    return compile_in_turn


def _compiler(*, cached: bool, **options: object) -> Callable[[Function], Function]:
    def compile_lazily(function: Function) -> Function:
        folder = cache_folder() if cached else None
        users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            jit = numba.njit(nogil=True, error_model="numpy", cache=folder is not None, **options)
            dispatcher = jit(function)
        finally:
            numba.config.CACHE_DIR = users_folder
        if folder is not None:
            lock = folder / f"{function.__name__}.lock"
            dispatcher.compile = _one_at_a_time(dispatcher.compile, lock)
        return cast(Function, dispatcher)

    return compile_lazily


kernel = _compiler(cached=True)
"""For functions that Python calls."""

# Reference counting costs more than the work of a small helper, so helpers may not allocate.
helper = _compiler(cached=False, _nrt=False, forceinline=True)
"""For functions that kernels call."""

summing_helper = _compiler(cached=False, _nrt=False, fastmath={"reassoc", "contract"})
"""For helpers whose sums may be reordered into vector instructions."""
