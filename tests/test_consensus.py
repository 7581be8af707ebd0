"""The fused consensus against known truths, plain averages and literal counts."""

import numpy as np
import pandas as pd
import pytest
from conftest import likert_table, long_table
from scipy.signal import lfilter

import bayesord as bo
from bayesord.cli import main
from bayesord.consensus import bands, spectrum

P = ["p_low", "p_medium", "p_high"]
RATE = 4


def wander(rng, shape, seconds):
    """AR(1) series with an SD of 1."""
    keep = np.exp(-1 / (seconds * RATE))
    shocks = rng.normal(0, np.sqrt(1 - keep**2), shape)
    shocks[..., 0] = rng.normal(size=shape[:-1])
    return lfilter([1], [1, -keep], shocks)


def panel(seed=0, noise=(0.7,) * 4, recordings=8, seconds=120):
    """A signal (recordings, frames), and raters with their own offset, gain and noise."""
    rng, shape = np.random.default_rng(seed), (recordings, seconds * RATE)
    signal = wander(rng, shape, 12)
    seen = signal + np.array(noise)[:, None, None] * wander(rng, (len(noise), *shape), 3)
    offset, gain = rng.normal(5, 0.5, (len(noise), 1, 1)), rng.uniform(0.8, 1.2, (len(noise), 1, 1))
    return signal, offset + gain * seen


def rated(values, **options):
    traces = {(f"c{c}", f"r{r}"): values[r, c] for r, c in np.ndindex(values.shape[:2])}
    return bo.read_ratings(long_table(traces, RATE).dropna(), **options)


def fitted(values, **options):
    return bo.fit_em(rated(values, **options))


def follows(estimate, signal):
    return np.corrcoef(np.ravel(estimate), signal.ravel())[0, 1]


@pytest.fixture(scope="module")
def usual():
    signal, values = panel()
    return signal, values, fitted(values)


def test_bands_add_up_and_smoothing_is_a_weighted_mean():
    rng = np.random.default_rng(0)
    time, values, weight = np.cumsum(rng.random(30)), rng.normal(size=30), rng.random(30)
    weight[5:9] = 0
    runs = bands.Runs(np.array([0, 12, 30]), time, weight)
    same_run = np.equal.outer(*[np.arange(30) < 12] * 2)
    kernel = np.exp(-abs(np.subtract.outer(time, time)) / 3) * weight * same_run
    np.testing.assert_allclose(bands.smoothed(values, runs, 3), kernel @ values / kernel.sum(1))
    np.testing.assert_allclose(sum(bands.bands(values, runs)), values)


def test_the_errors_covariance_is_the_integral_of_its_correlation():
    errors, first, second = np.arange(1.0, 9), np.array([[2.0, 9]]), np.array([[6.0, 30]])
    one, other = (
        np.linspace(*ends[0], 1001)[:-1] + np.diff(ends[0]) / 2000 for ends in (first, second)
    )
    apart, expected = abs(np.subtract.outer(one, other)), errors[6:].sum()
    for error, a, b in zip(errors, [1e-9, *bands.MEMORIES], bands.MEMORIES[:-1], strict=False):
        expected += error * ((b * np.exp(-apart / b) - a * np.exp(-apart / a)) / (b - a)).mean()
    assert spectrum.covariance(errors, first, second) == pytest.approx(expected, rel=1e-4)


def test_it_beats_the_mean_and_knows_its_error(usual):
    signal, values, fit = usual
    found = fit.consensus()
    assert follows(found["value"], signal) > follows(values.mean(0), signal) + 0.003
    assert found["value"].mean() == pytest.approx(values.mean(), abs=0.02)
    assert 0.85 < (abs(found["value"] - 5 - signal.ravel()) < 1.645 * found["sd"]).mean() < 0.995
    levels = fit.tracks[fit.ratings.dimensions[0]].model.levels
    truth = np.digitize(signal.ravel() - signal.mean() + values.mean(), levels.boundaries)
    right = found[P].to_numpy().argmax(1) == truth
    assert right.mean() == pytest.approx(found[P].max(axis=1).mean(), abs=0.05)
    assert (found["state"] == truth).mean() > right.mean() - 0.02


