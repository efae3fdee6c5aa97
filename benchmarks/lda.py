"""The peer of a large job: tomotopy's LDA on the same posts, with the words that a run kept."""

import os
import time
import warnings
from dataclasses import dataclass
from itertools import pairwise

import pyarrow.compute as pc
import pyarrow.dataset as ds
import tomotopy

from ptem_spark.corpus.text import TextRules, coded_words, tokenize, tokenize_titles
from ptem_spark.corpus.vocabulary import Vocabulary

SWEEPS, TIMED_SWEEPS = 200, 10
"""All of them would take long, so the time of a few is scaled."""


@dataclass
class Timed:
    tokens: int
    seconds: float
    """Of the sweeps alone, without reading and tokenizing."""

    @property
    def whole(self):
        return self.seconds * SWEEPS / TIMED_SWEEPS


def model_of(documents, topics):
    warnings.filterwarnings("ignore", "The training result may differ")
    lda = tomotopy.LDAModel(k=topics, alpha=50 / topics, eta=0.01, seed=1)
    lda.optim_interval = 0
    for words in filter(len, documents):
        lda.add_doc(words)
    lda.train(0)
    return lda


def _documents(posts, run):
    vocabulary, rules = Vocabulary.from_table(run.table("spellings")), TextRules.of(run.settings)
    for batch in ds.dataset(posts).to_batches():
        batch = batch.rename_columns([name.lower() for name in batch.column_names])
        parts = tokenize_titles(batch["title"], rules), tokenize(batch["body"], rules)
        texts = coded_words(pc.binary_join_element_wise(*parts, " "))
        numbers = vocabulary.numbers_of(texts.values.dictionary)[texts.values.indices.to_numpy()]
        starts = texts.offsets.to_pylist()
        for start, end in pairwise(starts):
            yield [
                vocabulary.words[number] for number in numbers[start:end].tolist() if number >= 0
            ]


def timed(posts, run):
    lda = model_of(_documents(posts, run), run.record.fit.topics)
    # The first sweeps from a random start are slower than the rest.
    lda.train(TIMED_SWEEPS // 2, workers=os.cpu_count())
    started = time.perf_counter()
    lda.train(TIMED_SWEEPS, workers=os.cpu_count())
    return Timed(lda.num_words, time.perf_counter() - started)
