"""Votes with a known cause, planted on a site's own authors, dates, threads and topics."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from ptem_spark.common.units import MICROS_PER_DAY
from ptem_spark.corpus.histories import with_histories
from ptem_spark.engines.base import Program
from ptem_spark.engines.local import LocalEngine
from ptem_spark.models.ptem.model import Ptem
from ptem_spark.models.ptem.shard import Shard, State
from ptem_spark.models.votes.effects import size_of
from ptem_spark.models.votes.estimation import MAX_CHANGE
from ptem_spark.models.votes.headline import fit_headline
from ptem_spark.models.votes.robustness import placebo
from ptem_spark.models.votes.steps import begin_votes
from ptem_spark.models.votes.survey import survey
from ptem_spark.models.votes.verdict import disagrees
from tests.preparing import documents_of


@dataclass(frozen=True)
class Scenario:
    """The deviations and slopes of log mean votes."""

    level: float = 0.4
    skill: float = 0.5
    thread: float = 0.5
    order: float = -0.3
    noise: float = 0.5
    dispersion: float = 1e6
    expertise: float = 0.0
    log_points: float = 0.0
    points_a_day: float = 0.0
    experience: float = 0.0
    drift: float = 0.0
    """Of a random walk, over the site's whole life."""
    reported: str = "user >= 0"
    """Over `answers`, as `--since` and `--where` would choose."""
    has_giant: bool = False
    """One user writes half of the answers."""


MOST_VOTES = 3000
SKILL_ALONE = Scenario(thread=0, order=0, noise=0)


def answers_of(corpus, topics):
    """Of a corpus that has no unmodelled answers."""
    documents = documents_of(corpus)
    answers = pa.Table.from_struct_array(
        documents["history"].combine_chunks().flatten()
    ).to_pandas()
    days = (answers.time - corpus.origin) / MICROS_PER_DAY
    return answers.assign(
        user=pd.factorize(documents["user_id"].to_numpy())[0],
        thread=pd.factorize(documents["question_id"].to_numpy())[0],
        topic=topics,
        days=days,
        age=days.rank(pct=True),
    )


def planted(answers, scenario, seed):
    """Each answer's votes are drawn in turn, since they give the points of the later ones."""
    random = np.random.default_rng(seed)
    if scenario.has_giant:
        answers = answers.assign(user=answers.user * (random.random(len(answers)) < 0.5))
    answers = answers.sort_values(["user", "time"], kind="stable", ignore_index=True)
    by_user, days = answers.groupby("user"), answers.days.to_numpy()

    def normal(*keys):
        groups = answers.groupby(list(keys)).ngroup().to_numpy()
        return random.standard_normal(groups.max() + 1)[groups]

    steps = np.sqrt(by_user.days.diff().fillna(0) / np.ptp(days)) * random.standard_normal(
        len(days)
    )
    logs = np.asarray(
        scenario.level
        + scenario.skill * normal("user")
        + scenario.expertise * normal("user", "topic")
        + scenario.thread * normal("thread")
        + scenario.order * np.log(answers.order)
        + scenario.noise * random.standard_normal(len(days))
        + np.log(random.gamma(scenario.dispersion, 1 / scenario.dispersion, len(days)))
        + scenario.experience * np.log1p(by_user.cumcount())
        + scenario.drift * steps.groupby(answers.user).cumsum()
    )
    votes, points, totals = np.zeros(len(days), int), np.zeros(len(days)), np.zeros(len(days))
    turns, users = by_user.time.rank(method="dense").to_numpy(int), answers.user.to_numpy()
    rows = np.argsort(turns, kind="stable")
    for now in np.split(rows, np.flatnonzero(np.diff(turns[rows])) + 1):
        points[now] = own = totals[users[now]]
        fame = scenario.log_points * np.log1p(own) + scenario.points_a_day * own / days[now]
        votes[now] = random.poisson(np.exp(np.minimum(logs[now] + fame, 15)))
        np.add.at(totals, users[now], votes[now])
    answers = answers.assign(votes=votes, points=points, popularity=points / days)
    answers = answers.assign(
        is_modelled=answers.eval(scenario.reported),
        other_votes=answers.groupby("thread").votes.transform("sum") - votes,
    )
    return answers[answers.groupby("user").is_modelled.transform("any")]


def engine_for(answers, corpus):
    """With as many shards as the corpus has, and the corpus as it then is."""
    table = pa.Table.from_pandas(answers.rename(columns={"user": "user_id"}), preserve_index=False)
    places = table["user_id"].to_numpy() % corpus.shards
    shards = [
        with_histories(table.filter(places == n)).combine_chunks() for n in range(corpus.shards)
    ]
    program = Program(
        lambda n: Shard(n, shards[n]), State, corpus.shard_tokens, Ptem.shard_code.steps
    )
    engine = LocalEngine(program, 1)

    def adopt(shard, state):
        state.topics = state.best_topics = shard.column("topic")
        return {}

    engine.run(adopt)
    return engine, replace(corpus, answers=int(answers.is_modelled.sum()), has_vote_dates=False)


def verdict_on(corpus, answers, scenario, seed):
    """The headline, its true size, and what the placebo says of a claim. None if the votes diverge."""
    answers = planted(answers, scenario, seed)
    if answers.votes.max() > MOST_VOTES:
        return None
    engine, corpus = engine_for(answers, corpus)
    engine.run(begin_votes)
    known = survey(engine, corpus, answers.topic.max() + 1)
    chosen, _, standing = fit_headline(engine, known)
    size = size_of(standing, known)
    truth = scenario.log_points * np.log(101 / 11) + scenario.points_a_day * 90 / known.typical_days
    return {
        **dict(zip(("size", "low", "high"), size, strict=True)),
        "sign": size.sign,
        "truth": 100 * np.expm1(truth),
        "form": chosen.design.form,
        "converged": chosen.change < MAX_CHANGE,
        "is_topical": chosen.term("expertise").low > 0,
        "is_warned": size.sign > 0 and disagrees(placebo(engine, standing[-1], known), size),
    }
