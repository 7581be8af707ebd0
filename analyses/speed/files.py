"""Reading, writing and the whole command, against pandas."""

import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from common import bo

from speed.harness import (
    COMMAND,
    STATES,
    among,
    in_turn,
    long_traces,
    paper_corpus,
    process,
    row,
    timed,
    written,
)

PEER = """
import sys, numpy as np, pandas as pd
from hmmlearn.hmm import GaussianHMM
table, k = pd.read_csv(sys.argv[1]), int(sys.argv[3])
for _, own in table.groupby(["rater", "dimension"]):
    values = own[["value"]].to_numpy()
    lengths = own.groupby("recording").size().to_numpy()
    model = GaussianHMM(k, implementation="scaling", random_state=0, init_params="mc")
    model.startprob_, model.transmat_ = np.ones(k) / k, 0.97 * np.eye(k) + 0.03 / k
    model.fit(values, lengths)
    rank = model.means_[:, 0].argsort().argsort()
    table.loc[own.index, "state"] = rank[model.predict(values, lengths)]
table.to_csv(sys.argv[2], index=False)
"""


def small_file(only=""):
    for case, states in among([(f"7,200 frames, {k} states", k) for k in STATES], only):
        with tempfile.TemporaryDirectory() as name:
            source, by_peer = Path(name, "ratings.csv"), Path(name, "peer.csv")
            simulated = bo.simulate(2, 3, 120, states=states)
            bo.write_table(simulated.ratings.to_frame(), source)
            options = "-o", name, "--states", states, "--no-report"
            ours = process(COMMAND, "convert", source, *options, repeats=7)[0]
            theirs = process(PEER, source, by_peer, states, repeats=7)[0]
            mine, other = (
                pd.read_csv(path)["state"] for path in (Path(name, "labels.csv"), by_peer)
            )
        pairs = (mine, other), (mine, simulated.states), (other, simulated.states)
        shares = [(one == another).mean() for one, another in pairs]
        yield row(
            "convert, whole process",
            case,
            "pandas + hmmlearn, one start",
            1,
            ours,
            theirs,
            "{:.0%} of labels; ours {:.0%} right, theirs {:.0%}".format(*shares),
        )


def _corpora(only):
    cases = [("17,776 traces", paper_corpus), ("4 long traces", partial(long_traces, 4, 3_750_000))]
    return ((name, make()) for name, make in among(cases, only))


def writing(only=""):
    for name, ratings in _corpora(only):
        for states in STATES if len(ratings.traces) > 4 else [3]:
            fit = bo.fit_em(ratings, states)
            some = fit.labels()[:1_000_000].copy()
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "labels.csv")
                seconds = timed(partial(some.to_csv, path, index=False))[0]
                ours = timed(partial(fit.write_labels, path), 2)[0]
                error = abs(
                    pd.read_csv(path, nrows=len(some)).iloc[:, -states:] - some.iloc[:, -states:]
                )
            yield row(
                "Writing 15 million labels as CSV",
                f"{name}, {states} states",
                "DataFrame.to_csv",
                5,
                ours,
                seconds * len(ratings.values) / len(some),
                f"to {error.max().max():.0e}",
            )


def reading(only=""):
    for name, ratings in _corpora(only):
        with tempfile.TemporaryDirectory() as folder:
            path = written(ratings, Path(folder, "ratings.csv"))
            error = abs(bo.read_ratings(path).values - pd.read_csv(path)["value"]).max()
            ours, theirs = in_turn([partial(bo.read_ratings, path), partial(pd.read_csv, path)], 7)
        yield row(
            "Reading 15 million frames",
            name,
            "pandas.read_csv",
            1 / 1.5,
            ours,
            theirs,
            f"to {error:.0e}",
        )
