"""Real dumps against values from R's glmmTMB 1.1.5."""

import numpy as np
import pytest

from ptem_spark.models.base import Problem
from ptem_spark.models.ptem.chain import Chain
from ptem_spark.settings import Settings
from tests.preparing import documents_of, prepared
from tests.support import fitter_for, manifest_of, saved_state, stage_for, table_of

# answers, users, votes, popularity, β0, its error, β1, β2, its error, ξ
ONE_TOPIC = {
    "onstartups-2013.7z": (
        23289,
        875,
        45247,
        6018.6121,
        0.4015,
        0.0209,
        0.4868,
        -0.0715,
        0.0312,
        1.4464,
    ),
    "atheism-2011": (2133, 119, 5157, 1774.2664, 0.8292, 0.0719, 0.6330, -0.1617, 0.0507, 1.0216),
    "beer-2020.7z": (1377, 85, 5783, 630.1969, 1.2952, 0.0617, 0.4834, 0.0182, 0.0369, 2.3847),
    "beer-2016": (770, 59, 3371, 501.1555, 1.2926, 0.0717, 0.4465, 0.0334, 0.0456, 2.0379),
    "dba.meta-2024": (1191, 51, 7354, 355.9036, 1.7184, 0.0670, 0.4110, -0.1893, 0.0709, 2.8137),
}
ONSTARTUPS = "onstartups-2013.7z"


def coefficients_of(store, model):
    return {
        row["term"]: row
        for row in table_of(store, "coefficients").to_pylist()
        if row["model"] == model
    }


@pytest.mark.parametrize(
    "site",
    [pytest.param(site, marks=[pytest.mark.slow] * (site != "beer-2020.7z")) for site in ONE_TOPIC],
)
def test_one_topic_is_the_mixed_model_that_glmmtmb_fits(ptem, data, tmp_path, site):
    answers, users, votes, popularity, b0, b0_error, b1, b2, b2_error, dispersion = ONE_TOPIC[site]
    assert ptem("fit", data / site, "--topics", 1, "--min-answers", 5, "--output", tmp_path)[0] == 0
    manifest, table = manifest_of(tmp_path), table_of(tmp_path, "answers")
    assert (manifest["corpus"]["answers"], manifest["corpus"]["users"]) == (answers, users)
    assert sum(manifest["dropped"].values()) + len(table) == manifest["input"]["rows"]
    assert table["votes"].to_numpy().sum() == votes
    assert table["popularity"].to_numpy().sum() == pytest.approx(popularity, abs=5e-5)
    found = coefficients_of(tmp_path, "paper")
    expected = {"intercept": b0, "expertise": b1, "popularity": b2, "dispersion": dispersion}
    for term, value in expected.items():
        assert abs(found[term]["estimate"] - value) < 0.25 * found[term]["std_error"], term
    assert found["intercept"]["std_error"] == pytest.approx(b0_error, rel=0.1)
    assert found["popularity"]["std_error"] == pytest.approx(b2_error, rel=0.1)


@pytest.mark.slow
def test_default_shards_lose_little_of_one_shards_log_joint(spark, data, tmp_path):
    whole = prepared(spark, data / ONSTARTUPS, tmp_path / "one", Settings(shards=1))
    split = prepared(spark, data / ONSTARTUPS, tmp_path / "default", Settings())
    assert split.shards > 1
    with fitter_for(whole, Settings()) as fitter:
        fitted = fitter.run_chain("serial", Problem(whole, Settings(), 30))
        final = saved_state(fitter, fitted.stage, "topics", 1)
    topic_of = dict(zip(documents_of(whole)["answer_id"].to_pylist(), final, strict=True))

    def adopt(shard, state):
        state.topics = np.array([topic_of[id] for id in shard.table["answer_id"].to_pylist()])
        return {}

    chain, theta = Chain(stage_for(Problem(split, Settings(), 30), "split")), fitted.last.theta
    # Log joints compare only under the same priors, and the fit has learned its own.
    chain.alpha, chain.gamma = fitted.last.alpha, fitted.last.gamma
    chain.engine.run(adopt)
    chain.recount()
    log_joints = []
    for _ in range(200):
        chain.sweep(theta)
        log_joints.append(chain.log_joint(chain.vote_terms(theta)))
    serial = fitted.last.log_joints.mean()
    loss = (serial - np.mean(log_joints[100:])) / abs(serial)
    print(f"{split.shards} shards lose {loss:.4%} of the log joint, {serial:.0f}")
    assert loss < 0.0005
