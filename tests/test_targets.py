import numpy as np
import pandas as pd
import pytest
from conftest import QUICK, each_method, likert_table
from scipy.stats import entropy

import bayesord as bo

P = ["p_low", "p_medium", "p_high"]
SHARES = ["share_low", "share_medium", "share_high"]


@each_method
def test_shares_are_the_mean_over_raters(method, fits):
    labels, found = fits[method].labels(), fits[method].consensus()
    by_time = labels.assign(own=entropy(labels[P], base=2, axis=1)).groupby(
        ["dimension", "recording", "time"]
    )
    soft = by_time[P].mean()
    np.testing.assert_allclose(found[SHARES], soft, atol=1e-6)
    np.testing.assert_allclose(found["uncertainty"], by_time["own"].mean(), atol=1e-4)
    np.testing.assert_allclose(
        found["disagreement"] + found["uncertainty"], entropy(soft, base=2, axis=1), atol=1e-4
    )


def test_the_papers_consensus_is_a_vote(fits):
    found = fits["paper"].consensus()
    np.testing.assert_array_equal(found[P], soft := found[SHARES])
    clear = (abs(soft.cumsum(axis=1) - 0.5) > 0.02).all(axis=1).to_numpy()
    np.testing.assert_array_equal(
        found["state"][clear], (soft.cumsum(axis=1) < 0.5).sum(axis=1)[clear]
    )


@pytest.fixture
def segments():
    rows = [("a", 0, 4, "low"), ("a", 4, 5, "medium"), ("a", 8, 9, "high"), ("b", 2, 5, "high")]
    return bo.fit_em(
        bo.read_ratings(pd.DataFrame(rows, columns=["rater", "start", "end", "value"]))
    )


def test_raters_own_boundaries_and_gaps(segments):
    found = segments.consensus()[["start", "end", "label", "raters"]].to_numpy().tolist()
    assert found == [[0, 2, "low", 1], [2, 4, "medium", 2], [4, 5, "medium", 2], [8, 9, "high", 1]]
    assert segments.runs(consensus=True)[["start", "end"]].to_numpy().tolist() == [
        [0, 2],
        [2, 5],
        [8, 9],
    ]
    window = segments.labels(pd.DataFrame({"start": [1, 6], "end": [5, 7]}))
    gap = [np.nan] * 3
    np.testing.assert_allclose(window[P], [[0.75, 0.25, 0], gap, [0, 0, 1], gap])
    assert window["state"].tolist() == [0, -1, 2, -1]


@each_method
def test_windows_and_runs(method, fits):
    fit = fits[method]
    labels = fit.labels().assign(start=lambda table: table["time"] // 7 * 7)
    np.testing.assert_allclose(
        fit.labels(7)[P],
        labels.groupby(["dimension", "recording", "rater", "start"])[P].mean(),
        atol=1e-5,
    )
    np.testing.assert_allclose(
        fit.consensus(7)[SHARES],
        labels.groupby(["dimension", "recording", "start"])[P].mean(),
        atol=1e-5,
    )
    runs = fit.runs()
    np.testing.assert_array_equal(
        runs["state"].repeat(((runs["end"] - runs["start"]) * 5).round().astype(int)),
        labels["state"],
    )


def test_voted_pairs_match_a_literal_count(fits):
    fit = fits["paper"]
    labels = fit.labels().assign(start=lambda table: table["time"] // 10 * 10)
    level = labels.groupby(["dimension", "recording", "start", "rater"])["state"].mean().unstack()
    pairs = fit.pairs(10, within=20)
    assert len(pairs) == 12 * (8 + 7)
    for pair in pairs[::5].itertuples():
        own = level.loc[pair.dimension, pair.recording]
        rise = (own.loc[pair.second_start] - own.loc[pair.first_start]).round(9)
        shares = {
            "up": (rise >= 0.5).mean(),
            "down": (rise <= -0.5).mean(),
            "same": (abs(rise) < 0.5).mean(),
        }
        assert pair.support == pytest.approx(shares[pair.direction])
        assert pair.p_up == pytest.approx(shares["up"])
    np.testing.assert_allclose(pairs[["p_down", "p_same", "p_up"]].sum(axis=1), 1)


def test_a_posteriors_voted_pairs_count_its_drawn_paths():
    table = likert_table(recordings=1).drop(columns="valence")
    table["arousal"] = np.array(["low", "medium", "high"])[np.sign(table["arousal"]) + 1]
    fit = bo.fit_posterior(bo.read_ratings(table), **QUICK)
    pairs = fit.pairs(table[["recording", "start", "end"]][:8], within=1000, draws=20)
    paths = np.array(list(fit.model.paths(fit.labelled, 20, 0))).reshape(20, 2, -1)
    first, second = np.triu_indices(8, 1)
    rise = paths[..., second] - paths[..., first]
    assert rise.any()
    np.testing.assert_allclose(pairs["p_up"], (rise > 0).mean((0, 1)))
    np.testing.assert_allclose(pairs["p_down"], (rise < 0).mean((0, 1)))
