import numpy as np
import pytest
from conftest import long_table
from hmmlearn.hmm import GaussianHMM

import bayesord as bo
from bayesord import hmm
from bayesord.fitted.ordering import at_most_wrong, wrong_way_round


def test_levels_and_states_are_recovered(simulated, fits):
    both = fits["em"].levels().merge(simulated.levels, on=["rater", "dimension", "state"])
    assert len(both) == 18 and abs(both["mean_x"] - both["mean_y"]).max() < 4
    assert (fits["em"].state == simulated.states).mean() > 0.97


def test_em_reaches_hmmlearns_answer():
    rng = np.random.default_rng(0)
    values = np.repeat(rng.integers(0, 3, 200), 25) + rng.normal(0, 0.3, 5000)
    fit = bo.fit_em(bo.read_ratings(long_table({("a", "b"): values})))
    peer = GaussianHMM(3, "tied", n_iter=100, tol=1e-6, random_state=0, init_params="c")
    peer.startprob_, peer.transmat_ = np.ones(3) / 3, 0.85 * np.eye(3) + 0.05
    peer.means_ = np.arange(3.0)[:, None]
    peer.fit(values[:, None])
    np.testing.assert_allclose(fit.levels()["mean"], peer.means_[:, 0], atol=1e-3)
    np.testing.assert_allclose(fit.levels()["sd"], np.sqrt(peer.covars_[:, 0, 0]), atol=1e-3)
    np.testing.assert_allclose(fit.transitions()["probability"], peer.transmat_.ravel(), atol=1e-3)


@pytest.mark.parametrize("states", [2, 3, 5])
def test_labels_follow_the_order_of_real_ratings(case, states):
    fit = bo.fit_em(case, states)
    for row in range(len(case.traces)):
        values, state = case.values[case.frames(row)], fit.state[case.frames(row)]
        counts = np.zeros((len(np.unique(values)), states))
        np.add.at(counts, (np.unique(values, return_inverse=True)[1], state), 1)
        below = (
            np.cumsum(counts, 0) - counts
        ).T @ counts  # [label of the lower value, of the higher]
        pairs = np.tril(np.outer(counts.sum(0), counts.sum(0)), -1).sum()
        assert np.tril(below, -1).sum() <= 0.05 * pairs


def unequal(rng):
    paths = [np.repeat(rng.integers(0, 2, 12), 50) + (clip >= 4) for clip in range(8)]
    heard = {"calm": range(4), "excited": range(4, 8), "both": range(8), "some": range(2, 7)}
    scales = {"calm": (3, 2), "excited": (-1, 0.7), "both": (0, 1), "some": (1, 1.5)}
    traces = {
        (c, r): scales[r][0] + scales[r][1] * (paths[c] + rng.normal(0, 0.15, 600))
        for r in heard
        for c in heard[r]
    }
    return bo.read_ratings(long_table(traces)), paths


def truth(ratings, paths):
    return np.concatenate([paths[int(name)] for name in ratings.traces["recording"]])


def test_a_rater_of_calm_recordings_gets_no_high():
    ratings, paths = unequal(np.random.default_rng(1))
    fit = bo.fit_em(ratings)
    assert (fit.state == truth(ratings, paths)).mean() > 0.99
    assert fit.labels().query("rater == 'calm'")["state"].max() == 1


def test_a_new_rater_is_placed_through_shared_recordings():
    ratings, paths = unequal(np.random.default_rng(2))
    calm = ratings.select(raters=["calm"])
    predicted = bo.fit_em(ratings.select(raters=["excited", "both", "some"])).predict(calm)
    assert (predicted.state == truth(calm, paths)).mean() > 0.99
    assert predicted.status()["status"].str.startswith("new rater").all()


@pytest.mark.parametrize("method", ["em", "posterior"])
def test_predict(method, simulated, fits):
    fit = fits[method]
    np.testing.assert_array_equal(fit.predict(simulated.ratings).probabilities, fit.probabilities)
    faster = (
        fit.predict(simulated.ratings.resample(20))
        .labels()
        .merge(fit.labels(), on=["recording", "rater", "dimension", "time"])
    )
    assert (faster["state_x"] == faster["state_y"]).mean() > 0.98
    strangers = bo.simulate(recordings=5, raters=2, rate=5, seed=9)
    table = strangers.ratings.to_frame().astype({"rater": str, "recording": str})
    predicted = fit.predict(
        bo.read_ratings(
            table.assign(rater="new " + table["rater"], recording="new " + table["recording"])
        )
    )
    assert (predicted.state == strangers.states).mean() > 0.95
    np.testing.assert_allclose(predicted.levels()["mean"], strangers.levels["mean"], atol=6)
    assert predicted.checks()["value"].notna().all()


def test_neutral_pins_the_middle_state(simulated):
    levels = bo.fit_em(bo.read_ratings(simulated.ratings.to_frame(), neutral=2.0)).levels()
    np.testing.assert_allclose(levels.query("state == 1")["mean"], 2.0)


def test_one_wild_value_claims_no_level():
    values = np.repeat([0.0, 1, 2, 1, 0, 2], 100) + np.random.default_rng(3).normal(0, 0.1, 600)
    values[250] = 998.5
    np.testing.assert_allclose(
        bo.fit_em(bo.read_ratings(long_table({("a", "b"): values}))).levels()["mean"],
        [0, 1, 2],
        atol=0.05,
    )


def test_a_very_long_trace():
    long = bo.simulate(recordings=1, raters=1, seconds=100_000)
    assert (bo.fit_em(long.ratings).state == long.states).mean() > 0.98


@pytest.mark.parametrize("states", [2, 3, 4])
def test_the_true_number_of_states_is_suggested(states):
    table = bo.compare_states(bo.simulate(states=states, noise=0.1, seed=states).ratings).table
    assert table.query("suggested")["states"].item() == states


def test_names_of_states(simulated):
    assert list(bo.fit_em(simulated.ratings, 5).labels())[-5:] == [
        "p_very_low",
        "p_low",
        "p_medium",
        "p_high",
        "p_very_high",
    ]
    assert list(bo.fit_em(simulated.ratings, 2, names=["calm", "tense"]).labels())[-2:] == [
        "p_calm",
        "p_tense",
    ]
    with pytest.raises(bo.InputError, match="from 2 to 16"):
        bo.fit_em(simulated.ratings, 1)


@pytest.mark.parametrize("noise", [0.1, 1, 10])
def test_the_quick_bound_on_wrong_pairs_is_a_close_one(noise):
    rng = np.random.default_rng(0)
    values = rng.normal(size=400)
    state = np.digitize(values + noise * rng.normal(size=400), [-1, 0, 1]).astype(np.int8)
    lower = state[:, None] < state
    exact = (lower & (values[:, None] > values)).sum() / lower.sum()
    traces = hmm.Traces.packed(values, np.array([400]))
    bound = at_most_wrong(traces, values.min(keepdims=True), values.max(keepdims=True), state, 4)
    assert wrong_way_round(values, state) == pytest.approx(exact)
    assert exact <= bound.item() < exact + 0.03
