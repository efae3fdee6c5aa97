"""Splits work into parts of about equal size."""

import heapq


def balance(sizes: dict[int, int], parts: int) -> list[list[int]]:
    """The keys of each part. The largest item left always goes to the lightest part."""
    loads = [(0, 0, part) for part in range(parts)]
    members: list[list[int]] = [[] for _ in range(parts)]
    for key in sorted(sizes, key=lambda key: (-sizes[key], key)):
        load, count, part = loads[0]
        members[part].append(key)
        heapq.heapreplace(loads, (load + sizes[key], count + 1, part))
    return members
