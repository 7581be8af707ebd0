"""Raters are compared on the frames that they share."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import long_table

import bayesord as bo

INPUTS = Path(__file__).parent / "inputs"


def test_raters_of_half_a_session_are_not_marked_down():
    ratings = bo.read_ratings(INPUTS / "half_sessions.csv")
    found = bo.screen_raters(ratings).set_index("rater")["correlation"]
    assert found[["first_half", "second_half", "whole", "noisy"]].tolist() == pytest.approx(
        [0.95, 0.94, 0.95, 0.87], abs=0.005
    )
    assert bo.keep_agreeing(ratings, 3).raters == ["first_half", "second_half", "whole"]


def test_one_shared_frame_shows_no_agreement():
    ratings = bo.read_ratings(INPUTS / "one_shared_frame.csv")
    assert bo.cronbach_alpha(ratings)["reason"].item() == "no two raters share 3 frames"
    found = bo.measures.agreement_statistics(bo.fit_em(ratings))
    assert found["value"].isna().all() and found["reason"].all()
    assert bo.screen_raters(ratings)["correlation"].isna().all()


def panel(values):
    return bo.read_ratings(long_table({("a", at): row for at, row in enumerate(values)}))


def test_alpha_with_gaps_adds_up_each_pairs_shared_frames():
    rng = np.random.default_rng(0)
    values = rng.normal(size=60) + rng.normal(size=(5, 60)) + rng.normal(size=(5, 1))
    values[rng.random(values.shape) < 0.3] = np.nan
    shared = [pd.DataFrame(pair).T.dropna() for pair in combinations(values, 2)]
    sums = sum(pair.cov(ddof=0).to_numpy() * len(pair) for pair in shared)
    expected = 5 * sums[0, 1] / (sums.trace() / 2 + 4 * sums[0, 1])
    assert bo.cronbach_alpha(panel(values))["alpha"].item() == pytest.approx(expected)


def test_a_rater_with_an_offset_who_leaves_costs_the_others_nothing():
    rng = np.random.default_rng(1)
    values = np.linspace(0, 5, 90) + rng.normal(0, 0.1, (3, 90)) + [[0], [0], [4]]
    values[2, 45:] = np.nan
    assert (bo.screen_raters(panel(values))["correlation"] > 0.97).all()
