"""A temporary folder that only this user can enter."""

import os
import subprocess
import tempfile
from pathlib import Path


def private_folder(prefix: str, parent: str | None = None) -> Path:
    """It is removed when this process ends, or the program that it becomes, even by `kill -9`."""
    folder = tempfile.mkdtemp(prefix=prefix, dir=parent)
    ended, alive = os.pipe()
    os.set_inheritable(alive, True)
    remover = ["sh", "-c", 'trap "" HUP INT TERM; read -r _; exec rm -rf -- "$0"', folder]
    subprocess.Popen(remover, stdin=ended, start_new_session=True)
    os.close(ended)
    return Path(folder)
