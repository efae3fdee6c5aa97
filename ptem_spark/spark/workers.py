"""Makes a reused PySpark worker quick to take its next task."""

import gc
import sys
import zipimport
from functools import cache


@cache
def _freeze_once(modules_loaded: int) -> None:
    gc.freeze()


def lighten_worker() -> None:
    """Call it at the start of a task.

    Between tasks PySpark collects garbage over every loaded module, and has each zip importer read
    its archive's index again. With numba and pandas loaded, that is most of a small task's time.
    """
    _freeze_once(len(sys.modules))
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimport.zipimporter):
            del sys.path_importer_cache[path]
