"""Levels' errors, how they reach the transitions, and whether there are levels at all."""

import pickle

import arviz as az
import numpy as np
import pymc as pm
import pytest
from conftest import METHODS, long_table
from scipy.signal import lfilter

import bayesord as bo
from bayesord.em.levels import fit_levels
from bayesord.em.uncertainty import resample
from bayesord.hmm.chains import sticky
from bayesord.posterior.climbing import Climber

quick = METHODS["posterior"]
PATH = np.repeat([0, 1, 2, 1, 0, 2], 15)


def corpus(trace, recordings=6, raters=3, **options):
    traces = {(c, r): trace(c) for c in range(recordings) for r in range(raters)}
    return bo.read_ratings(long_table(traces, 1), **options)


def smooth_noise(rng, size):
    return lfilter([1], [1, -0.9], rng.normal(size=size + 50))[50:]


def test_a_levels_error_is_the_standard_error_of_its_recordings_means():
    rng = np.random.default_rng(0)
    effects = rng.permuted(np.tile(np.linspace(-0.12, 0.12, 12), (3, 1)), axis=1).T
    ratings = corpus(lambda c: PATH + effects[c, PATH] + rng.normal(0, 0.02, 90), 12, 4)
    levels = fit_levels(ratings, ratings.dimensions[0], 3, 4, 0)
    found, gain = resample(levels, 0), levels.gain.mean()
    textbook = effects.std(0, ddof=1) / np.sqrt(12)
    np.testing.assert_allclose(gain * found.shared_error, textbook, rtol=0.35)
    # All raters share these effects, so four of them know the level no better than one.
    assert (found.own_error < 0.6 * found.shared_error).all()


def test_a_climb_finds_the_conjugate_mode_for_each_set_of_data():
    with pm.Model() as model:
        seen = pm.Data("seen", np.array([1.0, -2.0]))
        level = pm.Normal("level", 0, 2, shape=2)
        pm.Potential("fit", -0.5 * ((seen - level) / np.array([0.01, 1])) ** 2)
    value = model.rvs_to_values[level]
    climber = Climber(model.logp(), {value: np.zeros(2)}, [value], [seen], [value])
    weight = 4 / (4 + np.array([0.01, 1]) ** 2)
    np.testing.assert_allclose(climber.results([[3, 5]])[0], weight * [3, 5], atol=0.03)
    np.testing.assert_allclose(climber.shifts([[3, 5]])[0], weight * [2, 7], atol=0.05)


def test_a_strong_prior_on_levels_moves_labels_and_transitions_together():
    rng = np.random.default_rng(1)
    ratings = corpus(lambda _: smooth_noise(rng, 150))
    tight = {"centre_scale": 0.01, "gap_scale": 0.01, "population_centre": 1.0}
    priors = {name: bo.Prior("Fixed", value=value) for name, value in tight.items()}
    fit = quick(ratings, priors=priors | {"population_log_gap": bo.Prior("Fixed", value=0)})
    labelled = np.bincount(fit.state) / len(fit.state)
    assert labelled[0] > 0.55  # A third, under the default priors.
    np.testing.assert_allclose(
        fit.dwell_times().groupby("state")["share"].mean(), labelled, atol=0.1
    )


def test_levels_stay_on_the_scale():
    rng = np.random.default_rng(2)
    ratings = corpus(lambda _: (smooth_noise(rng, 60) / 1.5).clip(-1, 1), 3, scale=(-1, 1))
    levels = quick(ratings).levels(0.999)
    assert levels["lower"].min() == -1 and levels["upper"].max() == 1


@pytest.mark.parametrize(
    ("trace", "distinct"),
    [
        (lambda rng: PATH + rng.normal(0, 0.2, 90), True),
        (lambda rng: 2.0 * (PATH > 0) + rng.normal(0, 0.1, 90), True),
        (lambda rng: np.rint(3 * PATH + rng.normal(0, 0.5, 90)), True),
        (lambda rng: PATH + smooth_noise(rng, 90) / 5, False),
        (lambda rng: smooth_noise(rng, 200), False),
        (lambda rng: np.rint(smooth_noise(rng, 200) / 1.5), False),
    ],
)
def test_levels_are_told_from_bands_of_a_continuum(trace, distinct):
    rng = np.random.default_rng(3)
    check = (
        bo.fit_em(corpus(lambda _: trace(rng))).checks().set_index("check").loc["distinct_levels"]
    )
    assert check["passed"] == distinct and ("continuum" in check["message"]) != distinct


def test_no_number_of_states_stands_out_in_smooth_noise():
    rng = np.random.default_rng(4)
    found = bo.compare_states(corpus(lambda _: smooth_noise(rng, 200)), (2, 3), folds=2)
    assert "continuum" in found.advice and "stand out" not in found.advice
    assert not found.table["distinct"].any()


def test_the_tree_has_what_arviz_looks_for(simulated, fits):
    fit = fits["posterior"]
    tree = fit.tree
    assert set(tree["prior"]) == set(tree["posterior"]) and "log_likelihood" not in tree
    assert {"tree_depth", "reached_max_treedepth", "lp", "energy"} <= set(tree["sample_stats"])
    assert len(az.summary(tree, var_names=["level_mean"])) == 18
    az.plot_prior_posterior(tree, var_names=["rater_scale"], backend="none")
    real, made = (tree[group]["arousal"] for group in ("observed_data", "posterior_predictive"))
    assert float(made.std()) == pytest.approx(float(real.std()), rel=0.1)
    assert tree["prior_predictive"]["arousal"].shape == made.shape
    typical = tree["posterior"]["population_level"].mean(["chain", "draw"])
    truth = simulated.levels.groupby(["dimension", "state"])["mean"].mean()
    np.testing.assert_allclose(typical.to_numpy().ravel(), truth, atol=12)
    assert pickle.loads(pickle.dumps(fit.fitted)).prior.value.identical(fit.fitted.prior.value)


def test_models_are_compared_on_held_out_recordings():
    rng = np.random.default_rng(5)
    ratings = corpus(lambda _: 10 * PATH + rng.normal(0, 1, 90), 4, 2)
    arrays, models = bo.model_arrays(ratings, scaling=(0, 10)), {}
    for name, sd in ("right", 0.1), ("wide", 0.2):
        with arrays.model() as models[name]:
            level = np.arange(3) + pm.Normal("shift", 0, 0.01)
            bo.HiddenMarkov("rating", level, sd, sticky(3, 0.06), observed=arrays.values)
    found = bo.compare_models(models, 2, draws=30, tune=30, chains=1)
    path = np.log(1 / 3) + 5 * np.log(0.03) + 84 * np.log(0.94)
    expected = [path / 90 - np.log(2 * np.pi * sd**2) / 2 - 0.5 / sd**2 for sd in (1, 2)]
    np.testing.assert_allclose(found.table["held_out"], expected, atol=0.06)
    assert "right predicts best" in found.advice
    with pytest.raises(bo.InputError, match="same ratings"):
        bo.compare_models(models | {"other": bo.model_arrays(ratings, step=2).model()})
