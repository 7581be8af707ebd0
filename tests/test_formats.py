"""The files that rating tools write, and those that we write for them."""

import contextlib
import json
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from conftest import likert_table, long_table, missing
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr

import bayesord as bo

CARMA = (
    '"Time of Rating","2021-03-04 10:22:01"\nMultimedia File,clip.mp4\nLower '
    "Label,calm\nUpper Label,active\n"
    "Minimum Value,-100\nMaximum Value,100\nNumber of Steps,9\nSecond,Rating\n"
    '"%%%%%%","%%%%%%"\n1,12.5\n2,NaN\n3,-4\n'
)
DARMA = (
    "Time of Rating,x\nMultimedia File,clip.mp4,60\nMagnitude,1000\n"
    "Second,Communion,Agency,Button\n%%%%%%,%%%%%%,%%%%%%,%%%%%%\n0.5,10,20,0\n1,11,21,1\n"
)
NOVA = (
    '<annotation><info ftype="ASCII"/><meta annotator="ann"/><scheme name="arousal" '
    'type="CONTINUOUS" sr="25" min="0" max="1"/></annotation>'
)
PAGAN = (
    "OriginalName,DatabaseName,Participant,SessionID,Timestamp,VideoTime,Value\nv - "
    "9.1,d,p,s,1,0,0\nv - 9.1,d,p,s,2,200,3\nv - 9.1,d,p,s,3,300,0\nv - 9.1,d,p,t,4,0,0\n"
)
LAYOUTS = {
    "carma": ({"clip_p1.csv": CARMA}, ["clip p1 rating 1 12.5", "clip p1 rating 3 -4"]),
    "darma": (
        {"p1.csv": DARMA},
        [
            "clip p1 Agency 0.5 20",
            "clip p1 Agency 1 21",
            "clip p1 Communion 0.5 10",
            "clip p1 Communion 1 11",
        ],
    ),
    "recola": (
        {
            "arousal/P16.csv": "time;FM1 ;FF1\n0.00;0.1;0.2\n",
            "valence/P16.csv": "time;FM1 \n0.00;0.3\n",
        },
        ["P16 FF1 arousal 0 0.2", "P16 FM1 arousal 0 0.1", "P16 FM1 valence 0 0.3"],
    ),
    "muse": (
        {"arousal/23.csv": "timestamp,1\n500,5\n1000,6\n1500,8\n"},
        ["23 1 arousal 0.5 5", "23 1 arousal 1 6", "23 1 arousal 1.5 8"],
    ),
    "semaine": (
        {"R1S2TUCPoDA.txt": "0.02 0.9\n", "R1S2TUCPoDA2.txt": "0.02  0.1\n0.04  0.2\n"},
        ["S2TUCPo R1 arousal 0.02 0.1", "S2TUCPo R1 arousal 0.04 0.2"],
    ),
    "nova": (
        {"s1/arousal.annotation": NOVA, "s1/arousal.annotation~": "0.5;1\n0.6;1\n"},
        ["s1 ann arousal 0 0.5", "s1 ann arousal 0.04 0.6"],
    ),
    "msp": (
        {"Valence/MSP-Conversation_0021_1_001.csv": CARMA.replace("3,-4", "3,-4,")},
        ["MSP-Conversation_0021_1 001 valence 1 12.5", "MSP-Conversation_0021_1 001 valence 3 -4"],
    ),
    "pagan": (
        {"log.csv": PAGAN},
        [
            "v p rating 0 0",
            "v p rating 0.1 0",
            "v p rating 0.2 3",
            "v p rating 0.3 3",
            "v p#2 rating 0 0",
        ],
    ),
}


