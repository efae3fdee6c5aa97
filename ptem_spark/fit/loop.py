"""A whole fit: the search for the number of topics, then each chain, then the result."""

from dataclasses import dataclass
from itertools import combinations

from ptem_spark.common.progress import log
from ptem_spark.engines.base import Engine
from ptem_spark.fit import search
from ptem_spark.fit.chains import ChainRunner
from ptem_spark.fit.program import FileSteps, normalized_mutual_information
from ptem_spark.fit.trials import Trials
from ptem_spark.models.base import (
    Assessment,
    Fit,
    FittedChain,
    Problem,
    Result,
    Round,
)
from ptem_spark.models.kinds import KINDS


@dataclass(frozen=True)
class Agreement:
    nmi: float


class Fitter[R: Round, S: Assessment](ChainRunner[R, S]):
    def _side_by_side(self, trials: Trials, counts: list[int]) -> list[S]:
        self.check_size(max(counts))
        self.progress.begin(f"Trying {', '.join(map(str, counts))} topics")
        # The longest goes first.
        counts = counts[::-1]
        return self.stages.run_side_by_side(
            [f"search{count}-assessment" for count in counts],
            self.model.assessment_type,
            lambda engine, places: trials.run(engine, [counts[place] for place in places]),
        )[::-1]

    def search(self) -> tuple[int, dict[int, S], FittedChain[R, S] | None]:
        """The best number of topics, each trial's assessment, and the best trial if the shards have it.

        They do if it is to be continued, or if the paper's criterion asks for the whole corpus.
        """
        corpus, settings = self.model.corpus, self.model.settings
        needs_shards = settings.start == "random" or settings.choose_by == "paper"
        sampled, assessments = Trials(corpus, settings), dict[int, S]()
        kept: list[FittedChain[R, S]] = []

        def loss(topics: int) -> float:
            return search.loss(self.trial_of(topics), assessments[topics])

        def on_shards(topics: int) -> S:
            kept.append(trial := self.run_trial(topics))
            kept.sort(key=lambda own: search.loss(own.problem, own.assessment))
            if len(kept) > 1:
                self.stages.release(kept.pop().stage)
            return trial.assessment

        def losses_of(counts: list[int]) -> list[float]:
            made = map(on_shards, counts) if needs_shards else self._side_by_side(sampled, counts)
            for topics, found in zip(counts, made, strict=True):
                assessments[topics] = found
                criterion = KINDS[settings.model].criterion[1], found.criterion
                log.info(
                    "%d topics: completion %.3f, %s %.0f", topics, found.completion, *criterion
                )
            return list(map(loss, counts))

        fewest = max(len(settings.seeds), 1)
        search.try_counts(losses_of, settings.topic_counts, corpus.documents, fewest)
        return min(assessments, key=loss), dict(sorted(assessments.items())), next(iter(kept), None)

    def first_chain(self) -> tuple[FittedChain[R, S], dict[int, S]]:
        settings, previous = self.model.settings, self.previous
        given = settings.topic_counts
        topics, trials, best = self.search() if len(given) != 1 else (given[0], {}, None)
        is_warm = previous is not None and previous.continues(settings.model, topics)
        # Clusters of all the threads are a better start than a trial, and cost little.
        continued = best if settings.start == "random" else None
        problem = Problem(self.model.corpus, settings, topics)
        chain = self.run_chain("chain0", problem, continued, is_warm)
        if best:
            self.stages.release(best.stage)
        return chain, trials

    def _agreement(self, first: FittedChain[R, S], second: FittedChain[R, S]) -> float:
        def compare(engine: Engine) -> Agreement:
            counts = engine.run(
                FileSteps(self.model.shard_code).contingency,
                other_folder=self.stages.state_folder(second.stage).uri,
                topic_count=first.problem.topic_count,
            )
            return Agreement(normalized_mutual_information(counts["documents"]))

        name = f"{first.stage}-against-{second.stage}"
        return self.stages.run(name, Agreement, compare, after=first.stage, changes_state=False).nmi

    def fit(self) -> tuple[Fit[R, S], Result]:
        with self.progress.stage("fit"):
            first, trials = self.first_chain()
            numbers = range(1, self.model.settings.chains)
            chains = [first, *(self.run_chain(f"chain{n}", first.problem) for n in numbers)]
            fit = Fit(chains, [self._agreement(*pair) for pair in combinations(chains, 2)], trials)
        result = self.model.summarize(fit, self.stages, self.progress)
        for stage in {chain.stage for chain in chains} - {result.stage}:
            self.stages.release(stage)
        return fit, result
