"""Timing, and the simulated corpora that the benchmarks share."""

import subprocess
import sys
import time
from functools import cache

import numpy as np
import pandas as pd

import bayesord as bo
from bayesord.threads import thread_count

CORES = thread_count()


def timed(work, repeats=1):
    """The least time over some runs, and the last result."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return min(times), result


def process(script, *arguments, repeats=1):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return timed(
        lambda: subprocess.run(command, check=True, capture_output=True, text=True).stdout, repeats
    )


def row(work, peer, target, ours, theirs, check, first_call=np.nan):
    """`first_call` is what our first call took beyond a later one: loading or compiling."""
    found = {
        "work": work,
        "peer": peer,
        "ours (s)": ours,
        "peer (s)": theirs,
        "ratio": theirs / ours,
    }
    found |= {"target": target, "same answer": check, "first call (s)": first_call}
    print(found, file=sys.stderr, flush=True)
    return found


@cache
def paper_corpus(sources=202, states=3):
    """Simulated: 11 turns of 500 to 1,200 frames from each source, 4 raters, 2 dimensions."""
    rng = np.random.default_rng(0)
    edges = np.cumsum(np.pad(rng.integers(500, 1201, (sources, 11)), ((0, 0), (1, 0))), axis=1) / 59
    whole = bo.simulate(sources, 4, edges.max(), 59, states, ("arousal", "valence"), stay=8).ratings
    turns = {
        "recording": np.repeat(whole.recordings, 11),
        "start": edges[:, :-1].ravel(),
        "end": edges[:, 1:].ravel(),
    }
    return whole.smooth(1.0).cut(pd.DataFrame(turns))
