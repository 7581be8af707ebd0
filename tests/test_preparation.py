from itertools import combinations

import numpy as np
import pandas as pd
import pingouin
import pytest
from conftest import long_table

import bayesord as bo


def one(time, value, **options):
    return bo.read_ratings(pd.DataFrame({"time": time, "value": value}), **options)


@pytest.mark.parametrize(
    ("rate", "digits", "origin"),
    [(20, 9, 0), (60, 3, 0), (29.97, 6, 0), (1, 9, 0.5), (25, 2, 7.04)],
)
def test_regular_stamps_stay_the_grid(rate, digits, origin):
    time = np.round(origin + np.arange(3000) / rate, digits)
    table = one(time, np.arange(3000.0)).to_frame()
    np.testing.assert_array_equal(table["value"], np.arange(3000))
    np.testing.assert_allclose(table["time"], time, rtol=0, atol=10.0**-digits)


def test_raters_are_aligned_by_time_and_gaps_stay_gaps():
    table = long_table({("a", "early"): np.arange(50.0), ("a", "late"): np.arange(50.0)})
    table = table.query("rater == 'early' or (time >= 1 and time != 2 and not 3 < time < 4)")
    panel = next((ratings := bo.read_ratings(table.sample(frac=1, random_state=0))).panels())
    early, late = panel.gather(ratings.values)
    assert np.isnan(late).sum() == 10 + 1 + 9 and np.nanmax(abs(early - late)) == 0


def test_irregular_stamps_are_held_briefly_and_repeats_averaged():
    time = np.cumsum(np.random.default_rng(0).uniform(0.02, 0.2, 400))
    time[200:] += 30
    level, sides = np.repeat(time > 10, 2) * 4, np.tile([-1, 1], (400, 1))
    with pytest.raises(bo.InputError, match="take turns"):  # A low trace and a high one.
        one(np.repeat(time, 2), level + sides.ravel())
    sides = np.random.default_rng(0).permuted(sides, axis=1)
    table = one(np.repeat(time, 2), level + sides.ravel()).to_frame()
    assert np.diff(table["time"]).max() == pytest.approx(30, abs=0.3)
    assert (np.diff(table["time"]) > 0.11).sum() == 1
    assert set(table.query("time < 9.8")["value"]) == {0} and set(
        table.query("time > 10.3")["value"]
    ) == {4}


def test_smoothing_matches_a_rolling_mean_and_keeps_plateaus_exact():
    values = np.concatenate([np.random.default_rng(1).normal(size=60), np.full(60, 0.1)])
    values[[7, 20, 21]] = np.nan
    smoothed = one(np.arange(120) / 10, values).smooth(0.5).values
    expected = (
        pd.Series(values).rolling(5, center=True, min_periods=1).mean().where(~np.isnan(values))
    )
    np.testing.assert_allclose(smoothed, expected)
    assert (smoothed[63:] == 0.1).all()


def test_resampling_and_even_windows_do_not_move_a_trace_in_time():
    ramp = one(np.arange(200) / 20, np.arange(200) / 20)
    for changed in ramp.resample(5), ramp.resample(10), ramp.smooth(1.0):
        table = changed.to_frame().query("1 < time < 9")
        np.testing.assert_allclose(table["value"], table["time"])
    assert set(ramp.resample(50).values) == set(ramp.values)


def test_turns_remember_their_source(simulated):
    turns = pd.DataFrame(
        {"recording": ["clip2", "clip2"], "start": [3, 10.1], "end": [5, 11], "turn": ["x", "y"]}
    )
    cut = simulated.ratings.cut(turns)
    assert cut.recordings == ["x", "y"] and set(cut.traces["source"]) == {"clip2"}
    expected = simulated.ratings.to_frame().query("recording == 'clip2' and 10.1 <= time < 11")
    np.testing.assert_array_equal(
        cut.to_frame().query("recording == 'y'")[["time", "value"]], expected[["time", "value"]]
    )
    assert len(simulated.ratings.cut(7).values) == len(simulated.ratings.values)


def test_lags_are_recovered():
    simulated = bo.simulate(raters=5, lag=(0.3, 3), seed=3)
    truth = simulated.stimulus.rename(columns={"state": "value"})
    np.testing.assert_allclose(bo.estimate_lag(simulated.ratings, truth), simulated.lags, atol=0.11)
    between = bo.estimate_lag(simulated.ratings)
    np.testing.assert_allclose(between, simulated.lags - simulated.lags.median(), atol=0.11)
    assert (bo.estimate_lag(simulated.ratings.shift(between)).abs() < 0.11).all()


@pytest.mark.parametrize("seed", range(4))
def test_raters_with_no_lag_are_left_alone(seed):
    assert (bo.estimate_lag(bo.simulate(lag=(0, 0), noise=0.3, seed=seed).ratings) == 0).all()


def test_a_positive_lag_moves_ratings_earlier():
    table = one(np.arange(50) / 10, np.arange(50.0)).shift(1.0).to_frame()
    assert table[["time", "value"]].iloc[[0, -1]].to_numpy().tolist() == [[0, 10], [3.9, 49]]


def noisy_raters(count):
    rng = np.random.default_rng(count)
    return rng.normal(size=80) + rng.normal(size=(count, 80)) * rng.uniform(0.5, 3, (count, 1))


def alpha(values):
    return len(values) / (len(values) - 1) * (1 - values.var(1).sum() / values.sum(0).var())


def test_cronbachs_alpha_and_the_best_raters():
    values = noisy_raters(9)
    ratings = bo.read_ratings(long_table({("a", rater): row for rater, row in enumerate(values)}))
    assert bo.cronbach_alpha(ratings)["alpha"].item() == pytest.approx(
        pingouin.cronbach_alpha(pd.DataFrame(values.T))[0]
    )
    best = max(combinations(range(9), 4), key=lambda rows: alpha(values[list(rows)]))
    assert bo.keep_agreeing(ratings, 4).raters == [*map(str, best)]
    assert (
        bo.cronbach_alpha(ratings.select(raters=["0"]))["reason"].item()
        == "there is only one rater"
    )


def test_many_raters_get_a_choice_that_no_swap_improves():
    values = noisy_raters(30)
    ratings = bo.read_ratings(long_table({("a", rater): row for rater, row in enumerate(values)}))
    kept = {*map(int, bo.keep_agreeing(ratings, 10).raters)}
    swaps = [kept - {out} | {into} for out in kept for into in set(range(30)) - kept]
    assert alpha(values[list(kept)]) >= max(alpha(values[list(swap)]) for swap in swaps)


def test_flat_and_contrary_raters_are_pointed_out():
    table = bo.simulate(raters=5).ratings.to_frame()
    table["value"] *= table["rater"].astype(str).map({"rater1": -1, "rater2": 0}).fillna(1)
    assert bo.screen_raters(bo.read_ratings(table))["flag"].tolist() == [
        "runs against the rest",
        "never moves",
        "",
        "",
        "",
    ]


def test_words_are_split_at_pauses():
    start = np.array([0, 0.5, 1, 1.5, 2.3, 2.8, 3.3, 3.8, 6, 6.5])
    words = pd.DataFrame(
        {"word": list("abcdefghij"), "start": start, "end": [*start[:-1] + 0.45, 11]}
    )
    assert bo.split_words(words)["text"].tolist() == ["a b c d", "e f g h", "i", "j"]
