import subprocess
import sys

import pandas as pd
import pytest
from conftest import each_method, likert_table

import bayesord as bo
from bayesord.cli import main


@pytest.fixture
def folder(tmp_path, simulated, groups, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bo.write_table(simulated.ratings.to_frame(), "ratings.csv")
    bo.write_table(pd.DataFrame(groups.items(), columns=["Video", "Group"]), "groups.csv")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@each_method
def test_convert_then_evaluate(method, folder, capsys):
    formats = "--format csv parquet eaf textgrid"
    options = (
        f"--method {method} --rate 2 --smooth 1 --lag auto --keep-raters 2 --groups "
        "groups.csv --windows 10 --pairs --runs"
    )
    assert main(f"convert ratings.csv -o out --no-report {formats} {options}".split()) == 0
    fit = bo.load("out/fit.nc")
    for name, table in (
        ("labels", fit.labels()),
        ("consensus", fit.consensus()),
        ("windows", fit.labels(10)),
    ):
        written = pd.read_csv(f"out/{name}.csv")
        pd.testing.assert_frame_equal(written, table.astype(written.dtypes), atol=1e-6)
    assert len(list((folder / "out/labels").iterdir())) == 12
    assert (folder / "out/comparisons.csv").exists() == (method == "posterior")
    assert main("evaluate out/fit.nc --groups groups.csv -o out".split()) == 0
    assert "Table 4" in capsys.readouterr().out and (folder / "out/change_consensus.csv").exists()


def test_a_saved_posterior_labels_other_recordings(folder, fits, simulated, capsys):
    fits["posterior"].save("saved/fit.nc")
    table = simulated.ratings.select(["clip1"]).to_frame().assign(recording="new")
    bo.write_table(table, "new.csv")
    assert main("convert new.csv --using saved --runs -o out".split()) == 0
    assert main("evaluate out".split()) == 0
    assert main("convert new.csv --using saved --no-report -o out".split()) == 0
    assert "report.html, runs.csv" in capsys.readouterr().out
    assert main("convert new.csv --using saved --scale -200 200 -o out".split()) == 2


def test_an_em_run_imports_nothing_heavy(folder):
    script = (
        "import sys; from bayesord.cli import main; assert main('convert ratings.csv "
        "-o out --no-report'.split()) == 0;"
        "assert not {'pymc', 'pytensor', 'torch', 'matplotlib', 'arviz'} & set(sys.modules)"
    )
    assert (
        "labels.csv"
        in subprocess.run(
            [sys.executable, "-c", script], check=True, capture_output=True, text=True
        ).stdout
    )


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failed_run_leaves_earlier_output_whole(folder, monkeypatch, failure):
    assert main("convert ratings.csv -o out --no-report".split()) == 0
    before = contents(folder)

    def fail(*_):
        raise failure

    monkeypatch.setattr(bo.Fit, "save", fail)
    assert main("convert ratings.csv -o out --states 2 --no-report".split()) != 0
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["labels.csv", "levels.csv"])
def test_output_never_overwrites_an_input(folder, capsys, name):
    (folder / "ratings.csv").rename(name)
    before = contents(folder)
    assert main(f"convert {name} -o . --no-report".split()) == 2
    assert contents(folder) == before and "is one of the inputs" in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments",
    [
        "convert nothing.csv -o out",
        "convert ratings.csv -o ratings.csv",
        "convert ratings.csv -o out --rate 0",
        "convert ratings.csv -o out --rate 1e9",
        "convert ratings.csv -o out --step 2",
        "convert ratings.csv -o out --groups ratings.csv",
        "convert ratings.csv -o out --lag 999",
        "report ratings.csv",
        "inspect groups.csv",
    ],
)
def test_mistakes_get_one_line(folder, capsys, arguments):
    assert main(arguments.split()) == 2
    assert (
        len([line for line in capsys.readouterr().err.splitlines() if not line.endswith("...")])
        == 1
    )


def test_inspect_and_split(folder, capsys):
    likert_table().assign(comment="none so far").to_csv("segments.csv", index=False)
    assert main(["inspect", "segments.csv", "--scale", "-3", "3"]) == 0
    shown = capsys.readouterr().out
    assert all(part in shown for part in ("007", "-3 < -2", "'comment'", "480 segments"))
    (folder / "words.csv").write_text("word;start;end\nun;0;0,5\ndeux;2;2,5\n")
    assert main("split words.csv -o cut.csv".split()) == 0
    assert pd.read_csv("cut.csv")["text"].tolist() == ["un", "deux"]


def test_speech_says_how_to_get_the_extra(folder):
    script = (
        "import sys; sys.modules['torch'] = None; from bayesord.cli import main; "
        "sys.exit(main('speech clips.csv -o out'.split()))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 2 and 'pip install ".[speech]"' in done.stderr
