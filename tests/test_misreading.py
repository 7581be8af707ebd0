"""One corpus, however it is written, is read as itself or refused."""

import json
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import long_table
from scipy.io import savemat

import bayesord as bo
from bayesord.io import cells
from bayesord.io.runs import run_starts

KEYS = ["recording", "rater", "dimension"]
NAMES = {
    "recording": ["harbour", "fear", "joy2", "007", "NA", "café", "stress", "anger"],
    "rater": ["ash", "Joy", "Max", "Ann", "501", "502", "Zoë", "R-1", "power"],
    "dimension": ["arousal", "valence"],
}
HEADERS = {
    "recording": ["recording", "Clip", "video_id", "task", "Film"],
    "rater": ["rater", "Annotator ID", "coder", "ann", "vp"],
    "dimension": ["dimension", "Attribute", "what"],
    "value": ["value", "Rating", "score"],
}


def since(start):
    return lambda time: pd.Timestamp(start) + pd.to_timedelta(time, unit="s")


def clock(start, form):
    return lambda time: since(start)(time).dt.strftime(form)


# A column's name, its cells from seconds, and the options that the user would know to give.
CLOCKS = [
    ("time", lambda time: time, {}),
    ("Time (s)", lambda time: time, {}),
    ("time_ms", lambda time: (1000 * time).round().astype(int), {}),
    ("t", lambda time: (1000 * time).round().astype(int), {}),
    ("Zeit", lambda time: time, {"rate": 4}),
    ("time", clock("2020-01-01", "%H:%M:%S.%f"), {}),
    ("time", clock("2020-01-01", "%M:%S.%f"), {}),
    ("time", clock("2020-01-01 23:59:57", "%H:%M:%S.%f"), {"zero_time": True}),
    ("timestamp", since("2024-03-01 23:59:58"), {}),
    ("timestamp", clock("2024-02-01 23:59:58", "%d/%m/%Y %H:%M:%S.%f"), {}),
    ("time", lambda time: pd.to_timedelta(time, unit="s"), {}),
    ("frame", lambda time: (4 * time).astype(int), {"rate": 4}),
    ("frame", lambda time: (4 * time).astype(int), {}),
    (
        "time",
        lambda time: time.map(lambda t: f"00:00:{int(t):02}:{int(t % 1 * 4):02}"),
        {"rate": 4},
    ),
    ("time", lambda time: time.map(lambda t: f"00:{int(t):02}:{int(t % 1 * 4):02}"), {"rate": 4}),
    ("time", lambda time: time.map(lambda t: f"00:{int(t):02}:{int(t % 1 * 4):02}"), {}),
]


