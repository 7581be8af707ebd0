"""Draws from elsewhere as a Fit. They are written down here, so that nothing is compiled."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from conftest import long_table
from scipy.stats import t as student

import bayesord as bo
from bayesord.hmm.chains import sticky

MOVES = 1 - np.eye(3)
LEVELS = np.array([[-1.0, 0.0, 1.0], [-0.9, 0.1, 1.2]])
SLOPES = np.array([0.5, 1.5])


def own_model(arrays):
    """Student-t emissions, and moves that grow likelier with time."""
    with arrays.model() as model:
        level, slope = pm.Normal("level", dims="state"), pm.Normal("slope")
        logits = MOVES * (slope * arrays.time[..., None, None] / 20 - 3)
        bo.HiddenMarkov(
            "rating",
            emission=pm.StudentT.dist(nu=3, mu=level, sigma=0.4),
            transition=pt.special.softmax(logits, axis=-1),
            rated=arrays.rated,
            observed=arrays.values,
        )
    return model


def plainly_smoothed(values, level, slope):
    density = np.nan_to_num(student.pdf(values[:, None], 3, level, 0.4), nan=1)
    odds = np.exp(MOVES * (slope * np.arange(len(values))[:, None, None] / 20 - 3))
    matrices = odds / odds.sum(-1, keepdims=True)
    forward, backward = [density[0]], [np.ones(3)]
    for t in range(1, len(values)):
        forward.append(forward[-1] @ matrices[t - 1] * density[t])
        backward.insert(0, matrices[-t - 1] @ (density[-t] * backward[0]))
    joint = np.multiply(forward, backward)
    return joint / joint.sum(1, keepdims=True)


@pytest.fixture(scope="module")
def traces():
    rng = np.random.default_rng(0)
    made = {
        (clip, rater): np.repeat([-1, 0, 1, 0], size) + 0.4 * rng.standard_t(3, 4 * size)
        for clip, size in [("a", 5), ("b", 9)]
        for rater in "xy"
    }
    made["b", "x"][7:10] = np.nan
    return made


@pytest.fixture(scope="module")
def arrays(traces):
    ratings = bo.read_ratings(long_table(traces, 1))
    return bo.model_arrays(ratings, scaling=(0, 1), groups={"a": "short", "b": "long"})


@pytest.fixture(scope="module")
def own(arrays):
    return bo.from_draws(own_model(arrays), {"level": LEVELS[None], "slope": SLOPES[None]})


def test_the_arrays_are_the_ratings(traces, arrays):
    for row, (clip, rater) in enumerate(arrays.traces[["recording", "rater"]].to_numpy()):
        values = traces[clip, rater]
        np.testing.assert_allclose(arrays.values[row, arrays.rated[row]], values[~np.isnan(values)])
        assert arrays.coords["rater"][arrays.rater[row]] == rater
        assert arrays.coords["recording"][arrays.recording[row]] == clip
    assert arrays.start.mean.shape == (4, 3) and arrays.typical.transition.shape == (1, 3, 3)


def test_labels_come_from_the_models_own_emission_and_transitions(traces, own):
    expected = [
        np.mean([plainly_smoothed(values, *draw) for draw in zip(LEVELS, SLOPES, strict=True)], 0)[
            ~np.isnan(values)
        ]
        for values in traces.values()
    ]
    np.testing.assert_allclose(own.labels().filter(like="p_"), np.concatenate(expected), atol=1e-6)
    np.testing.assert_allclose(own.levels()["mean"], np.tile(LEVELS.mean(0), 2))
    stays = own.compare_transitions("long", "short").query("from_state == to_state")
    assert (stays["upper"] < 0).all()


def test_states_are_numbered_by_their_levels_in_each_draw(arrays, own):
    switched = np.array([LEVELS[0], LEVELS[1, [2, 0, 1]]])
    fit = bo.from_draws(own_model(arrays), {"level": switched[None], "slope": SLOPES[None]})
    np.testing.assert_allclose(fit.probabilities, own.probabilities, atol=1e-6)


def test_a_fit_of_ones_own_model_is_whole_once_saved(own, tmp_path):
    own.save(tmp_path / "fit.nc")
    loaded = bo.load(tmp_path / "fit.nc")
    assert loaded.tree.identical(own.tree) and "StudentT" in repr(loaded)
    pd.testing.assert_frame_equal(loaded.consensus(), own.consensus())
    share = np.mean([path == 2 for path in loaded.paths(200)], axis=0)
    assert abs(share - own.labels()["p_high"]).mean() < 0.02
    values = own.labels()["value"]
    assert (loaded.baseline().labels()["state"] == np.digitize(values, [-0.45, 0.57])).mean() > 0.97
    assert len(next(loaded.posterior_predictive()).values) == len(own.ratings.values)
    with pytest.raises(bo.InputError, match="same draws to from_draws"):
        loaded.predict(own.ratings)


def test_frames_between_the_models_steps_get_their_own_labels():
    truth = bo.simulate(recordings=2, raters=2, seconds=60, rate=7.5, seed=3)
    arrays = bo.model_arrays(truth.ratings)
    with pm.Model() as model:
        mean = arrays.start.mean + pm.Normal("shift")
        transition, seen = sticky(3, 0.1), arrays.values
        bo.HiddenMarkov("rating", mean, arrays.start.sd, transition, observed=seen)
    draws = {"shift": np.array([[-0.01, 0.01]])}
    fit = bo.from_draws(model, draws, arrays=arrays)
    assert (fit.state == truth.states).mean() > 0.98
    assert (fit.runs()["start"] % 1 > 0.1).mean() > 0.5
    assert (fit.compare_transitions("rater1", "rater2", by="rater")["difference"] == 0).all()
    with pytest.raises(bo.InputError, match="arrays="):
        bo.from_draws(model, draws)


def test_build_model_with_additions_needs_only_its_free_variables(tmp_path):
    truth = bo.simulate(recordings=3, raters=2, seconds=60, rate=2)
    with bo.build_model(truth.ratings) as model:
        pm.Normal("secret", truth.ratings.values[0])
    start, rng = model.initial_point(), np.random.default_rng(0)
    draws = {}
    for rv in model.free_RVs:
        value = model.start.get(rv.name, start.get(rv.name))
        draws[rv.name] = value + rng.normal(0, 1e-3, (2, 5, *value.shape))
    fit = bo.from_draws(model, draws)
    assert (fit.state == truth.states).mean() > 0.97
    assert {"secret", "population_log_gap", "level_mean"} <= set(fit.tree["posterior"])
    assert "predictive_occupancy" in set(fit.checks()["check"]) and "secret" in repr(fit)
    fit.save(tmp_path / "fit.nc", ratings=False)
    bare = bo.load(tmp_path / "fit.nc")
    assert "secret" not in bare.tree["posterior"] and "recording" not in bare.tree["posterior"].dims
    assert (bare.predict(truth.ratings).state == fit.state).all()


def test_mistaken_draws_and_models_are_named(arrays):
    model, good = own_model(arrays), {"level": LEVELS[None], "slope": SLOPES[None]}
    mistakes = {
        "lack these variables of the model: slope": {"level": LEVELS[None]},
        r"need the axes \(chain, draw, state\)": good | {"level": LEVELS},
        "not from this model": good | {"level": LEVELS[None, :, :2]},
        "not finite": good | {"slope": np.nan * SLOPES[None]},
        "what pm.sample returns": [LEVELS],
    }
    for message, draws in mistakes.items():
        with pytest.raises(bo.InputError, match=message):
            bo.from_draws(model, draws)
    for message, seen in {"has 0": 2 * arrays.values, "rated=arrays": arrays.values}.items():
        with arrays.model() as model:
            level = pm.Normal("level", shape=3)
            bo.HiddenMarkov("rating", level, 1, sticky(3, 0.1), observed=seen)
        with pytest.raises(bo.InputError, match=message):
            bo.from_draws(model, good)
