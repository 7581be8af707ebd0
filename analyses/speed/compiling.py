"""What a first run with empty caches takes beyond the second."""

import tempfile

from speed.harness import empty_caches, process

SCRIPT = "import sys, bayesord as bo; ratings = bo.simulate(int(sys.argv[1])).ratings; bo."
CALLS = "fit_em(ratings)", "fit_paper(ratings)", "fit_posterior(ratings, draws=2, tune=2)"


def compile_seconds():
    for call in CALLS:
        found = {"first use of": call.partition("(")[0]}
        for recordings in 8, 800:
            with tempfile.TemporaryDirectory() as folder:
                caches = empty_caches(folder)
                first, second = (process(SCRIPT + call, recordings, **caches)[0] for _ in "12")
            found[f"{recordings} recordings (s)"] = first - second
        yield found
