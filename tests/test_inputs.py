"""Small made-up files in the shapes of published ones, each with its right result."""

import ast
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesord as bo
from bayesord.cli import main

INPUTS = Path(__file__).parent / "inputs"
THREE = ["ash", "birch", "cedar"]
NUMBERED = ["Rater 1", "Rater 2", "Rater 3"]


def read(name, **options):
    return bo.read_ratings(INPUTS / name, **options)


def facts(ratings):
    return {
        "recordings": ratings.recordings,
        "raters": ratings.raters,
        "dimensions": ratings.dimensions,
        "traces": len(ratings.traces),
        "frames": set(ratings.length),
        "gaps": np.isnan(ratings.values).sum(),
        "rate": ratings.rate,
        "times": (ratings.times().min(), ratings.times().max()),
        "scales": set(ratings.scales.values()),
        "relative": ratings.relative,
        "values": ratings.values.tolist(),
        "first values": ratings.values[ratings.frames(0)].tolist(),
        "held values": ratings.values[np.diff(ratings.values, prepend=np.inf) != 0].tolist(),
        "spans": None if ratings.spans is None else ratings.spans.tolist(),
        "step": ratings.step,
        "categories": ratings.categories,
    }


PLUS_MINUS = {"frames": {8}, "first values": [1, 1, 0, 0] * 2, "categories": {"rating": ["-", "+"]}}
FRAMED = {"raters": THREE, "frames": {100}, "times": (0, 3.96)}
CLIP = {"recordings": ["clip"], "raters": ["ash", "birch"]}
DARMA = CLIP | {"dimensions": ["Agency", "Communion"], "scales": {(-1000, 1000)}}
ELAN = {"dimensions": ["arousal"], "values": [1, 2], "spans": [[0, 1], [1, 2]]}
NOVA = {"values": [0.1, 0.2, 1e-5, -0.3, 0.4], "rate": 25, "times": (0.04, 0.2)}
# The input, its options, what must be read, and a note that must be there.
RIGHT = [
    ("missing_code.csv", {"missing": [99]}, {"raters": THREE, "gaps": 6}, ""),
    ("change_only.csv", {}, {"frames": {240}, "gaps": 0}, "each value holds"),
    (
        "emotion_in_name",
        {},
        {"recordings": ["amusement_1", "fear_1", "neutral_1"], "dimensions": ["arousal"]},
        "",
    ),
    ("first_names.csv", {}, {"raters": ["Joy", "birch", "cedar"], "dimensions": ["rating"]}, ""),
    ("odd_file_names/{recording}_{rater}.csv", {}, {"raters": ["ash", "cedar"]}, "harbour-birch"),
    (
        "column_named_for_rater/{recording}_by_{rater}.csv",
        {},
        {"dimensions": ["rating"], "recordings": ["harbour", "market"], "raters": THREE},
        "",
    ),
    ("plus_minus.csv", {"categories": ["-", "+"]}, PLUS_MINUS, ""),
    ("plus_minus.csv", {}, PLUS_MINUS, ""),
    (
        "second_time_columns.csv",
        {},
        {"raters": NUMBERED, "categories": {"arousal": list("12345"), "valence": ["-", "+"]}},
        "End Time (scans",
    ),
    ("time_of_day.csv", {"zero_time": True}, {"raters": THREE, "times": (0, 31.5)}, ""),
    ("past_midnight.csv", {}, {"frames": {64}, "gaps": 0}, ""),
    ("pagan_bounded.csv", {}, {"relative": False, "scales": {(-100, 100)}}, "GTrace"),
    ("pagan_btrace.csv", {}, {"held values": [0, 1, 2, 3, 2, 3], "relative": True}, "BTrace"),
    ("pagan_test_mode.csv", {}, {"held values": [0, 1, 2, 3, 4, 3, 2], "gaps": 0}, "RankTrace"),
    ("pagan_test_mode.csv", {"scale": (-9, 9)}, {"relative": False}, "GTrace"),
    ("elan_seconds.txt", {}, {"step": 2.5, "times": (0, 27.5), "raters": ["ash", "birch"]}, ""),
    (
        "elan_unaligned.eaf",
        {},
        {"values": [1, 5, 2, 3], "spans": [[0, 0.5], [0.5, 1], [1, 2], [2, 3]]},
        "",
    ),
    ("elan_two_dimensions.eaf", {}, {"raters": ["ash"], "dimensions": ["hostility", "warmth"]}, ""),
    (
        "elan_participants.eaf",
        {},
        {"raters": ["ash"], "recordings": ["clip/Child", "clip/Mother"]},
        "",
    ),
    ("negative_start.TextGrid", {}, {"times": (-0.5, 2)}, ""),
    ("carma_with_mean", {}, CLIP, "'Mean'"),
    ("carma_with_mean/{recording}_{rater}.csv", {}, CLIP, "'Mean'"),
    ("darma_with_mean", {}, DARMA, "'Mean'"),
    ("darma_with_mean/{recording}_{rater}.csv", {}, DARMA, "'Mean'"),
    (
        "carma_emotion_names",
        {},
        CLIP | {"recordings": ["anger_01", "joy_02"], "dimensions": ["rating"]},
        "",
    ),
    ("carma_2014", {}, {"recordings": ["harbour"], "raters": THREE, "scales": {(-100, 100)}}, ""),
    ("nova_two_clips", {}, {"recordings": ["clip1", "clip2"]}, ""),
    ("datetimes.csv", {}, {"raters": THREE, "rate": 10, "times": (0.1, 3)}, ""),
    ("timedeltas.csv", {}, {"raters": THREE, "frames": {9}, "step": 2.5}, ""),
    ("timecode.csv", {"rate": 25}, FRAMED, ""),
    ("frame_numbers.csv", {"rate": 25}, FRAMED, ""),
    ("no_time_column.csv", {"rate": 2}, {"raters": "501 502 503 504".split(), "frames": {18}}, ""),
    (
        "row_for_each_rater",
        {},
        {"recordings": ["7"], "raters": THREE, "traces": 6, "rate": 2, "times": (10, 21.5)},
        "",
    ),
    (
        "row_for_each_recording.csv",
        {},
        {"recordings": list("1234"), "traces": 4, "rate": 2, "times": (0, 11.5)},
        "",
    ),
    (
        "bids",
        {},
        {"raters": THREE, "recordings": ["Harbour"], "dimensions": ["Calm"]}
        | {"frames": {30}, "rate": 2},
        "",
    ),
    ("one_empty_segment.csv", {}, {"raters": NUMBERED, "frames": {11}}, "row 6"),
    ("pagan_overlapping_exports", {}, {"raters": THREE, "traces": 3}, "counts once"),
    ("pagan_second_session", {}, {"raters": ["ash", "ash#2", "birch"]}, ""),
    (
        "pagan_comma_in_title.csv",
        {},
        {"recordings": ["Hello, world (abc)"], "raters": ["A"], "held values": [0, 1, 2]},
        "",
    ),
    ("carma_ash.xlsx", {}, {"recordings": ["clip"], "scales": {(-100, 100)}, "frames": {20}}, ""),
    ("darma_combined.csv", {}, DARMA, ""),
    ("nova_cp1252", {}, NOVA | {"raters": ["Jürgen"]}, ""),
    ("nova_export.csv", {}, NOVA, "confidence"),
    ("elan_no_header.txt", {}, {"dimensions": ["arousal"], "frames": {12}, "step": 2.5}, ""),
    ("elan_licence.eaf", {}, ELAN, ""),
    ("elan_no_schema.eaf", {}, ELAN, ""),
    ("elan_subdivided.eaf", {}, {"values": [1, 3, 2], "spans": [[0, 0.5], [0.5, 1], [2, 3]]}, ""),
    ("exponent.TextGrid", {}, {"times": (5e-5, 2), "raters": ["Jürgen"]}, ""),
    ("error_cell_in_title.xlsx", {}, {"values": [0, 1, 2, 3, 4] * 4}, "above the header"),
]


