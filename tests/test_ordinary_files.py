"""The reader's checks, with valid inputs on one side of each and faulty ones on the other."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import bayesord as bo

FRAMES = 200
TIME = np.arange(FRAMES) / 4


def walks(count=3, low=1, high=9, digits=2):
    values = np.random.default_rng(0).normal(size=(count, FRAMES)).cumsum(axis=1)
    values -= values.min(axis=1, keepdims=True)
    return np.round(low + (high - low) * values / values.max(axis=1, keepdims=True), digits)


def long(values, starts=None):
    starts = starts or [0] * len(values)
    return pd.concat(
        pd.DataFrame({"rater": f"r{at}", "time": start + TIME, "value": own})
        for at, (own, start) in enumerate(zip(values, starts, strict=True))
    )


def with_value(values, frames, value):
    values[:, frames] = value
    return values


@pytest.mark.parametrize(
    ("low", "high", "end"), [(0, 20, 100), (10, 40, -100), (-0.1, 0.1, 1), (80, 100, 0)]
)
def test_a_rare_rating_at_the_scales_end_is_no_code(low, high, end):
    values = with_value(walks(3, low, high), slice(50, 53), end)
    assert np.array_equal(bo.read_ratings(long(values)).values, values.ravel())


@pytest.mark.parametrize("code", [-1, 100])
def test_codes_beside_a_short_scale(code):
    with pytest.raises(bo.InputError, match=f"--missing {code}"):
        bo.read_ratings(long(with_value(walks(), slice(50, 53), code)))


@pytest.mark.parametrize("scale", [None, (1, 9)])
def test_advice_keeps_the_codes_already_given(scale):
    values = with_value(with_value(walks(), slice(50, 53), 99), slice(70, 73), -9)
    with pytest.raises(bo.InputError, match="--missing 99 -9"):
        bo.read_ratings(long(values), missing=99, scale=scale)


@pytest.mark.parametrize(
    ("frames", "value", "digits", "rest"),
    [
        (slice(60, 100), 7, 2, None),  # A plateau.
        (slice(0, 160), 3, 0, None),  # The commonest point of a Likert scale.
        (slice(60, 100), 5, 2, 5),
        (slice(0, 40), 3, 2, 3),  # Where every stick starts.
    ],
)
def test_a_plateau_is_no_rest(frames, value, digits, rest):
    assert bo.read_ratings(long(with_value(walks(digits=digits), frames, value))).neutral == rest


@pytest.mark.parametrize("starts", [[0, 50, 100], [0, 0, 300, 300]])
def test_raters_who_rate_different_parts(starts):
    ratings = bo.read_ratings(long(walks(len(starts)), starts))
    assert ratings.to_frame().groupby("rater", observed=True)["time"].min().tolist() == starts


@pytest.mark.parametrize("starts", [[5, 70, 140], [36_000, 36_000, 50_000, 50_000]])
def test_raters_on_a_clock_that_ran_on(starts):
    with pytest.raises(bo.InputError, match="never overlap"):
        bo.read_ratings(long(walks(len(starts)), starts))


def test_excerpts_far_apart_keep_their_gaps():
    table = long(walks())
    table["time"] += table["time"] // 10 * 200
    assert np.isfinite(bo.read_ratings(table).values).sum() == len(table)


@pytest.mark.parametrize("starts", [[0, 0.125], [0, 0.09], [0, 1 / 12, 2 / 12]])
def test_unnamed_sessions_that_alternate(starts):
    table = long(walks(len(starts)), starts).sort_values("time")[["time", "value"]]
    with pytest.raises(bo.InputError, match="take turns"):
        bo.read_ratings(table)


def test_noise_and_flicker_are_one_trace():
    noise = np.random.default_rng(0).normal(size=(50, FRAMES))
    noise[0], noise[1] = np.arange(FRAMES) % 2, 0
    noise[1, 100:130:2] = 1
    assert np.array_equal(bo.read_ratings(long(noise)).values, noise.ravel())


@pytest.mark.parametrize("wide", [False, True])
def test_key_presses_at_any_pace_hold(wide):
    rng, rows = np.random.default_rng(0), []
    for rater, count in ("kim", 40), ("lee", 15):
        time = np.cumsum([0, *rng.integers(20, 60, count) * 40 // count]) / 10
        value = 1 + rng.integers(1, 5, count + 1).cumsum() % 5
        rows.append(pd.DataFrame({"rater": rater, "time": time, "value": value}))
    table = pd.concat(rows)
    held = bo.read_ratings(table, hold=True)
    if wide:
        table = table.pivot(index="time", columns="rater", values="value").reset_index()
    assert np.array_equal(bo.read_ratings(table).values, held.values)


def times_as_columns(role, name, last):
    table = pd.DataFrame([*walks(), last], columns=map(str, TIME))
    return pd.concat([pd.Series(["kim", "lee", "moe", name], name=role), table], axis=1)


@pytest.mark.parametrize("role", ["rater", "song_id"])
@pytest.mark.parametrize(("name", "how"), [("Total", np.sum), ("Average", np.mean), ("SD", np.std)])
def test_a_summary_row_is_left_out(role, name, how):
    ratings = bo.read_ratings(times_as_columns(role, name, how(walks(), axis=0)))
    assert np.array_equal(ratings.values, walks().ravel()) and name in repr(ratings)


def test_sd_may_be_initials():
    assert "SD" in bo.read_ratings(times_as_columns("rater", "SD", walks(4)[3])).raters


def test_a_garbled_time_in_the_header():
    table = times_as_columns("rater", "ned", walks(4)[3]).rename(columns={"3.5": "3.5.x"})
    with pytest.raises(bo.InputError, match=r"'3\.5\.x' stands among the times"):
        bo.read_ratings(table)
    assert np.isnan(bo.read_ratings(table, ignore="3.5.x").values).sum() == 4


def test_a_matrix_saved_as_text_with_a_row_for_each_rater(tmp_path):
    np.savetxt(tmp_path / "dune.csv", walks(), delimiter=",", fmt="%g")
    assert np.array_equal(bo.read_ratings(tmp_path / "dune.csv", rate=4).values, walks().ravel())


def test_matlab_structs_and_text(tmp_path):
    savemat(tmp_path / "old.mat", {"data": {"arousal": walks(), "time": TIME, "who": "kim"}})
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file["data/arousal"], file["data/time"] = walks().T, TIME[:, None]
        file["data/who"] = np.full((12, 3), ord("a"), np.uint16)
        file["data/who"].attrs["MATLAB_class"] = np.bytes_("char")
    for name in "old.mat", "new.mat":
        ratings = bo.read_ratings(tmp_path / name)
        assert np.array_equal(ratings.values, walks().ravel())
        assert ratings.step == 0.25


def test_a_categorical_that_orders_numbers_backwards():
    table = long(walks(3, 1, 3, 0))
    ranks = pd.Categorical(table["value"].astype(int), [3, 2, 1], ordered=True)
    assert np.array_equal(bo.read_ratings(table.assign(value=ranks)).values, 3 - table["value"])


def test_other_tables_in_a_folder_of_ratings(tmp_path):
    people = pd.DataFrame({"code": [f"p{at}" for at in range(FRAMES)], "age": walks(1, 18, 60)[0]})
    people.to_csv(tmp_path / "people.csv", index=False)
    untimed = pd.DataFrame(walks().T, columns=["kim", "lee", "moe"])
    untimed.to_csv(tmp_path / "fen.csv", index=False)
    with pytest.raises(bo.InputError, match="--frame-rate"):
        bo.read_ratings(tmp_path)
    assert list(bo.read_ratings(tmp_path, rate=4).recordings) == ["fen"]
    long(walks()).to_csv(tmp_path / "dune.csv", index=False)
    ratings = bo.read_ratings(tmp_path)
    assert list(ratings.recordings) == ["dune"] and "Passed over: fen.csv" in repr(ratings)
    long(walks()).drop(columns="time").to_csv(tmp_path / "moor.csv", index=False)
    with pytest.raises(bo.InputError, match=r"moor\.csv has no times"):
        bo.read_ratings(tmp_path)