def corpus(rng):
    names = [rng.choice(NAMES[key], size, False) for key, size in zip(KEYS, (2, 3, 2), strict=True)]
    table = pd.MultiIndex.from_product([*names, np.arange(40) / 4], names=[*KEYS, "time"])
    level = np.repeat(rng.choice([2.5, 5, 7.5], len(table) // 8), 8)
    return table.to_frame(index=False).assign(value=rng.normal(level, 0.3).round(2))


def written(table, rng, folder):
    """The source and its options, in a random layout, with random headers, clock and spelling."""

    def pick(choices):
        return choices[rng.integers(len(choices))]

    time, cells_of, options = pick(CLOCKS)
    headers = {key: pick(names) for key, names in HEADERS.items()} | {"time": time}
    across = pick([None, None, "rater", "dimension", "time"])
    in_path = [key for key in KEYS if key != across and rng.random() < 0.35]
    spelling = pick([{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}, {"quoting": 1}])
    encoding, title = pick(["utf-8", "utf-8-sig", "utf-16", "cp1252"]), pick(["", "Study 2\n\n"])
    order, index, code = pick(["trace", "time", "any"]), rng.random() < 0.3, pick([np.nan, 99, -9])
    options = options | ({"missing": [code]} if rng.random() < 0.8 and code == code else {})
    for names, part in (
        table.fillna(code).groupby(in_path) if in_path else [((), table.fillna(code))]
    ):
        part = part.drop(columns=in_path)
        if across:
            others = [name for name in part if name not in (across, "value")]
            part = part.assign(row=0).pivot(index=others or "row", columns=across, values="value")
            if across == "time":
                part.columns = [f"sample_{1000 * t:.0f}ms" for t in part.columns]
            part = part.reset_index(drop=not others)
        if order == "any":
            part = part.sample(frac=1, random_state=0)
        if across != "time":
            part = part.sort_values("time", kind="stable") if order == "time" else part
            part = part.assign(time=cells_of(part["time"]))
        text = part.rename(columns=headers).to_csv(index=index, **spelling)
        (folder / ("=".join(["x", *names]) + ".csv")).write_text(title + text, encoding)
    return folder / ("=".join(["x", *(f"{{{key}}}" for key in in_path)]) + ".csv"), options


def assert_same(ratings, expected):
    pd.testing.assert_frame_equal(ratings.to_frame(), expected.to_frame())


def test_any_layout_gives_the_same_ratings_or_a_refusal(tmp_path_factory):
    read = 0
    for seed in range(SEEDS := 100):
        rng = np.random.default_rng(seed)
        table = corpus(rng)
        table.loc[table.index % 80 == 17, "value"] = np.nan
        source, options = written(table, rng, tmp_path_factory.mktemp(f"seed{seed}_"))
        with suppress(bo.InputError):
            ratings = bo.read_ratings(source, **options)
            same = ratings.to_frame().equals(bo.read_ratings(table).to_frame())
            assert same, f"{source} {options} {ratings}"
            read += 1
    assert read > 0.25 * SEEDS  # Refusing everything would pass too.


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    steps = np.repeat([2.0, 5, 8, 5], 15)
    return long_table({("a", n): rng.normal(steps, 0.2).round(2) for n in "123"}, 2).reset_index(
        drop=True
    )


def matrix(table):
    return table["value"].to_numpy().reshape(3, -1)


def test_matrices_either_way_round(table, tmp_path):
    expected = bo.read_ratings(table)
    for array in matrix(table), matrix(table).T:
        np.save(tmp_path / "a.npy", array)
        savemat(tmp_path / "a.mat", {"ratings": array, "fs": 2})
        np.savetxt(tmp_path / "a.csv", matrix(table).T, "%g", ",")
        for name in "a.npy", "a.mat", "a.csv":
            assert_same(bo.read_ratings(tmp_path / name, rate=2), expected)
            with pytest.raises(bo.InputError, match="rate="):
                bo.read_ratings(tmp_path / name)
        np.testing.assert_array_equal(bo.read_ratings(array, rate=2).values, expected.values)
    assert bo.read_ratings(list(matrix(table)), rate=2).raters == ["1", "2", "3"]


def test_a_matrix_with_more_raters_than_frames():
    crowd = np.random.default_rng(0).normal(np.linspace(0, 5, 30), 0.3, (200, 30))
    assert len(bo.read_ratings(crowd, rate=1).raters) == 200
    assert len(bo.read_ratings(crowd.T, rate=1).raters) == 200


def test_a_matlab_file_with_times_and_two_dimensions(table, tmp_path):
    variables = {"arousal": matrix(table), "valence": -matrix(table), "time": np.arange(60) / 2}
    savemat(tmp_path / "a.mat", variables)
    ratings = bo.read_ratings(tmp_path / "a.mat")
    assert (ratings.recordings, ratings.dimensions) == (["a"], ["arousal", "valence"])
    assert ratings.rate == 2


def test_arrow_and_polars_tables(table):
    expected = bo.read_ratings(table)
    assert_same(bo.read_ratings(pa.table(table)), expected)
    typed = table.assign(time=pd.to_timedelta(table["time"], unit="s"))
    assert_same(bo.read_ratings(typed.convert_dtypes(dtype_backend="pyarrow")), expected)
    polars = pytest.importorskip("polars")
    assert_same(bo.read_ratings(polars.from_pandas(typed)), expected)
    assert_same(bo.read_ratings(polars.from_pandas(table).lazy()), expected)
    words = polars.Series(["soft", "loud"], dtype=polars.Enum(["soft", "plain", "loud"]))
    frame = polars.DataFrame({"time": [0, 1], "value": words})
    assert bo.read_ratings(frame).values.tolist() == [0, 2]


def test_an_index_of_times(table, tmp_path):
    wide = pd.DataFrame(matrix(table).T, pd.to_timedelta(np.arange(60) / 2, unit="s"), list("abc"))
    wide.to_csv(tmp_path / "a.csv")
    for source in wide, tmp_path / "a.csv":
        ratings = bo.read_ratings(source)
        assert (ratings.rate, ratings.raters) == (2, list("abc"))


def test_an_ordered_categorical_keeps_its_order():
    words = pd.Categorical(["soft", "loud", "none"], ["none", "soft", "plain", "loud"], True)
    ratings = bo.read_ratings(pd.DataFrame({"time": [0, 1, 2], "ann": words, "bob": words}))
    assert ratings.values.tolist() == [1, 3, 0] * 2
    assert ratings.categories == {"rating": ["none", "soft", "plain", "loud"]}


def test_novas_binary_form(tmp_path):
    (tmp_path / "a.annotation").write_text(
        '<annotation><info ftype="BINARY"/><meta annotator="ann"/>'
        '<scheme name="arousal" type="CONTINUOUS" sr="25" min="0" max="1"/></annotation>'
    )
    np.array([0.1, 1, 0.7, 0.5], "<f4").tofile(tmp_path / "a.annotation~")
    assert bo.read_ratings(tmp_path).values.tolist() == [0.1, 0.7]


def test_bids_inherits_its_settings_from_above(tmp_path):
    about = {"SamplingFrequency": 4, "StartTime": -1, "Columns": ["calm", "awe"]}
    (tmp_path / "task-film_stim.json").write_text(json.dumps(about))
    (tmp_path / "participants.tsv").write_text("participant_id\tage\nsub-01\t30\nsub-02\t41\n")
    (tmp_path / "sub-01").mkdir()
    (tmp_path / "sub-01/sub-01_task-film_stim.tsv").write_text("1\t2\nn/a\t3\n4\t5\n")
    ratings = bo.read_ratings(tmp_path)
    assert (ratings.raters, ratings.dimensions) == (["01"], ["awe", "calm"])
    assert ratings.to_frame()["time"].tolist() == [-1, -0.75, -0.5, -1, -0.5]


def test_drop_frame_timecode():
    stamps = ["00:00:59;28", "00:00:59;29", "00:01:00;02", "00:01:00;03"]
    ratings = bo.read_ratings(pd.DataFrame({"time": stamps, "value": [1, 2, 3, 4]}), rate=29.97)
    np.testing.assert_allclose(ratings.times() * 29.97, [1798, 1799, 1800, 1801])


def test_whole_seconds_on_a_clock_are_not_frames():
    for step, count in (1, 25), (1, 150), (5, 40), (12, 40), (30, 9):
        stamps = clock("2020-01-01", "%H:%M:%S")(pd.Series(step * np.arange(count)))
        assert bo.read_ratings(pd.DataFrame({"time": stamps, "value": 1})).step == step


@pytest.mark.parametrize("offset", [0, 0.013, 0.25])
@pytest.mark.parametrize("order", ["trace", "time", "any"])
def test_sessions_are_never_merged(table, offset, order):
    both = table[:120].assign(run=np.repeat([1, 2], 60), rater="1")
    both["time"] += offset * (both["run"] - 1)
    both = {
        "trace": both,
        "time": both.sort_values("time"),
        "any": both.sample(120, random_state=0),
    }
    with pytest.raises(bo.InputError, match="'run' tells them apart"):
        bo.read_ratings(both[order])
    assert set(bo.read_ratings(both[order], split_by="run").length) == {60}
    if offset < 0.25 or order == "trace":  # Else nothing tells them from one trace at 4 Hz.
        with pytest.raises(bo.InputError, match=r"starts again|take turns"):
            bo.read_ratings(both[order].drop(columns="run"))


def test_columns_that_only_describe_a_trace_are_left_out(table):
    rng = np.random.default_rng(0)
    more = table.assign(scene=table["time"] // 8, high=table["value"] > 5, age=table["rater"] * 2)
    for rows in more, more.sample(frac=1, random_state=0), more.sort_values("value"):
        assert_same(bo.read_ratings(rows), bo.read_ratings(table))
    jittered = more.assign(time=more["time"] + rng.uniform(0, 0.4, len(more)))
    assert len(bo.read_ratings(jittered).traces) == 3


def test_rows_with_no_times_are_not_joined_end_to_end(table):
    rows = table.drop(columns="time").rename(columns={"rater": "vp"})
    with pytest.raises(bo.InputError, match="'vp' tells them apart"):
        bo.read_ratings(rows, rate=2)
    assert_same(bo.read_ratings(rows, rate=2, columns={"rater": "vp"}), bo.read_ratings(table))


def only_changes(table):
    by_trace = table.groupby(["recording", "rater"], observed=True)["value"]
    return table[(by_trace.diff() != 0) | by_trace.diff(-1).isna()]


@pytest.mark.parametrize("rate", [2, 10, 25])
@pytest.mark.parametrize("points", [7, 2000])
def test_a_log_of_changes_is_the_trace_that_it_logs(rate, points):
    table = bo.simulate(2, 3, 100, rate).ratings.to_frame()
    table["value"] = (table["value"] / 200 * points).round()
    assert_same(bo.read_ratings(only_changes(table), time_unit="s"), bo.read_ratings(table))


def test_key_presses_hold():
    presses = pd.DataFrame({"time": [0, 7.3, 9.1, 20.4, 21, 30], "value": [1, 3, 2, 5, 4, 2]})
    ratings = bo.read_ratings(presses)
    assert np.bincount(ratings.values.astype(int)).tolist() == [0, 73, 114, 18, 90, 6]


def test_real_gaps_stay_gaps(table):
    time = table["time"]
    away = time.between(3, 6) | time.between(12, 14) | time.between(20, 26)
    for values in table["value"], table["value"].round(), np.sin(time / 3), time % 1.5:
        ratings = bo.read_ratings(table.assign(value=values)[~away])
        assert np.isnan(ratings.values).sum() == away.sum()
    assert not np.isnan(bo.read_ratings(table[~away], hold=True).values).any()


def test_traces_that_are_nearly_all_gaps_or_one_frame(table):
    stray = table.assign(time=table["time"].mask(table.index == 59, 2950))
    with pytest.raises(bo.InputError, match=r"row 60: this follows a gap of 2921 s"):
        bo.read_ratings(stray)
    assert len(bo.read_ratings(stray, hold=False).traces) == 3
    with pytest.raises(bo.InputError, match="180 of 180 traces are a single frame"):
        bo.read_ratings(table.assign(rater=table.index))


def test_raters_who_pressed_start_at_different_moments(table):
    late = table.assign(time=since("2024-05-01 10:00")(table["time"] + 4 * table["rater"].map(int)))
    with pytest.raises(bo.InputError, match="start 4 s apart"):
        bo.read_ratings(late)
    assert_same(bo.read_ratings(late, zero_time=True), bo.read_ratings(table))
    assert bo.read_ratings(late, zero_time=False).start.tolist() == [0, 4, 8]


def test_a_raters_file_is_neither_lost_nor_counted_twice(table, tmp_path):
    for rater, own in table.groupby("rater"):
        own.to_csv(tmp_path / f"a_{rater}.csv", index=False)
    (tmp_path / "notes.txt").write_text("Rated in May, by three students.\n")
    (tmp_path / "groups.csv").write_text("recording,group\na,1\n")
    assert_same(bo.read_ratings(tmp_path), bo.read_ratings(table))
    table[:60].assign(rater="4").to_csv(tmp_path / "a_4.csv", index=False)
    with pytest.raises(bo.InputError, match="identical ratings"):
        bo.read_ratings(tmp_path)
    (tmp_path / "a_4.csv").write_text("Sorry, my export failed.\n")
    with pytest.raises(bo.InputError, match=r"a_4\.csv.*named like the rating files"):
        bo.read_ratings(tmp_path)


def test_a_raters_column_is_not_lost(table):
    wide = pd.DataFrame(matrix(table).T, columns=["ash", "Level", "cedar"])
    with pytest.raises(bo.InputError, match="'ash' seems to hold ratings"):
        bo.read_ratings(wide.assign(time=wide.index))


@pytest.mark.parametrize(
    ("names", "recordings", "dimensions"),
    [
        ("fear_1 fear_2 joy_1 joy_2", "fear_1 fear_2 joy_1 joy_2", "rating"),
        ("power_ballad stress_test", "power_ballad stress_test", "rating"),
        ("fear_arousal fear_valence", "fear", "arousal valence"),
        ("a_liking a_tension", "a", "liking tension"),
        ("fear/a joy/b", "a b", "rating"),
        ("fear/a joy/a", "a", "fear joy"),
        ("arousal/low_valence valence/low_valence", "low_valence", "arousal valence"),
    ],
)
def test_words_in_paths(tmp_path, names, recordings, dimensions):
    for name in names.split():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.csv").write_text("time,ash,birch\n0,1,2\n1,2,3\n")
    ratings = bo.read_ratings(tmp_path)
    assert (ratings.recordings, ratings.dimensions) == (recordings.split(), dimensions.split())


def test_a_rest_is_found_inside_the_scale_only(table):
    resting = table.assign(value=table["value"].mask(table["time"] % 10 < 3, 5))
    ratings = bo.read_ratings(resting)
    assert ratings.resample(1).smooth(2).select(raters=["1"]).neutral == 5
    assert bo.fit_em(ratings, 2).states == 2
    assert bo.read_ratings(resting, neutral=False).neutral is None
    assert bo.read_ratings(resting.replace({"value": {5: 1.0}})).neutral is None
    assert bo.read_ratings(table.round({"value": 0})).neutral is None


def test_a_fault_of_ours_is_not_blamed_on_the_file(table, tmp_path, monkeypatch):
    table.to_csv(tmp_path / "a.csv")
    monkeypatch.setattr(cells, "find_layout", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bo.read_ratings(tmp_path / "a.csv")


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_runs_of_text_are_those_of_a_plain_comparison(kind):
    rng = np.random.default_rng(0)
    # Cells that differ only in where they end, in one letter, or in being there at all.
    cells = rng.choice(np.array(["a", "aa", "ab", "ba", "é", "", None]), 400)
    cells = cells.repeat(rng.choice([1, 2, 63, 64, 65, 200], 400))
    whole, cuts = pa.array(cells, kind), [0, 0, 1, 5000, 5001, len(cells)]
    starts, heads = run_starts(pa.chunked_array([whole[a:b] for a, b in pairwise(cuts)]))
    filled = np.array([cell or "" for cell in cells])
    assert {*starts} == {*cuts[:-1], *np.flatnonzero(filled[1:] != filled[:-1]) + 1}
    assert heads.to_pylist() == filled[starts].tolist()