@pytest.mark.parametrize(("name", "options", "expected", "note"), RIGHT, ids=[r[0] for r in RIGHT])
def test_the_right_result(name, options, expected, note):
    ratings = read(name, **options)
    assert {key: facts(ratings)[key] for key in expected} == expected
    assert note in " ".join(ratings.notes)


REFUSED = {
    "missing_code.csv": "row 22: the value 99 ",
    "unknown_columns.csv": "'ann', 'task' tell them apart",
    "two_sessions.csv": "'session' tells them apart",
    "time_of_day.csv": "never overlap",
    "timecode.csv": "rate=",
    "frame_numbers.csv": "rate=",
    "no_time_column.csv": "rate=",
    "clock_restarts.csv": "time starts again at row 8(?!.*(split|Rater))",
    "lists.json": "JSON, which is not read. Convert it to CSV",
}


@pytest.mark.parametrize("name", REFUSED)
def test_the_refusal(name):
    with pytest.raises(bo.InputError, match=REFUSED[name]):
        read(name)


@pytest.mark.parametrize(
    ("name", "traces"),
    [("missing_code.csv", 3), ("unknown_columns.csv", 6), ("two_sessions.csv", 2)],
)
def test_the_advice_works_as_it_is_written(name, traces, capsys):
    with pytest.raises(bo.InputError) as refusal:
        read(name)
    option, value, flags = re.search(r"(\w+)=(\S.*?) \((--.*?)\)", str(refusal.value)).groups()
    assert len(read(name, **{option: ast.literal_eval(value)}).traces) == traces
    assert main(["inspect", str(INPUTS / name), *shlex.split(flags)]) == 0
    assert f"{traces} traces" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "flags", "summary"),
    [
        ("no_time_column.csv", "--rate 2", "72 frames at 2 Hz"),
        ("frame_numbers.csv", "--frame-rate 25 --rate 5", "frames at 5 Hz"),
        ("first_names.csv", "--rate 1", "frames at 1 Hz"),
        ("first_names.csv", "--relative", "relative within each trace"),
        ("plus_minus.csv", "--categories - +", "- < +"),
    ],
)
def test_the_command_line(name, flags, summary, capsys):
    assert main(["inspect", str(INPUTS / name), *flags.split()]) == 0
    assert summary in capsys.readouterr().out


