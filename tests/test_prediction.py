"""Labels for ratings that a model was not fitted to."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

import bayesord as bo


@pytest.fixture(scope="module")
def ratings():
    return bo.simulate(recordings=4, raters=3, seconds=60, seed=2).ratings


@pytest.fixture(scope="module")
def fit(ratings):
    return bo.fit_em(ratings)


def changed(ratings, reading=None, **columns):
    table = ratings.to_frame().astype({"rater": str, "recording": str})
    return bo.read_ratings(table.assign(**columns), **reading or {})


def test_the_preparation_is_repeated_and_never_contradicted(ratings, tmp_path):
    prepared = ratings.resample(2).smooth(2).shift(3)
    fit = bo.fit_em(prepared)
    fit.save(tmp_path / "fit.nc", ratings=False)
    for saved in fit, bo.load(tmp_path / "fit.nc"):
        for given in ratings, prepared:
            assert saved.predict(given).labels().equals(fit.labels())
        with pytest.raises(bo.InputError, match="shifted by 3 s"):
            saved.predict(ratings.shift(1))


@pytest.mark.parametrize(("centre", "half"), [(5, 4), (0.5, 0.5), (0, 1), (33, 3), (0, 1000)])
def test_another_scale_is_refused(fit, ratings, centre, half):
    other = changed(ratings, value=lambda table: centre + half * table["value"] / 100)
    with pytest.raises(bo.InputError, match="another scale"):
        fit.predict(other)
    with pytest.raises(bo.InputError, match="another scale"):
        bo.fit_em(other).predict(ratings)


def test_a_calm_recording_is_not_another_scale(fit, ratings):
    one = ratings.select(recordings=ratings.recordings[:1])
    calm = changed(one, value=lambda table: -55 + table["value"] / 20)
    assert (fit.predict(calm).state == 0).all()
    declared = changed(ratings, {"scale": (-100, 100)}, value=lambda table: table["value"] / 100)
    assert (fit.predict(declared).state == 1).all()


def test_a_prediction_remembers_absent_raters_and_dimensions(tmp_path):
    ratings = bo.simulate(recordings=3, seconds=60, rate=2, dimensions=("a", "b")).ratings
    fit = bo.fit_em(ratings)
    first = fit.predict(ratings.select(raters=["rater1"], dimensions=["a"]))
    assert len(first.levels()) == 3 and list(first.names) == ["a"]
    first.save(tmp_path / "first.nc")
    again = bo.load(tmp_path / "first.nc").predict(ratings)
    np.testing.assert_array_equal(again.probabilities, fit.probabilities)
    assert not again.status()["status"].str.contains("new rater").any()


def test_new_raters_have_the_populations_transitions_when_raters_do_not_vary():
    fit = bo.load(Path(__file__).parent / "saved" / "format1_posterior.nc")
    posterior = fit.fitted.posterior.assign(rater_scale=lambda draws: 0 * draws["rater_scale"])
    fit = replace(fit, fitted=replace(fit.fitted, posterior=posterior))
    predicted = fit.predict(changed(fit.ratings, rater=lambda table: "new " + table["rater"]))
    typical = posterior["population_transition"].mean(("chain", "draw")).to_numpy().ravel()
    np.testing.assert_allclose(predicted.transitions()["probability"], np.tile(typical, 2), 1e-4)
    assert (predicted.predict(fit.ratings).state == fit.state).all()


def test_states_are_compared_around_a_neutral_value(ratings):
    table = bo.compare_states(changed(ratings, {"neutral": 0}), folds=2).table
    assert table["states"].tolist() == [3, 5, 7]


def test_a_held_out_rater_is_not_scored_on_their_own_data(ratings):
    """Each recording has its own raters, and the last one's use a far-off part of the scale."""
    last = ratings.recordings[-1]
    crowd = changed(
        ratings,
        rater=lambda table: table["rater"] + table["recording"],
        value=lambda table: table["value"] + 2000 * (table["recording"] == last),
    )
    held_out = bo.compare_states(crowd, states=(2, 3)).table["held_out"]
    # Levels fitted to those raters would beat even one Gaussian over everything.
    assert (
        held_out < norm.logpdf(crowd.values, crowd.values.mean(), crowd.values.std()).mean()
    ).all()
