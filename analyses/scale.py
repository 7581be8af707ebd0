"""Time and memory at the paper's size and at ten times a small corpus. Name studies to
run only those."""

import signal
import subprocess
import sys
import tempfile
import time
import tracemalloc
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import bo, main, show
from speed.harness import PRINT_PEAK_GB, loudness, paper_corpus, process, timed, written

COMMAND = "import sys; from bayesord.cli import main; assert main(sys.argv[1:]) == 0"


def _written(folder):
    """The paper's size as a file, with turns as recordings."""
    return written(paper_corpus(), Path(folder, "ratings.csv"))


def _convert(folder):
    script = COMMAND + PRINT_PEAK_GB
    seconds, printed = process(script, "convert", _written(folder), "-o", folder)
    return {"seconds": seconds, "peak GB": float(printed.split()[-1])}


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


def _growth(title, base, rate, steps_for, repeats):
    """Each cell is the factor by which time, then peak memory, grew."""
    found = {}
    for grown in [None, None, *base]:  # The first round compiles.
        sizes = {name: size * (10 if name == grown else 1) for name, size in base.items()}
        steps = steps_for(bo.simulate(**sizes, rate=rate).ratings)
        for step, work in steps.items():
            seconds = timed(work, repeats)[0]
            tracemalloc.start()
            work()
            found[step, grown] = np.array([seconds, tracemalloc.get_traced_memory()[1]])
            tracemalloc.stop()
    rows = [
        {"step": step, "base (s)": found[step, None][0]}
        | {name: "{:.1f}, {:.1f}".format(*found[step, name] / found[step, None]) for name in base}
        for step in steps
    ]
    show(f"{title}: ten times the frames, the recordings or the raters", rows)


def tenfold():
    def steps_for(ratings):
        path, fit = written(ratings, folder / "ratings.csv"), bo.fit_em(ratings)
        return {
            "reading": partial(bo.read_ratings, path),
            "lag": partial(bo.estimate_lag, ratings),
            "rater choice": partial(bo.keep_agreeing, ratings),
            "fit_em": partial(bo.fit_em, ratings),
            "fit_paper": partial(bo.fit_paper, ratings),
            # A copy has not yet fused its raters. The later steps reuse the fusing.
            "consensus": lambda: replace(fit).consensus(),
            "changes": fit.changes,
            "windows": partial(fit.consensus, 3.0, 1.0),
            "raters' windows": partial(fit.labels, 3.0, 1.0),
            "pairs": fit.pairs,
            "split panels": partial(bo.measures.split_panels, ratings),
            "measures": partial(bo.evaluate, fit),
            "writing labels": partial(fit.write_labels, folder / "labels.csv"),
            "saving": partial(fit.save, folder / "fit.nc"),
            "report": partial(bo.write_report, fit, folder / "report.html"),
        }

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _growth("EM", {"seconds": 120, "recordings": 20, "raters": 5}, 20, steps_for, repeats=2)


def tenfold_posterior():
    def steps_for(ratings):
        arm = np.arange(len(ratings.recordings)) % 2
        arms = pd.DataFrame({"recording": ratings.recordings, "arm": np.array([*"ab"])[arm]})
        fit = partial(bo.fit_posterior, ratings, draws=200, tune=200, chains=2)
        return {
            "no formula": fit,
            "~ arm": partial(fit, transitions="~ arm", covariates=arms),
            "~ loudness": partial(fit, transitions="~ loudness", covariates=loudness(ratings)),
        }

    _growth("Posterior", {"seconds": 60, "recordings": 8, "raters": 4}, 5, steps_for, repeats=1)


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
    main(paper_size, tenfold, tenfold_posterior, interrupts)
