"""Time and memory at the paper's size and at ten times a small corpus. Name studies to
run only those."""

import signal
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from common import bo, main, show
from speed.harness import paper_corpus, process, timed

PEAK = "; print([line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line][0])"
COMMAND = "import sys; from bayesord.cli import main; assert main(sys.argv[1:]) == 0" + PEAK


def _written(folder):
    """The paper's size as a file, with turns as recordings."""
    path = Path(folder, "ratings.csv")
    bo.write_table(paper_corpus().to_frame().round({"time": 4, "value": 3}), path)
    return path


def _convert(folder, *options):
    seconds, printed = process(COMMAND, "convert", _written(folder), "-o", folder, *options)
    print(printed)
    return {
        "options": " ".join(options),
        "seconds": seconds,
        "peak GB": int(printed.split()[-1]) * 1024 / 1e9,
    }


def paper_size():
    with tempfile.TemporaryDirectory() as folder:
        row = _convert(folder)
        row["load (s)"], loaded = timed(lambda: bo.load(Path(folder, "fit.nc")))
        row["fit and labels (s)"], labels = timed(lambda: bo.fit_em(loaded.ratings).labels())
        row["same labels"] = labels.equals(loaded.labels())
        row["report (s)"] = timed(lambda: bo.write_report(loaded, Path(folder, "report.html")))[0]
        show(
            "EM at the paper's size",
            [row | {"report MB": Path(folder, "report.html").stat().st_size / 1e6}],
        )


def paper_size_posterior():
    with tempfile.TemporaryDirectory() as folder:
        row = _convert(folder, "--method", "posterior")
        checks = bo.load(Path(folder, "fit.nc")).checks().set_index("check")["value"]
        show("The posterior at the paper's size", [row | checks[:3].to_dict()])


def tenfold():
    """Each cell is the factor by which time, then peak memory, grew."""
    base = {"seconds": 120, "recordings": 20, "raters": 5}
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for grown in [None, None, *base]:
            sizes = {name: size * (10 if name == grown else 1) for name, size in base.items()}
            ratings, path = bo.simulate(**sizes, rate=20).ratings, Path(folder, "ratings.csv")
            bo.write_table(ratings.to_frame(), path)
            fit = bo.fit_em(ratings)
            steps = {
                "reading": (bo.read_ratings, path),
                "lag": (bo.estimate_lag, ratings),
                "rater choice": (bo.keep_agreeing, ratings),
                "fit_em": (bo.fit_em, ratings),
                "fit_paper": (bo.fit_paper, ratings),
                "consensus": (fit.consensus,),
                "pairs": (fit.pairs,),
                "measures": (bo.evaluate, fit),
                "saving": (fit.save, Path(folder, "fit.nc")),
                "report": (bo.write_report, fit, Path(folder, "report.html")),
            }
            for step, (work, *arguments) in steps.items():
                seconds = timed(lambda w=work, a=arguments: w(*a), 3)[0]
                tracemalloc.start()
                work(*arguments)
                found[step, grown] = np.array([seconds, tracemalloc.get_traced_memory()[1]])
                tracemalloc.stop()
    rows = [
        {"step": step, "base (s)": found[step, None][0]}
        | {name: "{:.1f}, {:.1f}".format(*found[step, name] / found[step, None]) for name in base}
        for step in steps
    ]
    show("Ten times the frames, the recordings or the raters", rows)


def interrupts():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = _written(folder)
        for method, waits in {
            "em": (1, 2, 3, 4, 5, 7, 9),
            "paper": (2.5, 3.5),
            "posterior": (5, 9, 45),
        }.items():
            for wait in waits:
                command = [
                    sys.executable,
                    "-m",
                    "bayesord",
                    "convert",
                    path,
                    "-o",
                    folder,
                    "--method",
                    method,
                ]
                run = subprocess.Popen(
                    command,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    text=True,
                    preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                )
                time.sleep(wait)
                run.send_signal(signal.SIGINT)
                seconds, (_, printed) = timed(run.communicate)
                rows.append(
                    {
                        "method": method,
                        "after (s)": wait,
                        "stopped in (s)": seconds,
                        "status": run.returncode,
                        "during": printed.splitlines()[-2:][:1],
                    }
                )
    show("Ctrl-C", rows)


if __name__ == "__main__":
    main(paper_size, tenfold, interrupts, paper_size_posterior)
