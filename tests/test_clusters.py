import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.mixture import GaussianMixture

from bayesord import hmm
from bayesord.em import mixture
from bayesord.em.clusters import binned, k_means


def awkward_values(seed):
    """Plateaus, ramps and outliers in any mix, sorted."""
    rng = np.random.default_rng(seed)
    levels = rng.standard_cauchy(rng.integers(1, 400))
    repeats = np.minimum(rng.zipf(rng.uniform(1.2, 4), len(levels)), rng.integers(1, 500))
    return np.sort(levels.round(rng.integers(0, 5)).repeat(repeats))


@given(st.integers(0, 10**6), st.integers(2, 16))
def test_bins_keep_the_moments_and_enough_distinct_values(seed, states):
    values = awkward_values(seed)
    count, mean, variance = binned(values, states)
    assert count.sum() == len(values)
    assert count @ mean == pytest.approx(values.sum(), abs=1e-8)
    assert count @ (variance + mean**2) == pytest.approx(values @ values)
    assert (np.diff(mean) > 0).all()
    assert len(mean) >= min(states, len(np.unique(values)))


@given(st.integers(0, 10**6), st.integers(2, 4))
def test_k_means_is_the_best_of_all_splits(seed, states):
    rng = np.random.default_rng(seed)
    values = np.sort(rng.normal(size=12).repeat(rng.integers(1, 9, 12)))
    cuts = np.flatnonzero(np.diff(values)) + 1
    least = min(
        sum(len(run) * run.var() for run in np.split(values, chosen))
        for chosen in itertools.combinations(cuts, states - 1)
    )
    count, _, variance = k_means(binned(values, states), states)
    assert count @ variance == pytest.approx(least)


@pytest.mark.parametrize(("decimals", "tolerance"), [(0, 1e-5), (9, 0.02)])
def test_em_on_bins_ends_where_scikit_learn_does(decimals, tolerance):
    """Exactly so when each distinct value has a bin of its own."""
    rng = np.random.default_rng(0)
    values = np.sort(rng.normal(rng.choice([-8, 0, 9], 3000), 2).round(decimals))
    found = np.array([[1000.0] * 3, [-5, 1, 5], [9.0] * 3])
    peer = GaussianMixture(3, tol=1e-13, max_iter=500, means_init=found[1, :, None], random_state=0)
    peer.fit(values[:, None])
    bound = mixture.improve(found, binned(values, 3), 1e-13)
    np.testing.assert_allclose(found[0] / len(values), peer.weights_, atol=tolerance)
    np.testing.assert_allclose(found[1], peer.means_[:, 0], atol=tolerance)
    np.testing.assert_allclose(found[2], peer.covariances_.ravel(), rtol=tolerance)
    assert -1e-9 < peer.lower_bound_ - bound < tolerance


def test_a_mixture_ignores_gaps_order_and_other_traces():
    rng = np.random.default_rng(1)
    values = rng.normal(rng.choice([-30, 0, 40], 500), 5)
    gapped = rng.permutation(np.append(values, [np.nan] * 99))
    together = hmm.Traces.packed(np.r_[gapped, 7.0, 7.0, 8.0], np.array([599, 3]))
    alone = mixture.mixtures(hmm.Traces.packed(values, np.array([500])), 3)
    found = mixture.mixtures(together, 3)
    np.testing.assert_array_equal(np.array(found)[:, :1], alone)
    np.testing.assert_array_equal(found.mean[1], [7, 8, np.nan])
