"""Speed against peers, as tables. Name benchmarks to run only those."""

import sys

import pandas as pd
from common import show
from speed import em, files, posterior
from speed.compiling import compile_seconds

BENCHMARKS = [
    em.paper,
    em.iteration,
    em.em,
    posterior.gradient,
    posterior.general_gradient,
    posterior.sampling,
    posterior.start_up,
    files.small_file,
    files.writing,
    files.reading,
]


def summary(table):
    """For each work and peer, the case that the target is for, and the worst."""
    for _, cases in table.groupby(["work", "peer"], sort=False):
        first, worst = cases.iloc[0], cases.loc[cases["ratio"].idxmin()]
        yield {
            **first[["work", "peer", "target", "ratio"]],
            "met": first["ratio"] >= first["target"],
            "worst ratio": worst["ratio"],
            "worst case": worst["case"],
        }


if __name__ == "__main__":
    every = [run.__name__ for run in [*BENCHMARKS, compile_seconds]]
    chosen = sys.argv[1:] or every
    if unknown := set(chosen) - set(every):
        sys.exit(f"There is no benchmark {unknown.pop()!r}. Choose from: {' '.join(every)}.")
    if rows := [row for run in BENCHMARKS if run.__name__ in chosen for row in run()]:
        show("Every case", rows, 4)
        show("Against the targets", list(summary(pd.DataFrame(rows))), 2)
    if "compile_seconds" in chosen:
        show("Compiling", list(compile_seconds()), 1)
