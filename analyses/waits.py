"""How long users wait, beside an older checkout and NumPyro. Each row prints as it finishes."""

import json
import shutil
import tempfile
from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from typing import NamedTuple

from common import bo
from speed import sampling
from speed.harness import (
    COMMAND,
    CORES,
    PRINT_PEAK_GB,
    empty_caches,
    in_turn,
    paper_corpus,
    paper_sources,
    process,
    written,
)

FIRST_FIT = "import bayesord as bo; bo.fit_posterior(bo.simulate().ratings)"
OTHER_MODELS = """
import json, time, pandas as pd, bayesord as bo
from numba.core.event import install_recorder
ratings = bo.simulate().ratings
table = pd.DataFrame({"recording": ratings.recordings, "dose": range(8), "arm": [*"abbabaab"]})
bo.fit_posterior(ratings, transitions="~ dose", covariates=table)
priors = {"rater_scale": bo.Prior("HalfNormal", sigma=0.37)}
with install_recorder("numba:compile") as recorder:
    began = time.perf_counter()
    bo.fit_posterior(ratings, transitions="~ dose", covariates=table, priors=priors)
    bo.fit_posterior(ratings, transitions="~ arm + dose", covariates=table)
print(json.dumps([(time.perf_counter() - began) / 2, len(recorder.buffer) // 2]))
"""
POSTERIOR_OF_TURNS = """
import json, sys, time, pandas as pd, bayesord as bo
ratings = bo.read_ratings(sys.argv[1]).cut(pd.read_csv(sys.argv[2]))
began = time.perf_counter()
fit = bo.fit_posterior(ratings, **json.loads(sys.argv[3]))
print(time.perf_counter() - began, *fit.checks()["value"][:3])
"""


class Checkout(NamedTuple):
    """A copy of the code, with caches and outputs of its own."""

    code: Path
    scratch: Path

    def run(self, script, *arguments, cold=False):
        caches = self.scratch / "caches"
        if cold:
            shutil.rmtree(caches, ignore_errors=True)
        return process(script, *arguments, PYTHONPATH=str(self.code), **empty_caches(caches))

    def command(self, *arguments, cold=False):
        """The seconds of a command that writes to a new folder."""
        output = self.scratch / "output"
        shutil.rmtree(output, ignore_errors=True)
        return self.run(COMMAND, *arguments, "-o", output, cold=cold)[0]


class Sides(NamedTuple):
    """Either may be None."""

    ours: Checkout | None
    older: Checkout | None
    inputs: Path

    def each(self, measure):
        return [side and measure(side) for side in (self.ours, self.older)]


def report(work, target, ours, other, note=""):
    times = ["" if seconds is None else f"{seconds:.1f}" for seconds in (ours, other)]
    ratio = f"{other / ours:.1f}" if ours and other else ""
    print("", work, *times, ratio, target, note, "", sep=" | ", flush=True)


def first_fit(sides):
    seconds = sides.each(lambda side: side.run(FIRST_FIT, cold=True)[0])
    report("First fit_posterior, with empty caches", 4, *seconds)


def demo(sides):
    report("The demo, with empty caches", 3, *sides.each(lambda s: s.command("demo", cold=True)))


def other_models(sides):
    seconds, count = json.loads(sides.ours.run(OTHER_MODELS)[1])
    report("Another prior or formula", "no compiling", seconds, None, f"{count} compilations")


def convert(sides):
    small, large = (
        written(paper_corpus(sources), sides.inputs / f"{sources}.csv") for sources in (4, 202)
    )
    sides.each(lambda side: side.command("convert", small))
    turns = [sides.each(lambda side: side.command("convert", large)) for _ in range(3)]
    best = [times[0] and min(times) for times in zip(*turns, strict=True)]
    report("convert by EM at the paper's size", 1.5, *best, "the best of three")


def _against_numpyro(rows):
    for row in rows:
        work = f"1,000 effective draws against NumPyro: {row['case']}"
        work += ", with a covariate in time" * ("covariate" in row["work"])
        report(work, row["target"], row["ours (s)"], row["peer (s)"], row["same answer"])


def small_posteriors(_):
    for only in "2 states", "5 states":
        _against_numpyro(sampling.sampling(only))


def covariate(_):
    _against_numpyro(sampling.covariate("4 raters"))


def chains(_):
    def on_threads(count):
        bo.set_threads(count)
        bo.sample(model, chains=CORES)

    model = bo.build_model(bo.simulate(24, 6).ratings)
    seconds = in_turn([partial(on_threads, CORES), partial(on_threads, 1)], 2)
    bo.set_threads(None)
    report(f"{CORES} chains on as many cores, against one core", f"near {CORES}", *seconds)


def paper_posterior(sides):
    def files(sources):
        whole, turns = paper_sources(sources)
        turns.to_csv(path := sides.inputs / f"turns{sources}.csv", index=False)
        return written(whole, sides.inputs / f"whole{sources}.csv"), path

    def measure(side):
        side.run(POSTERIOR_OF_TURNS, *small, '{"draws": 5, "tune": 5}')
        printed = side.run(POSTERIOR_OF_TURNS + PRINT_PEAK_GB, *large, "{}")[1]
        seconds, *rest = map(float, printed.split())
        return seconds, "R-hat {:.3f}, ESS {:.0f}, {:.0f} divergences, {:.1f} GB".format(*rest)

    small, large = files(4), files(202)
    seconds, notes = zip(*(found or (None, "") for found in sides.each(measure)), strict=True)
    note = "; older: ".join(notes) if all(notes) else "".join(notes)
    report("The posterior at the paper's size", "5, in 4 GB", *seconds, note)


COMPARED = [first_fit, demo, convert, paper_posterior]
ROWS = [other_models, small_posteriors, covariate, chains, *COMPARED]


def main():
    rows = {row.__name__: row for row in ROWS}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(rows)}; by default all")
    parser.add_argument("--older", type=Path, help="the folder of a checkout to compare with")
    parser.add_argument("--only-older", action="store_true", help="leave this checkout out")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(rows):
        parser.error(f"There is no row {unknown.pop()!r}. Choose from: {' '.join(rows)}.")
    if (options.older or options.only_older) and not Path(
        options.older or "?", "bayesord"
    ).is_dir():
        parser.error("--older must name a checkout of bayesord.")
    chosen = [rows[name] for name in options.rows] or ROWS
    if options.only_older:
        chosen = [row for row in chosen if row in COMPARED]
    with tempfile.TemporaryDirectory() as name:
        here, scratch = Path(__file__).resolve().parents[1], Path(name)
        sides = Sides(
            None if options.only_older else Checkout(here, scratch / "ours"),
            options.older and Checkout(options.older.resolve(), scratch / "older"),
            scratch,
        )
        print(" | Work | Ours (s) | The other (s) | Ratio | Target | Note |\n", "|---" * 6 + "|")
        for row in chosen:
            row(sides)


if __name__ == "__main__":
    main()
