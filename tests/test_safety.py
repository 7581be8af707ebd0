"""Nothing of the user's is lost, nothing stale looks current, and failures get one line."""

import json
import os
import resource
import signal
import sys
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from test_cli import contents

import bayesord as bo
from bayesord import limits
from bayesord.cli import main
from bayesord.io.record import RECORD

EVERYTHING = "--format csv parquet eaf textgrid --windows 10 --pairs --runs"
PLAIN = {RECORD, "fit.nc"} | {
    f"{stem}.csv" for stem in ("labels", "consensus", "levels", "transitions", "status")
}
REPORT = "<!doctype html><title>Ordinal labels: bayesord report</title>"


@pytest.fixture(scope="module")
def fit():
    return bo.fit_em(bo.simulate(recordings=2, raters=2, seconds=40, rate=2).ratings)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch, fit):
    monkeypatch.chdir(tmp_path)
    bo.write_table(fit.ratings.to_frame(), "ratings.csv")
    return tmp_path


def convert(options=""):
    return main(f"convert ratings.csv -o out --no-report {options}".split())


def one_line(capsys):
    (line,) = [line for line in capsys.readouterr().err.splitlines() if not line.endswith("...")]
    return line


def names_in(folder):
    return {path.name for path in Path(folder).iterdir()}


@pytest.mark.parametrize(
    "arguments",
    [
        "convert ratings.csv --using saved -o saved",
        "convert ratings.csv --using saved/fit.nc -o link",
        "report saved -o ratings.csv",
        "report saved -o saved/fit.nc",
        "report saved -o page.html",
        "split words.csv -o ratings.csv",
        "split words.csv -o words.csv",
    ],
)
def test_commands_replace_neither_input_nor_another_kind(here, fit, capsys, arguments):
    fit.save("saved/fit.nc")
    Path("link").symlink_to("saved")
    Path("page.html").write_text("<!doctype html><title>My page</title>")
    Path("words.csv").write_text("word,start,end\none,0,1\n")
    before = contents(here)
    assert main(arguments.split()) == 2
    assert contents(here) == before and "Choose another" in one_line(capsys).replace(", or c", " C")


def test_calls_replace_only_their_own_kind(here, fit):
    for _ in range(2):
        fit.save("fit.nc")
        for name in "own.csv", "own.parquet", "own.eaf", "own.TextGrid":
            fit.write_labels(name)
    by_hand = next(Path("own").glob("*.eaf"))
    by_hand.write_text(by_hand.read_text().replace('AUTHOR="bayesord"', 'AUTHOR="me"'))
    Path("fit.csv").write_bytes(Path("fit.nc").read_bytes())
    before = contents(here)
    for call in (
        lambda: fit.save("ratings.csv"),
        lambda: fit.write_labels("ratings.csv"),
        lambda: fit.write_labels("own.eaf"),
        lambda: bo.write_table(fit.labels(), "ratings.csv"),
        lambda: bo.write_table(fit.levels(), "fit.csv"),
    ):
        with pytest.raises(bo.InputError, match="would be lost"):
            call()
    assert contents(here) == before


@pytest.mark.parametrize("recorded", [True, False])
def test_a_second_run_leaves_only_its_own_files_and_the_users(recorded):
    assert convert() == 0
    plain = names_in("out")
    assert convert(EVERYTHING) == 0 and plain >= PLAIN
    assert {"levels.parquet", "pairs.parquet", "labels"} < names_in("out")
    if recorded:
        assert main("evaluate out -o out".split()) == 0 and "pairs.csv" in names_in("out")
    else:  # As 0.1.0 left its folders.
        for name in names_in("out") - {"fit.nc"}:
            if name == RECORD or name.partition(".")[0] + ".csv" in plain - PLAIN:
                Path("out", name).unlink()
    Path("out/report.html").write_text(REPORT)
    mine = {"notes.txt": "mine", "comparisons.csv": "a,b\n1,2\n", "labels/mine.eaf": "<mine/>"}
    for name, text in mine.items():
        Path("out", name).write_text(text)
    assert convert() == 0
    assert names_in("out") == plain | {"notes.txt", "comparisons.csv", "labels"}
    assert names_in("out/labels") == {"mine.eaf"}
    assert all(Path("out", name).read_text() == text for name, text in mine.items())