@pytest.mark.parametrize("code", [-9, -99, 999, 9999, -999.9, 55])
def test_other_codes_for_no_rating(code):
    table = pd.read_csv(INPUTS / "missing_code.csv").replace({"value": {99: code}})
    with pytest.raises(bo.InputError, match=f"the value {code} "):
        bo.read_ratings(table)
    np.testing.assert_array_equal(
        bo.read_ratings(table, missing=code).values, read("missing_code.csv", missing=99).values
    )


def test_the_bottom_of_a_bounded_scale_is_low():
    runs = bo.fit_em(read("pagan_bounded.csv")).runs()
    found = runs.groupby(["recording", "rater"], observed=True)["label"].agg(" ".join)
    assert set(found["brawl"]) == {"low medium high low"}
    assert set(found["meadow"]) == set(found["picnic"]) == {"low"}


def test_two_levels_take_two_labels():
    labels = bo.fit_em(read("two_levels.csv")).labels()
    assert labels.groupby(labels["value"] > 0)["label"].nunique().tolist() == [1, 1]
    assert labels["label"].nunique() == 2


def test_published_pagan_logs(data):
    violence = bo.read_ratings(data / "violence/logs.csv.gz")
    assert not violence.relative and violence.neutral is None
    some = violence.select(recordings=violence.recordings[:6]).resample(2)
    assert (bo.fit_em(some).state[some.values == -100] == 0).mean() > 0.999
    assert bo.read_ratings(data / "pagan/Raw_Audio_Logs.csv").relative


@pytest.mark.parametrize("corpus", ["case", "ceap"])
def test_a_resting_stick_is_medium(data, case, corpus):
    ratings = case if corpus == "case" else bo.read_ratings(data / "ceap/ratings.csv.gz")
    assert ratings.neutral == 5 and "raters rest at 5" in repr(ratings)
    assert (bo.fit_em(ratings).state[ratings.values == 5] == 1).mean() >= 0.97
