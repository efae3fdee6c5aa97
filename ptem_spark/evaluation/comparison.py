"""Fits every model on the training posts, and tests each on the held-out threads."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from ptem_spark.common.arrays import Array, Row
from ptem_spark.common.ids import as_published
from ptem_spark.corpus.corpus import Corpus
from ptem_spark.corpus.discussions import Discussions
from ptem_spark.corpus.text import TextRules
from ptem_spark.engines.base import Engine
from ptem_spark.errors import InputError
from ptem_spark.evaluation import interactions
from ptem_spark.evaluation.authors import AuthorScores, held_out_threads, score_authors
from ptem_spark.evaluation.expertise import expertise_metrics
from ptem_spark.evaluation.metrics import Rankings, compare
from ptem_spark.evaluation.questions import HeldOutQuestions, validation_questions
from ptem_spark.evaluation.routing import ROUTER, evaluate_routing
from ptem_spark.evaluation.tags import TaggedSample, tag_metrics
from ptem_spark.fit.loop import Fitter
from ptem_spark.fit.writing import write_result
from ptem_spark.models.authors.heldout import HeldOut
from ptem_spark.models.base import Problem
from ptem_spark.models.kinds import ART, AT, CAT, PTEM, ModelKind
from ptem_spark.models.summary import VoteModel
from ptem_spark.routing.evidence import Evidence
from ptem_spark.routing.history import History, terms_of
from ptem_spark.routing.topic_classifier import TopicClassifier
from ptem_spark.settings import Settings
from ptem_spark.store.drafts import Draft

AUTHOR_MODELS = (AT, ART, CAT)
CURVE_SCHEMA = pa.schema({"model": pa.string(), "sweep": pa.int32(), "perplexity": pa.float64()})

OpenFitter = Callable[[Corpus, Settings], AbstractContextManager[Fitter[Any, Any]]]


@dataclass(frozen=True)
class Findings:
    metrics: list[Row]
    predictions: list[pa.Table]
    ranks: list[pa.Table]
    summary: Row
    curves: list[Row] = field(default_factory=list)


@dataclass(frozen=True)
class Comparison:
    threads: Corpus
    history: History
    """These two have only the training posts."""
    held_out: Discussions
    settings: Settings
    sweeps: int
    open_fitter: OpenFitter
    tags: list[str]
    """The site's commonest."""

    def _open(self, corpus: Corpus, kind: ModelKind) -> AbstractContextManager[Fitter[Any, Any]]:
        return self.open_fitter(corpus, self.settings.model_copy(update={"model": kind.name}))

    @cached_property
    def _test(self) -> HeldOutQuestions:
        evidence, posts = (
            Evidence.of_all(self.history, self.settings.min_candidate_answers),
            self.held_out,
        )
        if not len(evidence.candidates):
            raise InputError(
                "No user has enough answers (--min-candidate-answers) before the held-out threads."
            )
        terms = terms_of(posts.rows.take(posts.starts), TextRules.of(self.settings))
        return HeldOutQuestions.of(
            evidence, posts, np.arange(len(posts)), self.history.terms.count(terms)
        )

    @cached_property
    def _heldout(self) -> HeldOut:
        return held_out_threads(self.held_out, self.threads)

    @cached_property
    def _sample(self) -> TaggedSample:
        return TaggedSample.of(self.threads, self.tags)

    @cached_property
    def _topic_count(self) -> int:
        if len(given := self.settings.topic_counts) == 1:
            return given[0]
        with self._open(self.threads, AT) as fitter:
            return fitter.search()[0]

    def _score(
        self, kind: ModelKind, test: HeldOutQuestions, heldout: HeldOut | None
    ) -> tuple[AuthorScores, Array]:
        """Also gives the topics of the tagged sample."""
        topic_count = self._topic_count
        with self._open(self.threads, kind) as fitter:
            fitter.check_size(topic_count)
            stage = partial(
                fitter.stage,
                problem=Problem(self.threads, fitter.model.settings, topic_count),
                name="evaluation",
            )

            def work(engine: Engine) -> tuple[AuthorScores, Array]:
                scores = score_authors(stage(engine), test, heldout, self.sweeps)
                code = fitter.model.shard_code
                return scores, self._sample.fitted_topics(engine, code, topic_count)

            return fitter.stages.apply(work, None)

    @cached_property
    def _author_fits(self) -> dict[ModelKind, tuple[AuthorScores, Array]]:
        return {model: self._score(model, self._test, self._heldout) for model in AUTHOR_MODELS}

    @property
    def _author_scores(self) -> dict[ModelKind, AuthorScores]:
        return {model: scores for model, (scores, _) in self._author_fits.items()}

    def _findings(self, references: list[tuple[Rankings, str]], summary: Row) -> Findings:
        test, tasks = self._test, [rankings for rankings, _ in references]
        user_ids = self.history.posts.user_ids.take(test.evidence.candidates)
        counts = {
            "training_threads": self.threads.documents,
            "held_out_questions": len(self.held_out),
            "counted_questions": int((test.best >= 0).sum()),
            "candidates": len(user_ids),
        }
        return Findings(
            [row for rankings, reference in references for row in rankings.metrics(reference)],
            [part for task in tasks for part in task.predictions(test.question_ids, user_ids)],
            [
                part
                for task in tasks
                for part in task.best_ranks(test.question_ids.filter(test.best >= 0))
            ],
            summary | counts,
        )

    def of_author_models(self) -> Findings:
        """The paper's two tasks: perplexity, and the best interaction."""
        scores = self._author_scores
        validation = validation_questions(self.history, self.settings.min_candidate_answers)
        pairs = {model: found.pairs for model, found in scores.items() if found.pairs}
        validated = {
            model: found
            for model in pairs
            if (validation.best >= 0).any()
            and (found := self._score(model, validation, None)[0].pairs)
        }
        rankings, chosen = interactions.evaluate_interactions(
            self._test, pairs, validation, validated
        )
        summary = {"topics": self._topic_count, "chosen_on_validation": chosen}
        findings = self._findings([(rankings, CAT.abbreviation)], summary)
        likelihoods = {model.abbreviation: own.log_likelihoods for model, own in scores.items()}
        tokens = self._heldout.counts.sum(axis=1, dtype=float)
        curves = [
            {"model": model.abbreviation, "sweep": sweep, "perplexity": perplexity}
            for model, own in scores.items()
            for sweep, perplexity in own.curve.items()
        ]
        perplexity = compare("perplexity", "log likelihood", likelihoods, CAT.abbreviation, tokens)
        return replace(findings, metrics=[*perplexity, *findings.metrics], curves=curves)

    def of_routing(self, answers: Corpus, unseen: pa.Table, draft: Draft) -> Findings:
        """And the tasks that need the same fits. `answers` is PTEM's corpus, and `draft` gets its tables."""
        with self._open(answers, PTEM) as fitter:
            fit, result = fitter.fit()
            write_result(fitter, fit, result, draft)
            code, count = fitter.model.shard_code, (fitted := fit.chosen).problem.topic_count
            sampled = partial(self._sample.fitted_topics, code=code, topic_count=count)
            topics = {PTEM: fitter.stages.apply(sampled, result.stage)}
        topics |= {model: found for model, (_, found) in self._author_fits.items()}
        sizes, words = fitted.assessment.answers_by_topic, fitted.last.word_probabilities
        classifiers = {
            PTEM: TopicClassifier.of(
                self.history.terms, answers.vocabulary, words, sizes / sizes.sum()
            )
        }
        classifiers |= {model: found.classifier for model, found in self._author_scores.items()}
        tasks = evaluate_routing(self._test, classifiers, self.settings)
        findings = self._findings(
            [(rankings, ROUTER) for rankings in tasks], {"ptem_topics": len(sizes)}
        )
        agreement = tag_metrics(self._sample, topics, self.settings.seed)
        model = result.entries["vote_model"]
        ordering = (
            expertise_metrics(draft.folder, model, unseen) if isinstance(model, VoteModel) else ()
        )
        return replace(findings, metrics=[*findings.metrics, *ordering, *agreement])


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
