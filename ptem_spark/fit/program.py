"""A model's code for its shards, joined to the files that a model never touches."""

import json
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from ptem_spark.common.arrays import Array, Arrays
from ptem_spark.common.ids import places_of
from ptem_spark.corpus.shard_files import read_shard
from ptem_spark.corpus.thread_files import read_user_ids
from ptem_spark.engines import stages
from ptem_spark.engines.base import Program, Results, Shared
from ptem_spark.files.ipc import read_arrays
from ptem_spark.files.location import Location
from ptem_spark.files.parquet import write_part
from ptem_spark.kernels.tally import Tally
from ptem_spark.models import sample
from ptem_spark.models.base import Model, ShardCode
from ptem_spark.models.chain import relabel
from ptem_spark.models.clustering import k_means_run
from ptem_spark.models.coherence import cooccurrence
from ptem_spark.models.distinctive import typical_threads
from ptem_spark.models.documents import Documents, TopicState
from ptem_spark.models.tag_agreement import cross_table, entropy, tag_counts


@dataclass(frozen=True)
class FileSteps:
    code: ShardCode

    def open_shard(self, folder: Location, has_people: bool, index: int) -> Documents:
        user_ids = read_user_ids(folder) if has_people else None
        return self.code.open(index, read_shard(folder, index), user_ids)

    def contingency(
        self, shard: Documents, state: TopicState, *, other_folder: str, topic_count: int
    ) -> Arrays:
        """Documents by their topic in this chain and in another, (K, K)."""
        other = self.code.state(read_arrays(stages.state_file(Location(other_folder), shard.index)))
        shape = topic_count, topic_count
        return {"documents": cross_table(state.best_topics, other.best_topics, shape)}

    def describe_topics(
        self, shard: Documents, state: TopicState, *, signature: Array, tags: str, scratch: str
    ) -> Results:
        """Counts `tags`, a JSON list, by topic. The most typical threads go to `scratch`."""
        topics, topic_count = state.best_topics, signature.shape[1]
        write_part(Location(scratch), shard.index, typical_threads(shard.table, topics, signature))
        counts = tag_counts(shard.table["tags"], topics, json.loads(tags), topic_count)
        return counts | {"by_tag": Tally.from_dense(counts["by_tag"])}

    def topics_of_threads(
        self, shard: Documents, state: TopicState, *, question_ids: str, topic_count: int
    ) -> Arrays:
        """The documents of some threads, whose ids are a JSON list, by thread and topic."""
        ids = pa.array(json.loads(question_ids), pa.string())
        threads = places_of(shard.table["question_id"].combine_chunks(), ids)
        return {"documents": cross_table(threads, state.best_topics, (len(ids), topic_count))}

    def write_parts(
        self,
        shard: Documents,
        state: TopicState,
        *,
        run: str,
        scratch: str,
        ranked: str,
        **own: Shared,
    ) -> Arrays:
        """The `ranked` tables, named with commas between, go to `scratch` for the driver to rank."""
        for part in self.code.shard_parts(shard, state, **own):
            folder = Location(scratch if part.table in ranked.split(",") else run)
            write_part(folder / part.table, shard.index, part.rows, part.piece)
        return {}


def shard_program(model: Model[Any, Any]) -> Program:
    code, corpus = model.shard_code, model.corpus
    files = FileSteps(code)
    describing = files.describe_topics, files.topics_of_threads
    return Program(
        partial(files.open_shard, corpus.folder, corpus.people is not None),
        code.state,
        corpus.shard_tokens,
        (
            *code.steps,
            *stages.STEPS,
            *sample.STEPS,
            cooccurrence,
            relabel,
            k_means_run,
            files.contingency,
            files.write_parts,
            *describing,
        ),
    )


def normalized_mutual_information(documents: Array) -> float:
    apart = entropy(documents.sum(axis=0)) + entropy(documents.sum(axis=1))
    return 2 * (apart - entropy(documents)) / apart if apart else 1.0