def test_labels_corrected_by_hand_are_kept(capsys):
    assert convert("--format eaf") == 0
    corrected = next(Path("out/labels").iterdir())
    corrected.write_text(text := corrected.read_text().replace(">low<", ">high<"))
    assert convert("--format eaf") == 2 and "has been changed" in one_line(capsys)
    assert convert() == 0 and corrected.name in capsys.readouterr().out
    assert list(Path("out/labels").iterdir()) == [corrected] and corrected.read_text() == text


def test_a_users_file_with_an_outputs_name_stops_the_run_before_the_fit(monkeypatch, capsys):
    Path("out").mkdir()
    Path("out/labels.csv").write_text("recording,label\nclip1,happy\n")
    monkeypatch.setattr(bo, "fit_em", None, raising=False)
    assert convert() == 2 and "labels.csv is not an earlier result" in one_line(capsys)


def test_a_record_cannot_reach_outside_its_folder(here):
    assert convert() == 0
    record = json.loads(Path("out", RECORD).read_text())
    Path("kept.csv").write_bytes(Path("out/levels.csv").read_bytes())
    Path("out/up").symlink_to(here)
    for name in "../kept.csv", "up/kept.csv", str(here / "kept.csv"):
        record["files"][name] = record["files"]["levels.csv"]
    Path("out", RECORD).write_text(json.dumps(record))
    assert convert() == 0 and Path("kept.csv").exists()


@contextmanager
def files_of_at_most(size):
    """Writes past this size fail, as they do on a full disk."""
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limit[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)


@pytest.mark.parametrize("name", ["labels.csv", "labels.parquet", "labels.eaf", "labels.TextGrid"])
def test_a_full_disk_leaves_nothing(fit, name):
    with pytest.raises(bo.InputError, match="Cannot write to new"), files_of_at_most(300):
        fit.write_labels(f"new/{name}")
    assert not Path("new").exists()


def test_a_full_disk_while_saving_gets_one_line(capsys):
    assert convert() == 0  # Loads the kernels, and gives an earlier run to keep.
    before = contents(Path("out"))
    with files_of_at_most(Path("out/fit.nc").stat().st_size - 1):
        assert convert() == 2
    assert "Cannot write to out:" in one_line(capsys) and contents(Path("out")) == before


@pytest.mark.parametrize(
    ("failure", "status", "words"),
    [
        (lambda *_: bytearray(2**60), 2, "out of memory"),
        (lambda *_: signal.raise_signal(signal.SIGTERM), 143, "SIGTERM"),
        (lambda *_: signal.raise_signal(signal.SIGINT), 130, "interrupted"),
    ],
)
def test_a_stopped_run_gets_one_line_and_no_folder(monkeypatch, capsys, failure, status, words):
    monkeypatch.setattr(bo.Fit, "save", failure)
    # A test run that was started in the background ignores Ctrl-C.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert convert() == status and words in one_line(capsys)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert not Path("out").exists() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_closed_pipe_ends_a_command_quietly(monkeypatch, capsys):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert main(["inspect", "ratings.csv"]) == 141
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), writer)
    assert not capsys.readouterr().err


def test_frames_are_checked_against_free_memory(monkeypatch, capsys):
    monkeypatch.setattr(limits, "free_memory", lambda: 10**9)
    assert convert("--rate 500000") == 2 and "1.0 GB is free" in one_line(capsys)


def test_a_containers_limit_counts(here, monkeypatch):
    (here / "job/step").mkdir(parents=True)
    Path("own").write_text("0::/job/step\n")
    for name, text in {"max": "9000", "current": "5000", "stat": "file 1000\n"}.items():
        Path(f"job/memory.{name}").write_text(text)
        Path(f"job/step/memory.{name}").write_text("max" if name == "max" else text)
    monkeypatch.setattr(limits, "OWN_GROUPS", here / "own")
    monkeypatch.setattr(limits, "GROUPS", here)
    assert limits.free_memory() == 5000


