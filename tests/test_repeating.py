"""A fit's preparation is repeated on new ratings."""

import json

import numpy as np
import pytest

import bayesord as bo
from bayesord.preparing import repeated
from bayesord.ratings.steps import Step, from_history


@pytest.fixture(scope="module")
def ratings():
    return bo.simulate(recordings=3, raters=4, seconds=60, lag=(0, 3), seed=2).ratings


def test_missing_steps_are_taken_once(ratings):
    prepared = ratings.resample(2).smooth(2).shift(3).cut(20)
    steps = [Step(*row) for row in json.loads(json.dumps(prepared.preparation))]
    for given in ratings, ratings.resample(2), prepared:
        assert repeated(given, steps).to_frame().equals(prepared.to_frame())
    assert from_history(prepared.history) == prepared.preparation[:3]


def test_a_step_done_otherwise_is_refused(ratings):
    with pytest.raises(bo.InputError, match="shifted by 3 s, and these were shifted by 1 s"):
        repeated(ratings.shift(1), ratings.shift(3).preparation)


def test_a_new_rater_is_timed_against_the_known_ones():
    simulated = bo.simulate(raters=4, lag=(0, 3), seed=2)
    known = simulated.lags.iloc[:3]
    steps = simulated.ratings.select(raters=known.index).shift(known).preparation
    found = repeated(simulated.ratings, steps).preparation[0].setting
    np.testing.assert_allclose(list(found.values()), simulated.lags, atol=0.15)


def test_a_window_past_every_trace_gives_its_mean(ratings):
    np.testing.assert_allclose(ratings.smooth(1e300).values[:600], ratings.values[:600].mean())
