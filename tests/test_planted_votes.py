"""The verdict on votes that are planted on real sites. Each site's topics are fitted once."""

from dataclasses import replace
from functools import partial
from itertools import count, islice

import numpy as np
import pytest

from tests.planting import SKILL_ALONE, Scenario, verdict_on
from tests.studies import WORTH_PROCESSES, workers

BEER, ONSTARTUPS = "beer-2020.7z", "onstartups-2013.7z"
SINCE, WHERE = "age > 0.6", "thread % 4 == 0"
NO_EFFECT = {
    "the whole site": Scenario(),
    "skill alone": replace(SKILL_ALONE, dispersion=1.5),
    "--since": replace(SKILL_ALONE, reported=SINCE),
    "--where": replace(SKILL_ALONE, reported=WHERE),
    "one user writes half": Scenario(has_giant=True),
    "users improve": Scenario(experience=0.1),
}
SLOW = [pytest.param(site, 100, marks=pytest.mark.slow) for site in (BEER, ONSTARTUPS)]
SIZES = [pytest.param(BEER, 12, marks=pytest.mark.integration), *SLOW]


def verdicts(site, scenario, sets):
    work = partial(verdict_on, *site, scenario)
    found, seeds = [], count(1)
    while wanted := list(islice(seeds, sets - len(found))):
        run = map if len(wanted) < WORTH_PROCESSES else partial(workers().map, chunksize=10)
        found += filter(None, run(work, wanted))
    return {name: np.array([own[name] for own in found]) for name in found[0]}


@pytest.mark.parametrize("name, sets", SIZES)
def test_no_effect_is_seldom_claimed(real_answers, name, sets):
    claims = []
    for title, scenario in NO_EFFECT.items():
        found = verdicts(real_answers(name), scenario, sets)
        claims.append((found["sign"] != 0).sum())
        topical = found["is_topical"].sum()
        print(
            f"{name}, {title}: an effect in {claims[-1]} of {sets}, topical expertise in {topical}"
        )
        assert found["converged"].all()
        assert max(claims[-1], topical) <= max(0.12 * sets, 3), title
    assert np.mean(claims) <= (0.07 if sets == 100 else 0.15) * sets


@pytest.mark.parametrize("name, sets", SIZES)
@pytest.mark.parametrize("effect", [{"log_points": 0.1}, {"points_a_day": 0.3}], ids=str)
def test_an_effect_has_its_true_size(real_answers, name, sets, effect):
    found = verdicts(real_answers(name), Scenario(**effect), sets)
    covered = (found["low"] <= found["truth"]) & (found["truth"] <= found["high"])
    size, truth, claims = found["size"].mean(), found["truth"].mean(), (found["sign"] > 0).sum()
    print(
        f"{name}, {effect}: {size:.1f}% per tenfold against {truth:.1f}%, covered in {covered.sum()}, "
        f"found in {claims}, right form in {np.isin(found['form'], list(effect)).sum()} of {sets}"
    )
    assert covered.mean() >= (0.88 if sets == 100 else 0.75)
    assert sets < 100 or size == pytest.approx(truth, rel=0.25)
    assert name == BEER or claims >= 80


@pytest.mark.parametrize("name, sets", SLOW)
def test_the_placebo_warns_of_drifting_skill(real_answers, name, sets):
    found = verdicts(real_answers(name), Scenario(drift=0.5), sets)
    claims = found["sign"] > 0
    unwarned = (claims & ~found["is_warned"]).sum()
    print(
        f"{name}: an effect is claimed in {claims.sum()} of {sets}, and with no warning in {unwarned}"
    )
    assert unwarned <= 0.07 * sets


@pytest.mark.parametrize("name, sets", SLOW)
def test_topical_expertise_is_found(real_answers, name, sets):
    found = verdicts(real_answers(name), Scenario(expertise=0.3), sets)["is_topical"].sum()
    print(f"{name}: β1 = 0.3 is found in {found} of {sets}")
    assert found >= (80 if name == ONSTARTUPS else 30)
