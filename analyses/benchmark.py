"""Speed against peers, as tables."""

from argparse import ArgumentParser

import pandas as pd
from common import show
from speed import em, files, posterior, sampling
from speed.compiling import compile_seconds

# Each benchmark, with a part of the name of each case where our lead has been smallest.
BENCHMARKS = {
    em.paper: ["4 traces"],
    em.iteration: ["2 states"],
    em.em: ["7 states"],
    posterior.gradient: ["2 states", "9,000 traces"],
    posterior.general_gradient: ["2 states", "9,000 traces"],
    sampling.sampling: ["2 states", "5 states"],
    sampling.covariate: ["4 raters"],
    posterior.start_up: ["7 states"],
    files.small_file: ["7 states"],
    files.writing: ["4 long"],
    files.reading: ["4 long"],
}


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


def main():
    every = [run.__name__ for run in [*BENCHMARKS, compile_seconds]]
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default, all of: {' '.join(every)}")
    parser.add_argument("--worst", action="store_true", help="only each one's worst cases")
    parser.add_argument("--case", default="", help="only cases with this text in their name")
    options = parser.parse_args()
    if unknown := set(options.names) - set(every):
        parser.error(f"There is no benchmark {unknown.pop()!r}. Choose from: {' '.join(every)}.")
    chosen, some = options.names or every, options.worst or options.case
    rows = [
        row
        for run, worst in BENCHMARKS.items()
        if run.__name__ in chosen
        for only in (worst if options.worst else [options.case])
        for row in run(only)
    ]
    if rows:
        show("Every case", rows, 4)
    if rows and not some:
        show("Against the targets", list(summary(pd.DataFrame(rows))), 2)
    if "compile_seconds" in (options.names if some else chosen):
        show("Compiling", list(compile_seconds()), 1)


if __name__ == "__main__":
    main()
