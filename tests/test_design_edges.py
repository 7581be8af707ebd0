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