def test_quiet_raters_count_for_more():
    signal, values = panel(noise=(0.3, 0.5, 1, 2, 2))
    fit = fitted(values)
    assert follows(fit.consensus()["value"], signal) > follows(values.mean(0), signal) + 0.03
    assert fit.raters(best=2)["hire"].tolist() == [True, True, False, False, False]


def test_reliability_is_what_a_second_panel_shows():
    _, values = panel(noise=(1.2,) * 24)
    first, second, third = (fitted(values[rows]) for rows in np.split(np.arange(24), [4, 8]))
    row = first.reliability().iloc[0]
    shown = follows(first.consensus()["value"], second.consensus()["value"].to_numpy())
    assert row["lower"] < shown < row["upper"] and abs(row["reliability"] - shown) < 0.05
    larger = third.reliability().iloc[0]
    assert (row["raters"], larger["raters"], larger["verdict"]) == (4, 16, "yes")
    assert 11 <= first.reliability(larger["reliability"])["needed"].item() <= 24


@pytest.mark.parametrize("kind", ["flat", "reversed", "noisy", "late", "keep"])
def test_a_bad_rater_is_named_and_does_no_harm(kind, usual):
    signal, values, fit = usual
    own = signal + 0.7 * wander(np.random.default_rng(1), signal.shape, 3)
    fifth = {
        "flat": 0 * own + 2,
        "reversed": 5 - own,
        "noisy": 5 + wander(np.random.default_rng(2), signal.shape, 12),
        "late": 5 + np.pad(own, [(0, 0), (8 * RATE, 0)], "edge")[:, : own.shape[1]],
        "keep": 10 * (5 + own),
    }[kind]
    five = fitted(np.concatenate([values, fifth[None]]))
    assert five.raters()["advice"].tolist() == ["keep"] * 4 + [kind]
    assert (f"{kind} (" in repr(five)) == (kind != "keep")
    assert five.raters()["lag"].iloc[4] == pytest.approx(8 * (kind == "late"), abs=0.5)
    value, before = five.consensus()["value"], fit.consensus()["value"]
    assert follows(value, signal) > follows(before, signal) - 0.003
    assert abs(value - before).mean() < 0.2
    assert five.reliability()["lower"].item() > fit.reliability()["lower"].item() - 0.05


@pytest.mark.parametrize("lag", [9, 15])
def test_long_lags_are_found_by_default(lag):
    _, values = panel(noise=(0.3,) * 3, recordings=3)
    values[0] = np.roll(values[0], lag * RATE, axis=1)
    assert bo.estimate_lag(rated(values)).tolist() == [lag, 0, 0]


def test_chosen_random_walks_get_a_verdict_of_no(tmp_path):
    walks = rated(np.random.default_rng(0).normal(size=(32, 2, 240)).cumsum(2))
    fit = bo.fit_em(bo.keep_agreeing(walks, 4).cut(30))
    assert bo.cronbach_alpha(bo.keep_agreeing(walks, 4))["alpha"].min() > 0.9
    assert fit.reliability()["verdict"].item() == "no" and "too unreliable" in repr(fit)
    fit.save(tmp_path / "fit.nc")
    assert bo.load(tmp_path / "fit.nc").reliability().equals(fit.reliability())


def test_frames_that_rest_on_one_rater_are_unsure_and_do_not_jump(usual):
    _, values, _ = usual
    values = values.copy()
    values[0, 0] += 2
    values[1:, :4, 240:] = np.nan
    found = fitted(values).consensus()
    sure = found[P].max(axis=1).groupby(found["raters"]).mean()
    assert sure[1] < sure[4] - 0.1
    assert abs(found["value"][240:244].mean() - found["value"][236:240].mean()) < 0.8


