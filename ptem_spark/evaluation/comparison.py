"""Fits every model on the training posts, and examines each on the held-out threads."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptem_spark.arrays import Array
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.discussions import Discussions
from ptem_spark.corpus.text import TextRules, coded_words
from ptem_spark.corpus.thread_files import joined_text, threads_of
from ptem_spark.engines.base import Engine
from ptem_spark.errors import InputError
from ptem_spark.evaluation import interactions
from ptem_spark.evaluation.exam import Exam
from ptem_spark.evaluation.metrics import Row, Tally, compare
from ptem_spark.evaluation.routing import ROUTER, examine_routing
from ptem_spark.ids import as_published
from ptem_spark.models.authors.chain import END_OF_TIME, Chain
from ptem_spark.models.authors.heldout import HeldOut
from ptem_spark.models.authors.model import choose_topic_count
from ptem_spark.models.ptem.fitting import Fitter
from ptem_spark.models.ptem.model import first_chain
from ptem_spark.models.workbench import Problem, Workbench
from ptem_spark.routing.evidence import Evidence
from ptem_spark.routing.history import History, terms_of
from ptem_spark.routing.topic_lens import TopicLens
from ptem_spark.settings import Settings

AUTHOR_MODELS = {"at": "AT", "art": "ART", "cat": "C-AT"}
MOST_EXAMINED = 2000
CURVE_SCHEMA = pa.schema({"model": pa.string(), "sweep": pa.int32(), "perplexity": pa.float64()})

OpenBench = Callable[[Corpus, Settings], AbstractContextManager[Workbench]]


@dataclass(frozen=True)
class Findings:
    metrics: list[Row]
    predictions: list[pa.Table]
    ranks: list[pa.Table]
    summary: Row
    curves: list[Row] = field(default_factory=list)


@dataclass(frozen=True)
class Examined:
    lens: TopicLens
    pairs: interactions.PairScores | None
    curve: dict[int, float]
    log_likelihoods: Array


def _held_out_threads(posts: Discussions, corpus: Corpus) -> HeldOut:
    threads, counts = threads_of(posts), corpus.vocabulary.count(coded_words(joined_text(posts)))
    has_pair = (posts.asker >= 0) & (pc.list_value_length(threads["responder_ids"]).to_numpy() > 0)
    rows = np.flatnonzero(has_pair & (np.diff(counts.indptr) > 0))
    return HeldOut(threads.take(rows), counts[rows])


def _validation(history: History, min_answers: int) -> Exam:
    """The newest tenth of the training questions, to be answered from the posts before them."""
    posts = history.posts
    threads = np.flatnonzero(posts.is_question[posts.starts])
    threads = threads[np.argsort(posts.time[posts.starts[threads]], kind="stable")]
    threads = threads[len(threads) * 9 // 10 :][:MOST_EXAMINED]
    evidence = Evidence(
        history, min_answers, int(posts.time[posts.starts[threads]].min(initial=END_OF_TIME))
    )
    return Exam.of(evidence, posts, threads, history.counts[posts.starts[threads]])


def _examine_authors(
    engine: Engine,
    bench: Workbench,
    problem: Problem,
    exam: Exam,
    heldout: HeldOut | None,
    sweeps: int,
) -> Examined:
    """Without `heldout` it is for validation, and leaves out the threads that the exam has."""
    model, curve, by_thread = problem.settings.model, {}, np.zeros(0)
    bench.progress.begin(AUTHOR_MODELS[model], sweeps)
    chain = Chain(engine, problem, "evaluation", bench.progress.advance)
    chain.scatter(before=END_OF_TIME if heldout else exam.evidence.now)
    for sweep in range(1, sweeps + 1):
        chain.sweep()
        if heldout and heldout.counts.nnz and (sweep in (1, 2, 5, 10, sweeps) or sweep % 20 == 0):
            by_thread = heldout.by_thread(chain)
            curve[sweep] = float(np.exp(-by_thread.sum() / heldout.counts.sum()))
    sizes, vocabulary = chain.word_topic.sum(axis=0) + 1, problem.corpus.vocabulary
    lens = TopicLens.of(
        exam.evidence.history.terms, vocabulary, chain.word_probabilities(), sizes / sizes.sum()
    )
    pairs = None if model == "at" else interactions.score_pairs(chain, exam, lens)
    return Examined(lens, pairs, curve, by_thread)


@dataclass(frozen=True)
class Comparison:
    threads: Corpus
    history: History
    """These two have only the training posts."""
    held_out: Discussions
    settings: Settings
    sweeps: int
    open_bench: OpenBench

    def _settings_of(self, model: str) -> Settings:
        return self.settings.model_copy(update={"model": model})

    @cached_property
    def _exam(self) -> Exam:
        evidence, posts = Evidence.of_all(self.history, self.settings.min_answers), self.held_out
        if not len(evidence.candidates):
            raise InputError(
                "No user has enough answers (--min-answers) before the held-out threads."
            )
        terms = terms_of(posts.rows.take(posts.starts), TextRules.of(self.settings))
        return Exam.of(evidence, posts, np.arange(len(posts)), self.history.terms.count(terms))

    @cached_property
    def _heldout(self) -> HeldOut:
        return _held_out_threads(self.held_out, self.threads)

    @cached_property
    def _topic_count(self) -> int:
        with self.open_bench(self.threads, own := self._settings_of("at")) as bench:
            return choose_topic_count(bench, self.threads, own)[0]

    def _examine(self, model: str, exam: Exam, heldout: HeldOut | None) -> Examined:
        problem = Problem(self.threads, self._settings_of(model), self._topic_count)
        with self.open_bench(self.threads, problem.settings) as bench:
            bench.check_size(problem.topic_count)
            work = partial(
                _examine_authors,
                bench=bench,
                problem=problem,
                exam=exam,
                heldout=heldout,
                sweeps=self.sweeps,
            )
            return bench.stages.apply(work, None)

    @cached_property
    def _examined(self) -> dict[str, Examined]:
        return {model: self._examine(model, self._exam, self._heldout) for model in AUTHOR_MODELS}

    def _findings(self, references: list[tuple[Tally, str]], summary: Row) -> Findings:
        exam, tallies = self._exam, [tally for tally, _ in references]
        user_ids = self.history.posts.user_ids.take(exam.evidence.candidates)
        counts = {
            "training_threads": self.threads.documents,
            "held_out_questions": len(self.held_out),
            "counted_questions": int((exam.best >= 0).sum()),
            "candidates": len(user_ids),
        }
        return Findings(
            [row for tally, reference in references for row in tally.metrics(reference)],
            [part for t in tallies for part in t.predictions(exam.question_ids, user_ids)],
            [
                part
                for t in tallies
                for part in t.best_ranks(exam.question_ids.filter(exam.best >= 0))
            ],
            summary | counts,
        )

    def of_author_models(self) -> Findings:
        """The paper's two tasks: perplexity, and the best interaction."""
        examined, validation = self._examined, _validation(self.history, self.settings.min_answers)
        pairs = {model: found.pairs for model, found in examined.items() if found.pairs}
        validated = {
            model: found
            for model in pairs
            if (validation.best >= 0).any()
            and (found := self._examine(model, validation, None).pairs)
        }
        tally, chosen = interactions.examine_interactions(self._exam, pairs, validation, validated)
        summary = {"topics": self._topic_count, "chosen_on_validation": chosen}
        findings = self._findings([(tally, interactions.CAT)], summary)
        likelihoods = {AUTHOR_MODELS[model]: own.log_likelihoods for model, own in examined.items()}
        tokens = self._heldout.counts.sum(axis=1, dtype=float)
        curves = [
            {"model": AUTHOR_MODELS[model], "sweep": sweep, "perplexity": perplexity}
            for model, own in examined.items()
            for sweep, perplexity in own.curve.items()
        ]
        perplexity = compare("perplexity", "log likelihood", likelihoods, "C-AT", tokens)
        return replace(findings, metrics=[*perplexity, *findings.metrics], curves=curves)

    def of_routing(self, answers: Corpus) -> Findings:
        """`answers` is PTEM's corpus of the training posts."""
        with self.open_bench(answers, own := self._settings_of("ptem")) as bench:
            fitted, _ = first_chain(Fitter(**vars(bench)), answers, own)
        sizes, words = fitted.assessment.answers_by_topic, fitted.last.word_probabilities
        lenses = {
            "ptem": TopicLens.of(self.history.terms, answers.vocabulary, words, sizes / sizes.sum())
        }
        lenses |= {model: found.lens for model, found in self._examined.items()}
        tallies = examine_routing(self._exam, lenses, self.settings)
        return self._findings([(tally, ROUTER) for tally in tallies], {"ptem_topics": len(sizes)})


def _joined(parts: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(parts).combine_chunks()
    return pa.table(
        {n: as_published(table[n]) if n.endswith("_id") else table[n] for n in table.column_names}
    )


def tables_of(*findings: Findings) -> dict[str, pa.Table]:
    return {
        "perplexity": pa.Table.from_pylist(
            [row for f in findings for row in f.curves], CURVE_SCHEMA
        ),
        "metrics": pa.Table.from_pylist([row for f in findings for row in f.metrics]),
        "predictions": _joined([part for f in findings for part in f.predictions]),
        "ranks": _joined([part for f in findings for part in f.ranks]),
    }
