"""Tables as people save them."""

import contextlib
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesord as bo

ROWS = [
    (clip, rater, t / 2, round((-1) ** t * (t + len(rater)) / 4, 2))
    for clip in ("café", "NA")
    for rater in ("007", "7")
    for t in range(6)
]
TABLE = pd.DataFrame(ROWS, columns=["recording", "rater", "time", "value"])
CLEAN = TABLE.to_csv(index=False)


def read(tmp_path, content, name="ratings.csv", **options):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return bo.read_ratings(path, **options)


def rows(ratings):
    return sorted(
        ratings.to_frame()[["recording", "rater", "time", "value"]].itertuples(False, None)
    )


VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "quoted": TABLE.to_csv(index=False, quoting=1),
    "an index": TABLE.to_csv(),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "spaces": CLEAN.replace(",", " , "),
    "other names": CLEAN.replace("recording,rater,time,value", "Clip,Annotator ID,Time (s),RATING"),
    "title and empty rows": "Ratings over time\n\n"
    + CLEAN.replace("\nNA,7,0.0", "\n\n,,,\nNA,7,0.0")
    + "\n \n",
    "header again": CLEAN.replace("\nNA,007,0.0", "\nrecording,rater,time,value\nNA,007,0.0"),
    "clock": TABLE.assign(time=TABLE["time"].map("00:00:{:06.3f}".format)).to_csv(index=False),
    "milliseconds": TABLE.assign(time=TABLE["time"] * 1000)
    .rename(columns={"time": "time_ms"})
    .to_csv(index=False),
    "typeset minus": CLEAN.replace("-", "\u2212"),
    "wide by rater": TABLE.pivot(index=["recording", "time"], columns="rater", values="value")
    .assign(Mean=0)
    .to_csv(),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_read_like_the_clean_file(tmp_path, name):
    assert rows(read(tmp_path, VARIANTS[name])) == sorted(ROWS)


def test_a_lone_symbol_in_utf8_is_not_taken_for_windows_text(tmp_path):
    text = "recording,start,end,value\n" + "talk,0,1,\u22122\n" + "talk,1,2,1\n"
    assert read(tmp_path, text).values.tolist() == [-2, 1]


def test_columns_that_could_mislead(tmp_path):
    seconds = read(
        tmp_path, "video_time,frame_no,session,Max,Ann\n0,0,2,1,3\n0.5,15,2,4,2\n1,30,2,2,2\n"
    )
    assert (seconds.rate, seconds.raters) == (2, ["Ann", "Max"])
    assert read(tmp_path, "time_ms;value\n0;0,5\n500;1,5\n1.000;2\n1.500;1\n").rate == 2
    assert read(tmp_path, "time_ms;value\n0;1\n1.500;2\n3.000;1\n").step == 1.5
    for header in "start,end,timestamp", "onset,duration,elapsed":
        spans = read(tmp_path, header + ",value\n0,2,0.7,1\n2,4,0.4,3\n").spans
        assert spans.tolist() == [[0, 2], [2, 4 if "end" in header else 6]]


def test_spare_separators_go_to_the_recording(tmp_path):
    read(tmp_path, "time,value\n0,1\n", "p1_sad_clip.csv")
    assert bo.read_ratings(tmp_path / "{rater}_{recording}.csv").recordings == ["sad_clip"]


def test_a_sheet_for_each_rater(tmp_path):
    with pd.ExcelWriter(tmp_path / "film.xlsx") as book:
        for rater in "ann", "bob":
            TABLE[["time", "value"]][:6].to_excel(book, sheet_name=rater, index=False)
    ratings = bo.read_ratings(tmp_path / "{recording}.xlsx")
    assert (ratings.recordings, ratings.raters) == (["film"], ["ann", "bob"])


def test_other_containers(tmp_path):
    TABLE.to_parquet(tmp_path / "a.parquet")
    TABLE.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    for name in "a.parquet", "a.xlsx", "a.csv.gz":
        assert rows(bo.read_ratings(tmp_path / name)) == sorted(ROWS)


def test_a_path_pattern_and_a_folder(tmp_path):
    (tmp_path / "Arousal").mkdir()
    for (recording, rater), trace in TABLE.groupby(["recording", "rater"]):
        trace[["time", "value"]].to_csv(tmp_path / f"Arousal/{recording}_{rater}.csv", index=False)
    ratings = bo.read_ratings(tmp_path / "{dimension}/{recording}_{rater}.csv")
    assert rows(ratings) == sorted(ROWS) and ratings.dimensions == ["arousal"]
    with pytest.raises(bo.InputError, match="pattern such as"):
        bo.read_ratings(tmp_path)


def test_indexes_and_means_never_become_raters():
    values = np.random.default_rng(0).normal(size=(30, 3)).round(3)
    table = pd.DataFrame(values, columns=list("abc")).assign(
        time=np.arange(30) / 4, k=np.arange(30), overall=values.mean(1).round(3)
    )
    ratings = bo.read_ratings(table)
    assert ratings.raters == ["a", "b", "c"]
    assert "'k'" in repr(ratings) and "'overall'" in repr(ratings)