def test_one_rater_is_their_own_consensus(usual):
    _, values, _ = usual
    fit = fitted(values[:1])
    np.testing.assert_allclose(fit.consensus()["value"], values[0].ravel(), atol=1e-5)
    assert fit.consensus()[P].max(axis=1).mean() < 0.75
    assert fit.reliability()["verdict"].item() == "unknown" and fit.raters()["weight"].item() == 1


def test_a_crowd_who_rate_one_clip_each_keep_the_clips_apart():
    signal, values = panel(recordings=30, seconds=30)
    traces = {(c, f"{c}_{r}"): values[r, c] for r, c in np.ndindex(values.shape[:2])}
    found = bo.fit_em(bo.read_ratings(long_table(traces, RATE))).consensus()
    # These raters are all equally good, so the plain mean is close to the best possible.
    assert follows(found["value"], signal) == pytest.approx(
        follows(values.mean(0), signal), abs=0.005
    )
    assert follows(found["value"].to_numpy().reshape(30, -1).mean(1), signal.mean(1)) > 0.85


def test_a_copy_of_a_rater_counts_once(usual):
    _, values, _ = usual
    twice, once = fitted(values[[0, 0, 1]]), fitted(values[:2])
    assert twice.raters()["advice"].tolist() == ["keep", "copy", "keep"]
    assert twice.reliability()["reliability"].item() == pytest.approx(
        once.reliability()["reliability"].item(), abs=0.02
    )


def test_idle_raters_do_not_set_the_units(usual):
    _, values, _ = usual
    idle = np.random.default_rng(0).normal(5, 0.002, values[:3].shape)
    fit = fitted(np.concatenate([values[:2], idle]))
    assert fit.raters()["advice"].tolist() == ["keep"] * 2 + ["flat"] * 3
    assert fit.consensus()["value"].std() > 0.7 * values[:2].mean(0).std()


def test_raters_who_barely_overlap_are_not_late():
    signal, values = panel(noise=(0.4,) * 4)
    for rater in range(4):
        values[rater, :, : 120 * rater] = values[rater, :, 120 * rater + 140 :] = np.nan
    fit = fitted(values, zero_time=False)
    assert (fit.raters()["lag"].abs() < 1).all()
    assert follows(fit.consensus()["value"], signal) > follows(np.nanmean(values, 0), signal) - 0.01


def test_labels_follow_a_rating_that_never_holds_still():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(3, 600)) + np.array([[-0.3], [0], [0.3]])
    found = fitted(signal + rng.normal(0, 0.4, (4, *signal.shape))).consensus()
    assert follows(found["state"], signal) > 0.85


def test_relative_traces_are_fused_by_their_shape():
    signal, values = panel(recordings=1, seconds=400)
    values = (
        values * np.array([1, 30, 4, 9])[:, None, None] + np.array([0, 0, 500, -70])[:, None, None]
    )
    assert follows(fitted(values, relative=True).consensus()["value"], signal) > 0.92


def test_numeric_segments_are_fused():
    table = likert_table()
    found = bo.fit_em(bo.read_ratings(table)).consensus().query("dimension == 'arousal'")
    mean = table.groupby(["recording", "start"])["arousal"].mean()
    assert follows(found["value"], mean.to_numpy()) > 0.97
    assert (found.groupby("state")["value"].mean().diff().dropna() > 0).all()


def test_units_names_and_row_order_do_not_matter(usual):
    _, _, fit = usual
    table = fit.ratings.to_frame().sample(frac=1, random_state=0)
    table["rater"] = table["rater"].astype(str).map({"r0": "z", "r1": "y", "r2": "a", "r3": "m"})
    other = bo.fit_em(bo.read_ratings(table.assign(value=table["value"] * 250 - 40))).consensus()
    found = fit.consensus()
    np.testing.assert_allclose((other["value"] + 40) / 250, found["value"], atol=1e-4)
    np.testing.assert_allclose(other[P], found[P], atol=1e-3)
    assert (other["state"] == found["state"]).mean() > 0.999


