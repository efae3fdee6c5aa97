"""What a job needs of a model: its corpus, its steps, and a fit that writes its tables."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame

from ptem_spark.corpus.answer_corpus import prepare_answers, unmodelled_answers
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.posts import Posts
from ptem_spark.corpus.thread_corpus import prepare_threads
from ptem_spark.engines.base import Program
from ptem_spark.files import Location
from ptem_spark.models.authors import model as authors
from ptem_spark.models.authors import results as authors_results
from ptem_spark.models.ptem import model as ptem
from ptem_spark.models.ptem import results as ptem_results
from ptem_spark.models.ptem.fitting import Fitter
from ptem_spark.models.workbench import Workbench
from ptem_spark.settings import Settings

Entries = dict[str, Any]


@dataclass(frozen=True)
class Family:
    prepare: Callable[[Posts, Location, Settings], Corpus]
    program: Callable[[Corpus, Settings], Program]
    fit: Callable[[Workbench, Corpus, Settings, Location, Location], Entries]
    """Writes into a run's folder, with the help of scratch, and returns entries for the manifest."""
    unmodelled: Callable[[Posts, Settings], DataFrame] | None = None
    """The answers outside its corpus that `score` needs."""


def _fit_ptem(
    bench: Workbench, corpus: Corpus, settings: Settings, run: Location, scratch: Location
) -> Entries:
    fit = ptem.fit_ptem(fitter := Fitter(**vars(bench)), corpus, settings)
    with bench.progress.stage("write"):
        return ptem_results.write_results(fitter, fit, run, scratch)


def _fit_authors(
    bench: Workbench, corpus: Corpus, settings: Settings, run: Location, scratch: Location
) -> Entries:
    fit = authors.fit_authors(bench, corpus, settings)
    with bench.progress.stage("write"):
        return authors_results.write_results(bench, fit, run, scratch)


def family_of(settings: Settings) -> Family:
    if settings.model == "ptem":
        return Family(
            prepare_answers, lambda corpus, _: ptem.program(corpus), _fit_ptem, unmodelled_answers
        )
    return Family(prepare_threads, authors.program, _fit_authors)
