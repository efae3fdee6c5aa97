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

Function = TypeVar("Function", bound=Callable[..., Any])


def _is_private(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.lstat()
        mine = status.st_uid == os.getuid() and not status.st_mode & 0o022
        return stat.S_ISDIR(status.st_mode) and mine and os.access(folder, os.W_OK)
    return False


@cache
def cache_folder() -> Path | None:
    """A folder that only this user can write, since numba runs what it finds there.

    It is named after all the models' source: numba notices a change to a kernel's own file, but
    not to the helpers that were compiled into it.
    """
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for root in (os.environ.get("NUMBA_CACHE_DIR"), user_cache, tempfile.gettempdir()):
        if root and os.path.isabs(root):
            folder = Path(root, f"ptem-spark-{os.getuid()}")
            if _is_private(folder):
                return folder / hashlib.sha256(sources).hexdigest()[:16]
    return None


def _compiler(*, cached: bool, **options: object) -> Callable[[Function], Function]:
    def compile_lazily(function: Function) -> Function:
        folder = cache_folder() if cached else None
        users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            jit = numba.njit(nogil=True, error_model="numpy", cache=folder is not None, **options)
            return cast(Function, jit(function))
        finally:
            numba.config.CACHE_DIR = users_folder

    return compile_lazily


kernel = _compiler(cached=True)
"""For functions that Python calls."""

# Reference counting costs more than the work of a small helper, so helpers may not allocate.
helper = _compiler(cached=False, _nrt=False, forceinline=True)
"""For functions that kernels call."""

summing_helper = _compiler(cached=False, _nrt=False, fastmath={"reassoc", "contract"})
"""For helpers whose sums may be reordered into vector instructions."""