def lay_out(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_folder_of_each_layout(tmp_path, name):
    files, expected = LAYOUTS[name]
    ratings = bo.read_ratings(lay_out(tmp_path, files))
    assert [
        "{} {} {} {:g} {:g}".format(*row) for row in ratings.to_frame().itertuples(False)
    ] == expected
    stated = {"carma": (-100, 100), "darma": (-1000, 1000), "nova": (0, 1)}
    assert name not in stated or set(ratings.scales.values()) == {stated[name]}


@settings(max_examples=250)
@given(
    st.sampled_from(list(LAYOUTS)),
    st.integers(0, 300),
    st.integers(0, 12),
    st.sampled_from(["", "\n", ",", "x", "-", "0", '"', "9e99", ";"]),
)
def test_a_damaged_file_ends_in_a_result_or_our_error(tmp_path_factory, name, at, length, text):
    files = {
        path: old[: at % len(old)] + text + old[at % len(old) + length :]
        for path, old in LAYOUTS[name][0].items()
    }
    with contextlib.suppress(bo.InputError):
        assert np.isfinite(
            bo.read_ratings(lay_out(tmp_path_factory.mktemp("damaged"), files)).to_frame()["time"]
        ).all()


def test_older_msp_labels(tmp_path):
    turn = {"Conversation_Part": "MSP-Conversation_0021_1", "Start_Time": 1.5, "End_Time": 4}
    files = {
        "segments.json": json.dumps({"t": turn}),
        "votes.csv": (
            "FileName,EmoClass_Major\nt.wav,Sad\nt.wav,Sad\nt.wav,Other-bored\nt.wav,Happy\n"
        ),
    }
    turns = bo.read_msp_turns(lay_out(tmp_path, files)).merge(
        bo.read_msp_categories(tmp_path / "votes.csv")
    )
    assert turns.iloc[0].tolist() == ["t", "MSP-Conversation_0021_1", 1.5, 4, "sad", 0.5]


@pytest.mark.parametrize("fit", [bo.fit_em, bo.fit_paper])
def test_case_as_published_gives_the_same_labels(data, case, fit):
    original = bo.read_ratings(data / "case/original", recordings=list("12345678"))
    tidy = bo.read_ratings(case.select(raters=case.raters[:3]).to_frame())
    pd.testing.assert_frame_equal(
        fit(original).labels().iloc[:, 2:], fit(tidy).labels().iloc[:, 2:]
    )


def test_green_follows_its_true_signal(data):
    for task in "AB":
        ratings = bo.read_ratings(data / f"green/raw/Task{task}_ann{{rater}}.csv")
        truth = bo.read_ratings(data / f"green/truth/Task{task}_normalized_10hz.csv")
        ratings = ratings.shift(bo.estimate_lag(ratings, truth))
        mean = ratings.to_frame().groupby("time")["value"].mean()
        signal = np.interp(mean.index, truth.times(), truth.values)
        assert (
            spearmanr(bo.fit_em(ratings).consensus()["expected"], signal)[0]
            > spearmanr(mean, signal)[0] - 0.02
        )


def test_forrests_words_survive(data):
    with pytest.raises(bo.InputError, match="'character' tells them apart"):
        bo.read_ratings(data / "forrest/av1{rater}.csv")
    labels = bo.fit_em(
        bo.read_ratings(data / "forrest/av1{rater}.csv", split_by="character", drop_conflicts=True)
    ).labels()
    given = pd.read_csv(data / "forrest/av1o02.csv").assign(recording=lambda t: t["character"])
    both = labels.query("rater == 'o02' and dimension == 'arousal'").merge(
        given, on=["recording", "start", "end"]
    )
    assert len(both) > 0.8 * len(given) and (both["label"].astype(str) == both["arousal"]).all()


def test_relative_traces_are_not_pooled():
    steps = np.repeat([0.0, 1, 2, 1], 30) + np.random.default_rng(0).normal(0, 0.05, 120)
    table = long_table({("a", "p"): steps, ("b", "p"): 40 * steps - 300})
    log = pd.DataFrame(
        {
            "OriginalName": table["recording"],
            "Participant": "p",
            "SessionID": "s",
            "Timestamp": 0,
            "VideoTime": table["time"] * 1000,
            "Value": table["value"],
        }
    )
    fit = bo.fit_em(bo.read_ratings(log))
    assert fit.state.tolist() == [*np.repeat([0, 1, 2, 1], 30)] * 2
    np.testing.assert_allclose(
        fit.levels().query("recording == 'b'")["mean"], [-300, -260, -220], atol=2
    )


def test_real_elan_and_praat_files_have_no_rating_tier(data):
    paths = [
        path for path in (data / "elan-praat").rglob("*") if path.suffix in (".eaf", ".TextGrid")
    ]
    assert len(paths) == 15
    for path in paths:
        with pytest.raises(bo.InputError, match="has no rating tier"):
            bo.read_ratings(path)


@pytest.fixture
def fit():
    table = likert_table(recordings=1).replace({"rater": {"b": 'é "<&>'}})
    return bo.fit_em(bo.read_ratings(table[table.index % 7 > 0], scale=(-3, 3)))


def expected_runs(fit):
    return sorted(
        (f"{r.dimension}@{r.rater}", round(r.start, 3), round(r.end, 3), r.label)
        for r in fit.runs().itertuples()
    )


def test_praat_opens_our_textgrid(fit, tmp_path):
    if not shutil.which("praat"):
        missing("Praat is not installed")
    fit.write_labels(tmp_path / "labels.TextGrid")
    script = (
        'Read from file: "labels.TextGrid"\nDown to Table: "no", 6, "yes", "no"\nSave '
        'as tab-separated file: "table.tsv"\n'
    )
    (tmp_path / "list.praat").write_text('Text writing preferences: "UTF-8"\n' + script)
    subprocess.run(["praat", "--run", "--no-pref-files", tmp_path / "list.praat"], check=True)
    table = pd.read_csv(tmp_path / "table.tsv", sep="\t", quoting=3).round(3)
    assert sorted(table[["tier", "tmin", "tmax", "text"]].itertuples(False, None)) == expected_runs(
        fit
    )


def test_a_plain_xml_parser_opens_our_elan_file(fit, tmp_path):
    fit.write_labels(tmp_path / "labels.eaf")
    root = ElementTree.parse(tmp_path / "labels.eaf").getroot()
    slots = {
        slot.get("TIME_SLOT_ID"): int(slot.get("TIME_VALUE")) / 1000
        for slot in root.iter("TIME_SLOT")
    }
    found = [
        (
            tier.get("TIER_ID"),
            slots[a.get("TIME_SLOT_REF1")],
            slots[a.get("TIME_SLOT_REF2")],
            a.findtext("ANNOTATION_VALUE"),
        )
        for tier in root.iter("TIER")
        for a in tier.iter("ALIGNABLE_ANNOTATION")
    ]
    assert sorted(found) == expected_runs(fit)


@pytest.mark.parametrize("suffix", [".eaf", ".TextGrid"])
def test_tiers_read_back(fit, tmp_path, suffix):
    fit.write_labels(tmp_path / f"labels{suffix}")
    assert expected_runs(bo.fit_em(bo.read_ratings(tmp_path / f"labels{suffix}"))) == expected_runs(
        fit
    )


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    fit = bo.fit_em(
        bo.read_ratings(long_table({("=1+1", "@a"): [-1.5, -2.5], ("-x", "-3"): [-4.0, 1]}))
    )
    for suffix in "csv", "parquet":
        fit.write_labels(tmp_path / f"labels.{suffix}")
    table = pd.read_csv(tmp_path / "labels.csv", dtype=str)
    assert table[["recording", "rater", "value"]].to_numpy()[::2].tolist() == [
        ["'-x", "-3", "-4"],
        ["'=1+1", "'@a", "-1.5"],
    ]
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "labels.parquet"), fit.labels())