def test_control_characters_in_names_give_valid_elan(fit):
    table = fit.ratings.to_frame().astype({"rater": str})
    table["rater"] = table["rater"].map({"rater1": "a\x01b", "rater2": "a\x02b"})
    bo.fit_em(bo.read_ratings(table), names=["l\x0bo", "m", "h"]).write_labels("x.eaf")
    page = ElementTree.parse(next(Path("x").iterdir()))
    assert [tier.get("TIER_ID") for tier in page.iter("TIER")] == [
        r"arousal@a\x01b",
        r"arousal@a\x02b",
    ]


@pytest.mark.parametrize("option", ["--method paper", "--states 4", "--seed 1", "--draws 10"])
def test_options_that_contradict_a_saved_fit_are_refused(fit, capsys, option):
    fit.save("saved/fit.nc")
    assert convert(f"--using saved {option}") == 2 and "contradicts" in one_line(capsys)
    assert main(f"evaluate saved {option}".split()) == 2


def test_a_saved_fit_repeats_its_preparation_before_the_turns(capsys):
    Path("turns.csv").write_text("recording,start,end\nclip1,0,15\nclip1,15,30\nclip2,0,30\n")
    assert convert("--lag 3 --rate 1 --smooth 2 --turns turns.csv") == 0
    using = "convert ratings.csv --using out -o new --no-report --turns turns.csv"
    assert main(using.split()) == 0
    pd.testing.assert_frame_equal(pd.read_csv("new/labels.csv"), pd.read_csv("out/labels.csv"))
    assert main(f"{using} --lag 1".split()) == 2 and "shifted by 3 s" in one_line(capsys)


def test_a_prediction_never_replaces_its_fit(fit):
    fit.save("fit.nc")
    with pytest.raises(bo.InputError, match="one of the inputs"):
        bo.load("fit.nc").predict(fit.ratings).save("fit.nc")


def test_options_may_repeat_what_a_saved_fit_has(fit):
    fit.save("saved/fit.nc")
    assert convert("--using saved --method em --states 3 --seed 0") == 0
    assert len(pd.read_csv("out/labels.csv")) == len(fit.labels())


def as_written_by_the_first_release(folder):
    for name in names_in(folder) - {"fit.nc"}:
        if name == RECORD or name in ("raters.csv", "reliability.csv"):
            Path(folder, name).unlink()


def test_corrected_labels_are_kept_in_a_folder_with_no_record(capsys):
    assert convert() == 0
    as_written_by_the_first_release("out")
    later = Path("out/fit.nc").stat().st_mtime + 600
    os.utime("out/labels.csv", (later, later))
    assert convert() == 2 and "labels.csv has been changed" in one_line(capsys)


@pytest.mark.parametrize("evaluated_again", [False, True])
def test_scores_and_runs_go_from_a_folder_with_no_record(evaluated_again):
    assert convert("--runs") == 0
    as_written_by_the_first_release("out")
    Path("out/change_consensus.csv").write_text("dimension,span,baseline,hmm,reason\n")
    assert not evaluated_again or main("evaluate out -o out".split()) == 0
    assert convert() == 0 and not names_in("out") & {"runs.csv", "change_consensus.csv"}


def test_results_beside_their_ratings_are_not_read_as_ratings():
    assert main("convert . -o . --no-report".split()) == 0
    labels = Path("labels.csv").read_bytes()
    assert main("convert . -o . --no-report".split()) == 0
    assert Path("labels.csv").read_bytes() == labels


def test_a_saved_fit_takes_no_other_neutral_value(fit, capsys):
    fit.save("saved.nc")
    assert convert("--using saved.nc --neutral 0") == 2 and "contradicts" in one_line(capsys)
    assert convert("--using saved.nc --neutral none") == 0


@pytest.mark.parametrize("option", ["--draws", "--tune", "--chains"])
def test_absurd_numbers_of_draws_are_refused(option, capsys):
    assert convert(f"--method posterior {option} 1000000000") == 2
    assert "over the limit" in one_line(capsys)
