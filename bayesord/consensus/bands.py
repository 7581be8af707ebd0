"""A trace as a sum of bands, from its quickest wiggles to its recording's mean.

Band b is what smoothing over MEMORIES[b - 1] keeps and smoothing over MEMORIES[b] removes.
Raters agree far more in some bands than in others, so each is weighed on its own.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesord.hmm.jit import kernel

# Time constants in steps of the survey, so from a quarter of a second to a minute on a grid.
# Bands any closer would overlap too much to be told apart. The last gives the recording's mean.
MEMORIES = np.array([1, 3, 9, 27, 81, 243, np.inf])
BANDS_FOR_A_LOOK = 2  # Neighbouring bands overlap, so one look shows in about two of them.


class Runs(NamedTuple):
    """Series that lie end to end, and are never smoothed into each other."""

    bounds: np.ndarray  # (series + 1,)
    time: np.ndarray  # (entries,) in steps of the survey
    weight: np.ndarray  # (entries,) 0 for one that is missing


@kernel
def _smooth(
    values: np.ndarray,
    bounds: np.ndarray,
    time: np.ndarray,
    weight: np.ndarray,
    memory: float,
    result: np.ndarray,
    totals: np.ndarray,
) -> None:
    gap, decay = 0.0, 1.0
    for run in range(len(bounds) - 1):
        for back in range(2):
            sums, total, previous = 0.0, 0.0, 0.0
            for count in range(bounds[run + 1] - bounds[run]):
                at = bounds[run + 1] - 1 - count if back else bounds[run] + count
                if abs(abs(time[at] - previous) - gap) > 1e-9:
                    gap = abs(time[at] - previous)
                    decay = math.exp(-gap / memory)
                sums, total, previous = sums * decay, total * decay, time[at]
                if back:
                    result[at] = (result[at] + sums) / max(totals[at] + total, 1e-300)
                if weight[at] > 0:
                    sums, total = sums + weight[at] * values[at], total + weight[at]
                if not back:
                    result[at], totals[at] = sums, total


def smoothed(values: np.ndarray, runs: Runs, memory: float) -> np.ndarray:
    """The mean around each entry, with weights that fall as exp(-distance / memory)."""
    result = np.empty(len(values))
    _smooth(values, *runs, float(memory), result, np.empty(len(values)))
    return result


def bands(values: np.ndarray, runs: Runs) -> Iterator[np.ndarray]:
    """Each band in turn, the quickest first. They add up to the values."""
    kept = values
    for memory in MEMORIES:
        smoother = smoothed(values, runs, memory)
        yield kept - smoother
        kept = smoother
    yield kept


def independent_looks(steps: np.ndarray, recordings: np.ndarray) -> np.ndarray:
    """(..., bands): how many independent values of each band so much material holds.

    A band forgets its past within about its longer time constant.
    """
    looks = np.asarray(steps)[..., None] / np.append(np.maximum(MEMORIES, 2), np.inf)
    return np.maximum(looks, np.maximum(recordings, 1)[..., None])
