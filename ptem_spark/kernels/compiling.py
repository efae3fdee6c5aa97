"""How kernels are compiled, and where the machine code is kept."""

import hashlib
import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import caching

from ptem_spark.files.location import Location
from ptem_spark.files.locks import holding


def _is_private(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.lstat()
        mine = status.st_uid == os.getuid() and not status.st_mode & 0o022
        return stat.S_ISDIR(status.st_mode) and mine and os.access(folder, os.W_OK)
    return False


@cache
def source_digest() -> str:
    """Changes with any change to the code that kernels and checkpoints are made by."""
    package = Path(__file__).parent.parent
    parts = ("kernels", "models", "fit", "simulation")
    paths = sorted(path for part in parts for path in (package / part).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]


@cache
def cache_folder() -> Path | None:
    """A folder that only this user can write, since numba runs what it finds there."""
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


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    """Files compiled code under all the source, not under one file's path and date.

    numba's own way misses a change to a helper in another file, and compiles again for every
    executor that unpacks the package in a new place.
    """

    @classmethod
    def from_function(cls, function: Any, file: str) -> _Locator:
        return cls()

    def get_cache_path(self) -> str:
        return str(cache_folder())

    def get_source_stamp(self) -> str:
        return source_digest()

    def get_disambiguator(self) -> str:
        return str(numba.__version__)


class _CacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _CacheImpl


def _jit(function: Any, **options: object) -> Any:
    return numba.njit(nogil=True, error_model="numpy", **options)(function)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """For functions that Python calls."""
    dispatcher = _jit(function)
    if folder := cache_folder():
        dispatcher._cache = _Cache(function)
        dispatcher.compile = _one_at_a_time(
            dispatcher.compile, folder / f"{function.__name__}.lock"
        )
    return cast(Function, dispatcher)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """For functions that kernels call. They may not allocate, which spares them reference counts."""
    return cast(Function, _jit(function, _nrt=False, forceinline=True))


def summing_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """For helpers whose sums may be reordered into vector instructions."""
    return cast(Function, _jit(function, _nrt=False, fastmath={"reassoc", "contract"}))
