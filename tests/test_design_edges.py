"""Covariates as studies really have them: far from zero, in other units, or uneven."""

import numpy as np
import pandas as pd
import pytest
from test_designs import BY_CLIP, BY_RATER, BY_TIME, TIME, TRACES, matrix

import bayesord as bo
from bayesord.study.covariates import Steps
from bayesord.study.matrix import DesignMatrix, Request

YEARS = BY_CLIP.assign(year=2010 + np.arange(8) ** 1.5)


def test_a_polynomial_does_not_hang_on_where_zero_lies():
    formula = "~ year + I(year**2) + I(year**3)"
    far, near = (matrix(formula, table) for table in (YEARS, YEARS.eval("year = year - 2015")))
    np.testing.assert_allclose(far.static, near.static, atol=1e-9)
    np.testing.assert_allclose(far.coding.row({"year": 2010}), far.static[0])


@pytest.mark.parametrize("formula", ["~ I(year**2)", "~ year + condition * I(year**2)"])
def test_a_power_without_its_lower_powers_is_about_zero(formula):
    square = matrix(formula, YEARS)
    column = square.static[::6, square.coding.columns_of([("year**2",)])[0]]
    assert np.corrcoef(column, YEARS["year"] ** 2)[0, 1] == pytest.approx(1, abs=1e-12)


def design(formula, tables, traces=TRACES, time=TIME):
    steps = Steps(traces, time, np.ones(time.shape, bool), 1.0)
    return DesignMatrix.of(Request.of(formula, tables, None), steps, None)


def test_a_long_segment_takes_the_mean_over_all_of_it():
    starts = np.tile([0.0, 1, 2, 10, 11], (len(TRACES), 1))
    ramp = pd.DataFrame({"time": range(12), "x": range(12)})
    found = design("~ x", ramp, time=starts).covariates["x"].values
    np.testing.assert_allclose(found[0], [0, 1, 5.5, 10, 11])


def test_times_in_milliseconds_are_refused():
    with pytest.raises(bo.InputError, match=r"up to 49000.*in seconds"):
        matrix("~ loudness", BY_TIME.eval("time = 1000 * time"))


def test_time_is_not_taken_for_a_number_when_categories_were_asked_for():
    with pytest.raises(bo.InputError, match="time is a number"):
        matrix("~ C(time)")


def test_each_dimension_needs_raters_who_differ():
    traces = TRACES.assign(dimension=np.where(TRACES["rater"].isin([*"012"]), "valence", "arousal"))
    traces = pd.concat([TRACES.assign(dimension="arousal"), traces.query("dimension == 'valence'")])
    time = TIME[:1].repeat(len(traces), 0)
    raters = BY_RATER.assign(age=[30, 30, 30, 41, 52, 63], site=[*"aaabbb"])
    with pytest.raises(bo.InputError, match=r"diagnosis on valence .* one rater \(1\)"):
        design("~ diagnosis", raters, traces, time)
    with pytest.raises(bo.InputError, match="no effect on valence, where it is always 30"):
        design("~ age", raters, traces, time)
    assert design("~ site", raters, traces, time).coding.factors == ["site"]


def test_a_whole_number_names_its_level_as_a_float_too():
    coding = matrix("~ C(dose)", BY_CLIP.assign(dose=[0.5, 1, 2, 1] * 2)).coding
    np.testing.assert_array_equal(coding.row({"dose": 1.0}), coding.row({"dose": "1"}))
    assert coding.levels_in({"dose": [0.5, 2.0]}) == {"dose": ["0.5", "2"]}
