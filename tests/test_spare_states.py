"""With fewer levels than states some stay empty, but continuous ratings are still cut."""

import numpy as np
import pytest
from conftest import long_table

import bayesord as bo


def used(fit):
    return np.unique(fit.labels()["state"]).tolist()


def steps(levels, sd=0.05, **options):
    rng = np.random.default_rng(0)
    path = np.repeat(rng.choice(levels, 40), rng.integers(30, 90, 40))
    traces = {("clip", rater): path + rng.normal(0, sd, len(path)) for rater in "ab"}
    return bo.read_ratings(long_table(traces), **options)


def test_two_levels_get_two_labels(data):
    assert used(bo.fit_em(bo.read_ratings(data.parent / "inputs/two_levels.csv"))) == [0, 2]


@pytest.mark.parametrize(("levels", "states"), [(2, 3), (3, 5), (5, 7)])
def test_no_simulated_level_is_split(levels, states):
    simulated = bo.simulate(states=levels, rate=5)
    fit = bo.fit_em(simulated.ratings, states)
    assert len(used(fit)) == levels
    assert (np.searchsorted(used(fit), fit.state) == simulated.states).mean() > 0.95


def test_levels_take_their_part_of_a_declared_scale_around_a_rest():
    assert used(bo.fit_em(steps([-0.7, 0.0], scale=(-1, 1)))) == [0, 1]
    assert used(bo.fit_em(steps([0.0, 0.75], scale=(-1, 1), neutral=0.0), 5)) == [2, 4]


def test_new_ratings_can_still_enter_a_spare_state():
    fit, new = bo.fit_em(steps([-1, 1])), steps([-1, 0, 1])
    assert (fit.predict(new).state == np.rint(new.values) + 1).mean() > 0.99


@pytest.mark.parametrize("states", [3, 4, 7])
def test_real_ratings_fill_every_state(case, states):
    valence = case.select(dimensions=["valence"]).resample(1)
    assert len(used(bo.fit_em(valence, states))) == states


def test_resting_frames_are_medium(case):
    assert (bo.fit_em(case).state[case.values == 5] == 1).mean() > 0.97
