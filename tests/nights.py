"""The same few nights, for any place that a job can run, and what `local` makes of them."""

import pandas as pd

from tests.community import THEME_WORDS
from tests.support import THREAD_FIT


def write_inputs(site, folder):
    """`first` and `second` have the site's posts on two nights."""
    posts = pd.read_parquet(site / "posts.parquet")
    for name, rows in (("first", posts[: len(posts) * 9 // 10]), ("second", posts)):
        (folder / name).mkdir(parents=True)
        rows.to_parquet(folder / name / "posts.parquet", coerce_timestamps="us")
        pd.read_parquet(site / "users.parquet").to_csv(folder / name / "users.csv", index=False)
    titles = [" ".join(THEME_WORDS[number % 4][number : number + 3]) for number in range(8)]
    pd.DataFrame({"id": range(5000, 5008), "title": titles}).to_csv(folder / "new.csv")
    (folder / "left.txt").write_text("11\n")
    (folder / "dull.txt").write_text(THEME_WORDS[0][14])


def commands(inputs, outputs, own):
    """Each has a name. Files of settings are in `own`, on the machine that starts the job."""
    store = f"{outputs}/store"
    first = (f"{inputs}/first", "--output", store)
    return {
        "fit": ("fit", *first, *THREAD_FIT, "--stop-words", f"@{own}/dull.txt"),
        "unchanged": ("refit", *first),
        "changed": ("refit", f"{inputs}/second", "--output", store),
        "route": (
            *("route", store, f"{inputs}/new.csv", "--output", f"{outputs}/routed"),
            *("--exclude", f"{own}/left.txt"),
        ),
    }


def differing_tables(first, second):
    assert len(first.table_names) > 10
    assert first.table_names == second.table_names
    return [name for name in first.table_names if not first.table(name).equals(second.table(name))]


def in_order(rows):
    return sorted(map(repr, rows.to_pylist()))
