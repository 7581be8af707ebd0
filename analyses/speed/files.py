"""Reading, writing and the whole command, against pandas."""

import tempfile
from pathlib import Path

import pandas as pd
from common import bo

from speed.harness import paper_corpus, process, row, timed

CONVERT = "from bayesord.cli import run; run()"
PEER = """
import sys, numpy as np, pandas as pd
from hmmlearn.hmm import GaussianHMM
table = pd.read_csv(sys.argv[1])
for _, own in table.groupby(["rater", "dimension"]):
    values = own[["value"]].to_numpy()
    lengths = own.groupby("recording").size().to_numpy()
    model = GaussianHMM(3, implementation="scaling", random_state=0, init_params="mc")
    model.startprob_, model.transmat_ = np.ones(3) / 3, 0.97 * np.eye(3) + 0.01
    model.fit(values, lengths)
    rank = model.means_[:, 0].argsort().argsort()
    table.loc[own.index, "state"] = rank[model.predict(values, lengths)]
table.to_csv(sys.argv[2], index=False)
"""


def small_file():
    with tempfile.TemporaryDirectory() as name:
        source, theirs_out = Path(name, "ratings.csv"), Path(name, "peer.csv")
        bo.write_table(bo.simulate(recordings=2, raters=3, seconds=120).ratings.to_frame(), source)
        ours, theirs = (
            process(CONVERT, "convert", source, "-o", name, "--no-report", repeats=5)[0],
            process(PEER, source, theirs_out, repeats=5)[0],
        )
        same = (
            pd.read_csv(Path(name, "labels.csv"))["state"] == pd.read_csv(theirs_out)["state"]
        ).mean()
    yield row(
        "convert, whole process: 7,200 frames",
        "pandas + hmmlearn, one start",
        1,
        ours,
        theirs,
        f"{same:.0%} of labels",
    )


def large_files():
    ratings = paper_corpus()
    fit = bo.fit_em(ratings)
    with tempfile.TemporaryDirectory() as name:
        path, some = Path(name, "table.csv"), fit.labels()[:1_000_000]
        theirs = timed(lambda: some.to_csv(path, index=False))[0] * len(ratings.values) / len(some)
        ours = timed(lambda: fit.write_labels(path), 2)[0]
        error = abs(pd.read_csv(path, nrows=len(some)).iloc[:, -3:] - some.iloc[:, -3:]).max().max()
        yield row(
            "Writing 15 million labels as CSV",
            "DataFrame.to_csv",
            5,
            ours,
            theirs,
            f"to {error:.0e}",
        )
        bo.write_table(ratings.to_frame().round({"time": 4, "value": 3}), path)
        (ours, read), (theirs, table) = (
            timed(lambda: bo.read_ratings(path), 2),
            timed(lambda: pd.read_csv(path), 2),
        )
        yield row(
            "Reading 15 million frames",
            "pandas.read_csv",
            1 / 1.5,
            ours,
            theirs,
            f"to {abs(read.values - table['value']).max():.0e}",
        )
