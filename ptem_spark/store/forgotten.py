"""The ids of users whom a store keeps out. Each has a file of its own, so that no lock is needed."""

import re
from hashlib import sha256

from ptem_spark.files.location import Location

FORGOTTEN_FOLDER, FORGOTTEN_FILE = "forgotten", re.compile("[0-9a-f]{32}")


def forgotten_users(store: Location) -> frozenset[str]:
    files = (store / FORGOTTEN_FOLDER).children()
    return frozenset(file.read().decode() for file in files if FORGOTTEN_FILE.fullmatch(file.name))


def keep_out(store: Location, users: frozenset[str]) -> None:
    for user in map(str.encode, users):
        (store / FORGOTTEN_FOLDER / sha256(user).hexdigest()[:32]).write(user, durable=True)
