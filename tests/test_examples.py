"""Each example in models/ goes from ratings to a report, and finds what was simulated."""

from pathlib import Path

import numpy as np
import pytest

import bayesord as bo
from models import shared_levels, stimulus_feature, student_t


@pytest.fixture
def run(tmp_path):
    def briefly(example):
        assert len(Path(example.__file__).read_text().splitlines()) < 60
        fit = example.main(tmp_path / "report.html", draws=100, tune=150, chains=2)
        assert "<img" in (page := (tmp_path / "report.html").read_text()) or "<svg" in page
        return fit

    return briefly


def test_student_t_labels_slips_better_than_a_gaussian(run):
    ratings, truth = student_t.simulate()
    ours, plain = (np.mean(fit.state != truth) for fit in (run(student_t), bo.fit_em(ratings)))
    assert ours < 0.02 and ours < plain / 2


def test_shared_levels_find_each_raters_own(run):
    truth = shared_levels.simulate().levels
    both = run(shared_levels).levels().merge(truth, on=["rater", "state"])
    assert len(both) == 15
    # The simulated levels stray from a shared pattern by 5% of a gap, which is about 2 points.
    np.testing.assert_allclose(both["mean_x"], both["mean_y"], atol=5)


def test_the_slope_of_a_feature_in_time_is_found(run):
    slope = run(stimulus_feature).tree["posterior"]["slope"].to_numpy()
    assert slope.std() < 0.1
    assert abs(slope.mean() - stimulus_feature.TRUE_SLOPE) < 3 * slope.std()
