"""Large forums to time jobs on: simulated ones, and ones made of a real site's threads."""

import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.measure import run_job
from ptem_spark.common.arrays import offsets_of
from ptem_spark.corpus.text import stop_words
from ptem_spark.files.location import Location
from ptem_spark.settings import Settings
from ptem_spark.sources.layout import find_tables
from tests.support import DATA

ONSTARTUPS, BEER = DATA / "onstartups-2013.7z", DATA / "beer-2020.7z"
ANSWERS_PER_USER = 10
FORUM = {
    "topics": 50,
    "answers-per-user": ANSWERS_PER_USER,
    "words": 10_000,
    "words-per-answer": 50,
    "gamma": 0.01,
    "alpha": 0.05,
    "days": 2_000,
    "popularity": 0.002,
    "shared-skill": 0.5,
    "activity-spread": 1.2,
    "length-spread": 0.7,
    "zipf": 1,
    "background": 0.5,
}
SHARED_WORDS, KEPT_SHARE, ID_STRIDE = 500, 0.85, 10**6


def simulate(folder, answers, **changes):
    flags = [f"--{name}={value}" for name, value in (FORUM | changes).items()]
    return run_job("simulate", "--output", folder, "--users", answers // ANSWERS_PER_USER, *flags)


def posts_file(archive, folder):
    return Path(find_tables(str(archive), Location.of(folder), Settings()).posts.paths[0].uri)


class _Dialects:
    """Texts whose rarer words can be spelled in several ways, as if on several sets of subjects."""

    def __init__(self, texts, shared=None):
        chunks = pc.split_pattern(texts.fill_null(""), " ")
        coded = chunks.flatten().dictionary_encode()
        self.starts, self.codes = chunks.offsets.to_numpy(), coded.indices.to_numpy()
        self.spellings = coded.dictionary.to_pylist()
        commonest = np.argsort(-np.bincount(self.codes))[:SHARED_WORDS]
        self.shared = shared or {self.spellings[code].lower() for code in commonest}
        self.is_plain = np.array([spelling.isalpha() for spelling in self.spellings])

    def drawn(self, dialect, random):
        """Some words are left out, so that no two copies of a post are alike. Markup stays."""
        common, mark = self.shared | stop_words("english"), "bdfgklmnpr"[dialect] + "q"
        spellings = [
            mark + own if is_plain and own.lower() not in common else own
            for own, is_plain in zip(self.spellings, self.is_plain, strict=True)
        ]
        kept = ~self.is_plain[self.codes] | (random.random(len(self.codes)) < KEPT_SHARE)
        words = pa.array(spellings).take(self.codes[kept])
        starts = offsets_of(kept)[self.starts].astype(np.int32)
        return pc.binary_join(pa.ListArray.from_arrays(starts, words), " ")


def resample(folder, answers, dialects=7):
    """Copies of onstartups' threads, each by users of its own, with real markup, votes and times."""
    real = pd.read_xml(posts_file(ONSTARTUPS, folder / "_real"), parser="etree")
    ids = ["Id", "ParentId", "OwnerUserId"]
    real = real[[*ids, "PostTypeId", "CreationDate", "Score", "Body", "Title", "Tags"]]
    real = pa.Table.from_pandas(real.astype(dict.fromkeys(ids, "Int64"))).replace_schema_metadata()
    bodies = _Dialects(real["Body"].combine_chunks())
    texts = {"Body": bodies, "Title": _Dialects(real["Title"].combine_chunks(), bodies.shared)}
    random = np.random.default_rng(zlib.crc32(b"resample"))
    (folder / "posts").mkdir()
    for copy in range(round(answers / pc.equal(real["PostTypeId"], 2).to_numpy().sum())):
        own = {name: pc.add(real[name], copy * ID_STRIDE) for name in ids}
        own |= {name: text.drawn(copy % dialects, random) for name, text in texts.items()}
        posts = pa.table({name: own.get(name, real[name]) for name in real.column_names})
        pq.write_table(posts, folder / "posts" / f"part-{copy:05d}.parquet")
