import numpy as np
import plain_pymc
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from test_kernels import enumerate_paths, random_batch

import bayesord as bo
from bayesord import hmm
from bayesord.posterior.op import log_likelihood


def padded(rng):
    traces, parameters = random_batch(rng, [6, 6, 6, 6], 3)
    values = traces.values.reshape(4, 6)
    values[1, 3:] = values[2] = np.nan
    return np.nan_to_num(values), ~np.isnan(values), parameters


def test_the_gradient_agrees_with_finite_differences():
    rng = np.random.default_rng(0)
    values, rated, parameters = padded(rng)
    inputs = [pt.tensor(shape=field.shape) for field in parameters]
    weights = rng.normal(size=4)
    cost = log_likelihood(3, values, rated, *inputs) @ weights
    function = pytensor.function(inputs, [cost, *pytensor.grad(cost, inputs)], mode="FAST_COMPILE")
    _, *slopes = function(*parameters)
    # Moving along the simplex, since rows that do not sum to 1 are no HMM.
    for at, slope in enumerate(slopes):
        direction = rng.normal(size=slope.shape)
        direction -= direction.mean(-1, keepdims=True) * (at >= 2)
        up, down = (
            function(*parameters[:at], parameters[at] + step * direction, *parameters[at + 1 :])[0]
            for step in (1e-6, -1e-6)
        )
        assert (slope * direction).sum() == pytest.approx((up - down) / 2e-6, rel=1e-5)


@pytest.mark.parametrize("mode", ["FAST_COMPILE", "NUMBA"])
def test_value_and_gradient_agree_with_plain_pymc(mode):
    rng = np.random.default_rng(1)
    values, rated, _ = padded(rng)
    plain = plain_pymc.build(values, rated)
    with pm.Model() as ours:
        bo.HiddenMarkov("rating", *plain_pymc.parameters(3), rated=rated, observed=values)
    point = {
        name: start + rng.normal(0, 0.3, start.shape)
        for name, start in plain.initial_point().items()
    }
    assert ours.compile_logp(mode=mode)(point) == pytest.approx(
        plain.compile_logp()(point), rel=1e-11
    )
    np.testing.assert_allclose(
        ours.compile_dlogp(mode=mode)(point),
        plain.compile_dlogp()(point),
        rtol=1e-8,
    )


def test_a_single_trace_and_invalid_parameters():
    traces, parameters = random_batch(np.random.default_rng(2), [5], 3, 0)
    mean, sd, transition, initial = parameters.take(0)

    def logp(transition):
        return pm.logp(
            bo.HiddenMarkov.dist(mean, sd, transition, initial, np.ones(5)), traces.values
        ).eval(mode="FAST_COMPILE")

    assert logp(transition) == pytest.approx(
        np.log(enumerate_paths(traces.values, mean, sd, transition, initial)[1].sum())
    )
    with pytest.raises(ValueError, match="probabilities"):
        logp(2 * transition)


def chains(rng, leave):
    transition = np.array([hmm.chains.sticky(3, chance) for chance in leave])
    flat = np.full((len(leave), 3), 1 / 3)
    model = hmm.Parameters(flat * 0 + [-1, 0, 1], flat * 0.6, transition, flat)
    return hmm.draw_traces(np.full(len(leave), 100), model, rng)[1].reshape(len(leave), -1)


def ordered_levels():
    gaps = pm.LogNormal("gaps", 0, 0.3, shape=2)
    return pm.Normal("lowest", -1, 0.5) + pt.concatenate([[0], gaps.cumsum()])


SAMPLING = {
    "draws": 150,
    "tune": 200,
    "chains": 1,
    "random_seed": 0,
    "progressbar": False,
    "compute_convergence_checks": False,
}


def test_a_gaussian_with_a_matrix_for_each_trace_under_nutpie():
    loudness = np.linspace(-1, 1, 24)
    odds = 0.1 * np.exp(0.8 * loudness)
    values = chains(np.random.default_rng(3), odds / (1 + odds))
    with pm.Model():
        usual, slope = pm.Normal("usual", -3, 1, shape=(3, 3)), pm.Normal("slope", 0, 1)
        logits = (1 - np.eye(3)) * (usual + slope * loudness[:, None, None])
        transition = pt.special.softmax(logits, axis=-1)
        sd = pm.LogNormal("sd", -1, 0.5)
        bo.HiddenMarkov("rating", ordered_levels(), sd, transition, observed=values)
        trace = pm.sample(nuts_sampler="nutpie", initvals={"sd": 0.2}, **SAMPLING)
    assert trace["posterior"]["slope"].mean().item() == pytest.approx(0.8, abs=0.3)


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
def test_another_emission_under_pymcs_sampler():
    rater = np.arange(12) % 2
    values = chains(np.random.default_rng(4), np.full(12, 0.1)) + 0.2 * (2 * rater[:, None] - 1)
    values[0, 60:] = np.nan
    with pm.Model():
        shift = pm.ZeroSumNormal("shift", 0.3, shape=2)[rater, None]
        bo.HiddenMarkov(
            "rating",
            emission=pm.StudentT.dist(
                30, mu=shift + ordered_levels(), sigma=pm.LogNormal("sd", -1, 0.5)
            ),
            transition=pm.Dirichlet("transition", 1 + 10 * np.eye(3)),
            rated=~np.isnan(values),
            observed=np.nan_to_num(values),
        )
        trace = pm.sample(nuts_sampler="pymc", init="adapt_diag", **SAMPLING)
        pm.compute_log_likelihood(trace, progressbar=False)
        simulated = pm.sample_posterior_predictive(trace, progressbar=False, random_seed=0)[
            "posterior_predictive"
        ]["rating"]
    np.testing.assert_allclose(
        trace["posterior"]["shift"].mean(["chain", "draw"]), [-0.2, 0.2], atol=0.03
    )
    assert trace["log_likelihood"]["rating"].shape == (1, 150, 12)
    assert simulated.std().item() == pytest.approx(np.nanstd(values), rel=0.1)