REFUSALS = {
    r"row 4, column 'value': '1.2.5' is not a number": CLEAN.replace("1.0,1.25", "1.0,1.2.5", 1),
    r"row 4: the time 1e\+12": CLEAN.replace("1.0,1.25", "1e12,1.25", 1),
    r"row 3, column 'rater' is empty": CLEAN.replace("007,0.5", ",0.5", 1),
    r"may be milliseconds": TABLE.assign(time=TABLE["time"] * 1000).to_csv(index=False),
    r"no header row with a time column": CLEAN.replace("time", "Zeit"),
    r"'pp' tells them apart": "pp,time,valence\n1,0,1\n1,1,2\n1,2,3\n2,0,9\n2,1,8\n2,2,7\n",
    r"time starts again at row 8": TABLE[["time", "value"]][:12].to_csv(index=False),
    r"wall clock": "rater,time,value\na,1700000000,1\na,1700000001,2\nb,1700000900,1\n",
    r"two columns named 'a'": "time,a,a\n0,1,2\n",
    r"only in letter case": CLEAN.replace("NA,7", "na,7"),
    r"'trial' tells them apart": pd.concat(
        [TABLE.assign(trial=1), TABLE.assign(trial=2, value=0)]
    ).to_csv(index=False),
    r"more cells than the header": "time,value\n0,1,5\n1,2,5\n",
    r"decimals or thousands": 'time,value\n0,"1,234"\n1,"2,500"\n',
    r"row 2: the value inf": "time,value\n0,inf\n1,2\n",
    r"is empty": "",
    r"no ratings": "time,value\n",
    r"'who' tells them apart": "start,end,who,value\n0,5,x,1\n2,6,y,2\n7,8,x,1\n9,10,x,1\n",
    r"does not end after": "start,end,value\n3,1,2\n",
    r"'loud' is neither a number nor": "start,end,value\n0,1,low\n1,2,loud\n",
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals_name_the_file_and_the_cause(tmp_path, message):
    with pytest.raises(bo.InputError, match=message) as refusal:
        read(tmp_path, REFUSALS[message])
    assert "ratings.csv" in str(refusal.value)


def test_options_resolve_what_is_ambiguous(tmp_path):
    table = TABLE.assign(time=TABLE["time"] * 1000 + 5000).rename(columns={"time": "Zeit"})
    assert rows(
        read(tmp_path, table.to_csv(), columns={"time": "Zeit"}, time_unit="ms", zero_time=True)
    ) == sorted(ROWS)
    words = read(
        tmp_path, "start,end,value\n0,1,Loud\n1,2,soft\n", categories=["soft", "plain", "loud"]
    )
    assert words.values.tolist() == [2, 0]
    split = read(tmp_path, REFUSALS["'who' tells them apart"], split_by="who")
    assert split.recordings == ["ratings/x", "ratings/y"] and set(split.traces["source"]) == {
        "ratings"
    }
    with pytest.raises(bo.InputError, match="outside the scale"):
        read(tmp_path, CLEAN, scale=(0, 1))


CELLS = st.sampled_from(
    [
        "",
        "0",
        "1",
        "2",
        "2.5",
        "-3",
        "1,5",
        "1e400",
        "nan",
        "1:30",
        "low",
        "HIGH",
        "x",
        '"',
        "\0",
        "1e12",
        "%%%%",
        " ",
    ]
)
HEADERS = st.sampled_from(
    [
        "time",
        "start",
        "end",
        "value",
        "rater",
        "recording",
        "dimension",
        "arousal",
        "a",
        "",
        "#",
        "Second",
        "jstime",
    ]
)


@settings(max_examples=400)
@given(
    st.lists(HEADERS, max_size=5),
    st.lists(st.lists(CELLS, max_size=6), max_size=6),
    st.sampled_from(",;\t "),
    st.sampled_from(["time value", "start end value", "time", ""]),
)
def test_any_table_ends_in_a_result_or_our_error(
    tmp_path_factory, header, body, delimiter, opening
):
    text = "\n".join(delimiter.join(row) for row in [opening.split() + header, *body])
    with contextlib.suppress(bo.InputError):
        ratings = read(tmp_path_factory.getbasetemp(), text)
        assert np.isfinite(ratings.to_frame()[["time", "value"]]).all().all() and ratings.step > 0


@given(
    st.binary(max_size=60),
    st.sampled_from([".csv", ".csv.gz", ".xlsx", ".parquet", ".eaf", ".TextGrid", ".annotation"]),
)
def test_any_bytes_end_in_a_result_or_our_error(tmp_path_factory, content, suffix):
    with contextlib.suppress(bo.InputError):
        assert len(read(tmp_path_factory.getbasetemp(), content, f"bytes{suffix}").values)


def test_a_quoted_cell_may_hold_line_breaks_and_commas(tmp_path):
    text = "time,value,note\n" + "".join(f'{t},{t % 3},"see\n7,8,so"\n' for t in range(20))
    assert read(tmp_path, text).values.tolist() == [t % 3 for t in range(20)]


@pytest.mark.parametrize("order", [["recording", "rater"], ["time"]])
def test_a_long_file_reads_like_a_short_one(tmp_path, monkeypatch, order):
    monkeypatch.setattr("bayesord.io.numbers.LONG", 0)
    text = TABLE.sort_values(order).to_csv(index=False)
    assert rows(read(tmp_path, text)) == sorted(ROWS)
    with pytest.raises(bo.InputError, match="column 'rater' is empty"):
        read(tmp_path, text.replace("007,0.5", ",0.5", 1))
