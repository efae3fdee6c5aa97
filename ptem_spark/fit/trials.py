"""A search's candidates for K. Each is a whole small fit in one task, so none waits for a sync."""

import tempfile
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.shard_files import count_tokens, shard_file
from ptem_spark.corpus.thread_files import people_file
from ptem_spark.engines.base import Engine, Program
from ptem_spark.engines.local import LocalEngine
from ptem_spark.engines.stages import Stages, arrays_of
from ptem_spark.files.ipc import read_table, write_table
from ptem_spark.files.location import Location
from ptem_spark.fit import search
from ptem_spark.fit.chains import ChainRunner
from ptem_spark.fit.program import shard_program
from ptem_spark.models.base import Model
from ptem_spark.models.clustering import reproducibly, use_one_thread
from ptem_spark.models.documents import Documents, TopicState
from ptem_spark.models.kinds import KINDS
from ptem_spark.models.start import sample_share
from ptem_spark.settings import Settings


@dataclass(frozen=True)
class Trials:
    corpus: Corpus
    settings: Settings

    @property
    def _share(self) -> float:
        """Of the corpus. It is the same for every candidate, or they could not be compared."""
        topics = max(self.settings.topic_counts, default=search.usual_topics(self.corpus))
        return min(sample_share(self.corpus, topics) / search.TRAINING_SHARES["heldout"], 1.0)

    @property
    def _folder(self) -> Location:
        return self.corpus.folder / f"sample-{self._share}"

    def _part(self, shard: int) -> Location:
        return self._folder / f"part-{shard:05d}.arrow"

    def write_sample(self, shard: Documents, state: TopicState) -> Arrays:
        rows = shard.table.select([name for name in shard.table.column_names if name != "history"])
        rows = rows.filter(shard.hash_fractions < self._share)
        spread = pc.divide(rows["hash_fraction"], self._share)
        rows = rows.drop_columns("hash_fraction").append_column("hash_fraction", spread)
        write_table(self._part(shard.index), rows)
        return {}

    def _gather_sample(self, engine: Engine) -> None:
        engine.run(self.write_sample)
        if self.corpus.people is not None:
            write_table(people_file(self._folder), self.corpus.people)
        parts = (read_table(self._part(shard)) for shard in range(self.corpus.shards))
        write_table(shard_file(self._folder, 0), pa.concat_tables(parts).combine_chunks())

    def _sample(self) -> Corpus:
        sample = replace(self.corpus, folder=self._folder)
        rows = sample.read_shard(0)
        sample = replace(sample, shard_tokens=[count_tokens(rows)])
        if sample.threads:
            return replace(sample, threads=len(rows))
        return replace(sample, answers=len(rows), users=pc.count_distinct(rows["user_id"]).as_py())

    @cached_property
    def _model(self) -> Model[Any, Any]:
        """One for all of a process's trials, which can then share the work of their starts."""
        corpus = self.corpus if self._share == 1 else self._sample()
        return KINDS[self.settings.model].load()(corpus, self.settings)

    def trial(self, number: int, *, topic_counts: Array) -> Arrays:
        use_one_thread()
        engine = partial(LocalEngine, shard_program(self._model), 1)
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(Stages(engine, Location(folder))) as stages,
        ):
            return arrays_of(
                ChainRunner(self._model, stages).run_trial(int(topic_counts[number])).assessment
            )

    def run(self, engine: Engine, topic_counts: list[int]) -> list[Arrays]:
        """Their assessments."""
        if self._share < 1 and not shard_file(self._folder, 0).exists():
            self._gather_sample(engine)
        with reproducibly():
            return engine.share_out(
                self.trial, len(topic_counts), topic_counts=np.array(topic_counts)
            )


def program_of(model: Model[Any, Any]) -> Program:
    """All that a job's tasks can be asked to do."""
    program, trials = shard_program(model), Trials(model.corpus, model.settings)
    return replace(program, steps=(*program.steps, trials.write_sample, trials.trial))