def test_predict_uses_the_fitted_weights_and_levels(usual, tmp_path):
    signal, values, fit = usual
    fit.save(tmp_path / "bare.nc", ratings=False)
    part = fit.ratings.select(recordings=["c3"])
    expected = fit.consensus().query("recording == 'c3'")
    for source in fit, bo.load(tmp_path / "bare.nc"):
        found = source.predict(part).consensus()
        np.testing.assert_allclose(found["value"], expected["value"], atol=0.01)
        assert (found["state"].to_numpy() == expected["state"]).mean() > 0.99
    turned = fit.predict(rated(np.concatenate([values[:3], 10 - values[3:]])))
    assert turned.raters()["advice"].iloc[3] == "reversed" and turned.raters()["weight"].min() > 0.1
    assert turned.reliability()["verdict"].item() != "yes"
    newcomer = fit.predict(rated(np.concatenate([values, 10 - values[:1]])))
    assert newcomer.raters()["advice"].iloc[-1] == "reversed"
    assert follows(newcomer.consensus()["value"], signal) > follows(values.mean(0), signal)


def test_a_saved_consensus_is_not_made_again(usual, tmp_path, monkeypatch):
    _, _, fit = usual
    fit.save(tmp_path / "fit.nc")
    monkeypatch.setattr("bayesord.consensus.track.learn", None)
    loaded = bo.load(tmp_path / "fit.nc")
    for name in "consensus", "raters", "reliability", "changes":
        pd.testing.assert_frame_equal(getattr(loaded, name)(), getattr(fit, name)())


