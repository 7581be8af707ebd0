"""What happens between a model and its first draw."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numba.core.event import install_recorder
from scipy.special import softmax
from scipy.stats import norm

import bayesord as bo
from bayesord.posterior.graphs import initial_point, walk
from bayesord.posterior.model import _initial_logit
from bayesord.posterior.transition_model import matrices


@pytest.mark.filterwarnings("ignore::bayesord.CheckWarning")
def test_another_prior_and_formula_need_no_compiling():
    ratings, briefly = bo.simulate(4, 3, 30, 2).ratings, {"draws": 4, "tune": 4, "chains": 1}
    table = pd.DataFrame({"recording": ratings.recordings, "dose": range(4), "arm": [*"abba"]})
    bo.fit_posterior(ratings, transitions="~ dose", covariates=table, **briefly)
    priors = {"rater_scale": bo.Prior("HalfNormal", sigma=0.37)}
    with install_recorder("numba:compile") as compilations:
        bo.fit_posterior(ratings, transitions="~ arm", covariates=table, priors=priors, **briefly)
    assert [event.data["dispatcher"] for _, event in compilations.buffer] == []


def test_the_initial_point_is_pymcs():
    with pm.Model() as model:
        scale = pm.HalfNormal("scale", 2)
        pm.Normal("given", 0, scale, shape=2, initval=[1, 2])
        pm.Uniform("drawn", 0, scale, initval="prior")
    found = {value.name: start for value, start in initial_point(model, seed=3).items()}
    np.testing.assert_equal(found, model.initial_point(3))
    assert initial_point(model, {"scale": np.array(1.0)})[model.value_vars[0]] == 0


def test_turning_the_initial_logits_keeps_their_prior():
    with pm.Model(coords={"dimension": ["arousal"], "state": range(4)}) as model:
        logit = _initial_logit(bo.Prior("Normal", mu=0.5, sigma=2.0), 4)
    raw = {model.value_vars[0]: np.random.default_rng(0).normal(size=(1, 4))}
    logp, logits = walk([model.logp(), *model.replace_rvs_by_values([logit])], raw)
    assert logp == pytest.approx(norm.logpdf(logits, 0.5, 2).sum())


@pytest.mark.parametrize("states", [2, 3, 5])
def test_matrices_are_a_softmax_against_staying(states):
    logits = np.random.default_rng(0).normal(size=(4, states * (states - 1)))
    square = np.zeros((4, states, states))
    square[:, ~np.eye(states, dtype=bool)] = logits
    (found,) = walk([matrices(pt.as_tensor(logits), states)], {})
    np.testing.assert_allclose(found, softmax(square, -1))
