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
COMMAND = "from bayesord.cli import run; run()"
PRINT_PEAK_GB = """
with open("/proc/self/status") as status:
    print(next(int(line.split()[1]) for line in status if "VmHWM" in line) * 1024 / 1e9)
"""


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
    """The least time of a Python script, and what it printed."""
    # -P keeps the current folder from outranking a PYTHONPATH.
    command = [sys.executable, "-P", "-c", script, *map(str, arguments)]
    # Both sides get bytecode caches, as installed packages have.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **environment}
    settings = {
        "check": True,
        "capture_output": True,
        "text": True,
        "env": environment,
    }
    return timed(lambda: subprocess.run(command, **settings).stdout, repeats)


def empty_caches(folder):
    return {"NUMBA_CACHE_DIR": str(folder), "PYTENSOR_FLAGS": f"base_compiledir={folder}"}


def among(cases, only):
    """The cases whose name, their first item, has this text in it."""
    return [case for case in cases if only in case[0]]


def row(work, case, peer, target, ours, theirs, check):
    """The first case of a work and peer is the one that the target is for."""
    found = {"work": work, "case": case, "peer": peer, "target": target}
    found |= {"ours (s)": ours, "peer (s)": theirs, "ratio": theirs / ours, "same answer": check}
    print(*found.values(), sep=" | ", file=sys.stderr, flush=True)
    return found


def long_traces(count, frames, states=3):
    """Simulated: one recording, with a trace by each of `count` raters."""
    return bo.simulate(1, count, frames / 10, 10, states).ratings


def paper_sources(sources=202, states=3):
    """Simulated: 11 turns of 500 to 1,200 frames from each source, 4 raters, 2 dimensions."""
    rng = np.random.default_rng(0)
    edges = np.cumsum(np.pad(rng.integers(500, 1201, (sources, 11)), ((0, 0), (1, 0))), axis=1) / 59
    whole = bo.simulate(sources, 4, edges.max(), 59, states, ("arousal", "valence"), stay=8).ratings
    turns = {
        "recording": np.repeat(whole.recordings, 11),
        "start": edges[:, :-1].ravel(),
        "end": edges[:, 1:].ravel(),
    }
    return whole.smooth(1.0), pd.DataFrame(turns)


@cache
def paper_corpus(sources=202, states=3):
    whole, turns = paper_sources(sources, states)
    return whole.cut(turns)


def written(ratings, path):
    """As a file, with times and values as short as a rating tool's."""
    bo.write_table(ratings.to_frame().round({"time": 4, "value": 3}), path)
    os.sync()  # Or whatever is timed first shares the cores with the writing of this file.
    return path


def loudness(ratings):
    """Simulated: a covariate that wanders within each recording, with a value each second."""
    rng, seconds = np.random.default_rng(0), np.arange(ratings.extents()["end"].max() + 1)
    return pd.concat(
        pd.DataFrame({"recording": name, "time": seconds}).assign(
            loudness=np.convolve(rng.normal(size=len(seconds)), np.hanning(7), "same")
        )
        for name in ratings.recordings
    )