def test_each_time_and_window_gets_its_row_in_order(usual):
    _, values, _ = usual
    values = values[:, :2].copy()
    values[:, 0, 40:80] = np.nan
    fit, rng = fitted(values), np.random.default_rng(0)
    asked = pd.DataFrame({"recording": rng.choice(["c0", "c1"], 500), "id": range(500)})
    asked["time"] = rng.integers(-100, 6100, 500) * 0.02
    frames = fit.consensus().astype({"recording": str}).rename(columns={"time": "frame"})
    expected = asked.assign(frame=asked["time"].round(6) // 0.25 * 0.25).merge(frames, how="left")
    windows = asked.assign(start=expected["frame"] + 0.1, end=expected["frame"] + 0.12)
    for found in fit.consensus(at=asked), fit.consensus(windows.drop(columns="time")):
        assert found["id"].tolist() == list(range(500))
        for column in "value", "sd", "p_high", "share_low":
            np.testing.assert_allclose(found[column], expected[column], atol=1e-5)
        assert found["state"].tolist() == expected["state"].fillna(-1).tolist()
        assert found["label"].isna().equals(found["raters"] == 0) and found["label"].isna().any()


def test_windows_hop_and_stay_within_their_recording(usual):
    _, _, fit = usual
    found = fit.consensus(windows=7, hop=2).query("recording == 'c1'")
    assert found["start"].tolist() == list(range(0, 116, 2)) and found["end"].max() == 120
    frames = fit.consensus().query("recording == 'c1'")
    inside = [frames[frames["time"].between(start, start + 7, "left")] for start in found["start"]]
    np.testing.assert_allclose(found["value"], [rows["value"].mean() for rows in inside])
    assert all(
        state in set(rows["state"]) for state, rows in zip(found["state"], inside, strict=True)
    )
    assert (found["sd"] < [rows["sd"].max() for rows in inside]).all()
    with pytest.raises(bo.InputError, match="hop"):
        fit.consensus(hop=1)


def test_changes_and_pairs_see_moves_within_a_level(usual):
    signal, _, fit = usual
    changes, pairs = fit.changes(over=4), fit.pairs(4, within=4)
    assert changes["end"].max() == 116
    np.testing.assert_allclose(changes[["p_down", "p_same", "p_up"]].sum(axis=1), 1, atol=1e-5)
    for table, path in (changes, signal[:, ::16]), (pairs, signal.reshape(8, -1, 16).mean(2)):
        true, said = np.diff(path).ravel(), table["direction"].cat.codes - 1
        assert (said == np.sign(true))[abs(true) > 0.5].mean() > 0.85
        assert 0.8 < (abs(table["change"] - true) < 1.645 * table["sd"]).mean() < 0.99


def test_a_change_is_no_surer_than_the_gap_between_its_ends_errors():
    _, values = panel(noise=(0.7,) * 12)
    values[1:, :, 60 * RATE :] = np.nan  # All but one rater stop half way.
    fit = fitted(values)
    error = fit.tracks["rating"].error.reshape(8, -1)
    # Whatever their correlation, the SD of a difference is at least the difference of the SDs.
    assert (fit.changes(over=1 / RATE)["sd"] >= abs(np.diff(error)).ravel() - 1e-6).all()


def test_a_level_that_holds_is_seldom_a_change():
    simulated = bo.simulate(lag=(0, 0), noise=0.1)
    state = simulated.stimulus["state"].to_numpy().reshape(8, -1)[:, ::30]
    found = bo.fit_em(simulated.ratings).changes()
    assert (found["direction"] == "same")[np.diff(state).ravel() == 0].mean() > 0.8


def test_split_panels_score_the_averages_as_numpy_does(usual):
    from bayesord.measures.panels import averages

    _, values, fit = usual
    traces = values.reshape(4, -1)
    scores = (traces - traces.mean(1, keepdims=True)) / traces.std(1, keepdims=True)
    weights = np.corrcoef(traces, traces.mean(0))[-1, :-1]
    expected = traces.mean(0), scores.mean(0), np.average(traces, 0, weights)
    np.testing.assert_allclose([*averages(fit.ratings).values()], expected, atol=1e-9)
    table = bo.measures.split_panels(fit.ratings, panels=3).set_index("method")
    assert table["value"].idxmax() == "consensus" and (table["raters"] == 2).all()
    two = fit.ratings.select(raters=["r0", "r1"])
    assert bo.measures.split_panels(two)["reason"].item() == "it takes 3 raters"


def test_convert_writes_every_table_in_every_format(usual, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bo.write_table(usual[2].ratings.select(recordings=["c0"]).to_frame(), "in.csv")
    (tmp_path / "at.csv").write_text("recording,time_ms,picture\nc0,900,b\nc0,500000,c\nc0,20,a\n")
    options = "--windows 3 --hop 1 --changes --at at.csv --format csv parquet --no-report"
    assert main(f"convert in.csv -o out {options}".split()) == 0
    sizes = {"raters": 4, "reliability": 1, "changes": 117, "consensus_windows": 118}
    for name, rows in sizes.items():
        assert (
            len(pd.read_csv(f"out/{name}.csv"))
            == len(pd.read_parquet(f"out/{name}.parquet"))
            == rows
        )
    found = pd.read_csv("out/consensus_at.csv")
    assert found["picture"].tolist() == ["b", "c", "a"] and found["raters"].tolist() == [4, 0, 4]
    assert found["p_low"].isna().tolist() == [False, True, False]
    assert "nan" not in (tmp_path / "out/consensus_at.csv").read_text()


def test_calm_videos_are_low_and_thirty_middling_raters_are_enough(data):
    fit = bo.fit_em(bo.read_ratings(data / "ceap/ratings.csv.gz", dimensions=["arousal"]))
    found = fit.consensus()
    assert ((found["label"] == "low").groupby(found["recording"]).mean()[["V2", "V6"]] > 0.5).all()
    assert fit.reliability()["verdict"].item() == "yes"
