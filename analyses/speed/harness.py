"""Timing, and the simulated corpora that the benchmarks share."""

import os
import subprocess
import sys
import time
from functools import cache

import numpy as np
import pandas as pd

import bayesord as bo
from bayesord.threads import thread_count

CORES = thread_count()
STATES = 3, 2, 5, 7


def timed(work, repeats=1):
    """The least time over some runs, and the last result."""
    times = []
    for _ in range(repeats):
        result = None  # Or two results would be in memory at once.
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return min(times), result


def in_turn(works, repeats):
    """The least time of each. They take turns, so that a slow minute falls on all alike."""
    return np.min([[timed(work)[0] for work in works] for _ in range(repeats)], axis=0)


def process(script, *arguments, repeats=1, **environment):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    # Both sides get bytecode caches, as installed packages have.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **environment}
    settings = {
        "check": True,
        "capture_output": True,
        "text": True,
        "env": environment,
    }
    return timed(lambda: subprocess.run(command, **settings).stdout, repeats)


def row(work, case, peer, target, ours, theirs, check):
    """The first case of a work and peer is the one that the target is for."""
    found = {"work": work, "case": case, "peer": peer, "target": target}
    found |= {"ours (s)": ours, "peer (s)": theirs, "ratio": theirs / ours, "same answer": check}
    print(*found.values(), sep=" | ", file=sys.stderr, flush=True)
    return found


def long_traces(count, frames, states=3):
    """Simulated: one recording, with a trace by each of `count` raters."""
    return bo.simulate(1, count, frames / 10, 10, states).ratings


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
