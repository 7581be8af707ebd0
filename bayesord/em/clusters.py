"""Starting levels from values alone, ignoring time."""

import numpy as np

from bayesord.hmm.jit import kernel


@kernel
def k_means(ordered: np.ndarray, found: np.ndarray) -> int:
    """Split sorted values into runs with the least squared error; return how many.

    Fills found[0], found[1] and found[2] with each run's share, mean and variance. There
    are fewer runs than columns only if there are fewer distinct values. Dynamic programming
    over a few dozen candidate cuts needs no random start.
    """
    size, distinct = 0, 0
    while size < len(ordered) and not np.isnan(ordered[size]):
        distinct += size == 0 or ordered[size] != ordered[size - 1]
        size += 1
    origin, reach = ordered[0], (ordered[size - 1] - ordered[0]) / 23.7
    sums = np.zeros((64, 3))  # Count, sum and squares of the values before each cut.
    cuts, seen, opening, total, squares = 0, 0, origin, 0.0, 0.0
    for i in range(size + 1):
        if i == size or (i > 0 and ordered[i] != ordered[i - 1]):
            seen += 1
            if i == size or seen >= distinct // 16 or ordered[i] - opening > reach:
                cuts += 1
                sums[cuts, 0], sums[cuts, 1], sums[cuts, 2] = i, total, squares
                seen, opening = 0, ordered[min(i, size - 1)]
        if i < size:
            total += ordered[i] - origin
            squares += (ordered[i] - origin) ** 2

    runs = min(found.shape[1], cuts)
    explained = np.full((runs + 1, cuts + 1), -np.inf)
    before = np.zeros((runs + 1, cuts + 1), np.int64)
    explained[0, 0] = 0.0
    for stop in range(1, cuts + 1):
        for start in range(stop):
            gain = (sums[stop, 1] - sums[start, 1]) ** 2 / (sums[stop, 0] - sums[start, 0])
            for run in range(runs):
                # The margin keeps rounding from choosing between splits that tie.
                if explained[run, start] + gain > explained[run + 1, stop] * (1 + 1e-12):
                    explained[run + 1, stop] = explained[run, start] + gain
                    before[run + 1, stop] = start
    stop = cuts
    for run in range(runs - 1, -1, -1):
        start = before[run + 1, stop]
        count = sums[stop, 0] - sums[start, 0]
        mean = (sums[stop, 1] - sums[start, 1]) / count
        found[0, run], found[1, run] = count / size, origin + mean
        found[2, run] = max((sums[stop, 2] - sums[start, 2]) / count - mean * mean, 0.0)
        stop = start
    return runs


@kernel
def summarise(
    ordered: np.ndarray, length: np.ndarray, found: np.ndarray, quantiles: np.ndarray
) -> np.ndarray:
    """`k_means` and evenly spaced quantiles of each sorted trace, packed end to end."""
    runs, first = np.empty(len(length), np.int64), 0
    for trace in range(len(length)):
        size = length[trace]
        runs[trace] = k_means(ordered[first : first + size], found[trace])
        while np.isnan(ordered[first + size - 1]):
            size -= 1
        for at in range(quantiles.shape[1]):
            quantiles[trace, at] = ordered[first + (2 * at + 1) * size // (2 * quantiles.shape[1])]
        first += length[trace]
    return runs


def place_on_scale(values: np.ndarray, states: int, low: float, high: float) -> np.ndarray:
    """Levels for fewer distinct values than states: each value takes its part of the scale."""
    part = (high - low) / states or 1.0
    position = (values - low) / part if high > low else np.full(len(values), states / 2)
    rank = np.arange(len(values))
    spare_below = np.maximum.accumulate(np.floor(position + 1e-9) - rank)
    taken = rank + np.clip(spare_below, 0, states - len(values))
    every = np.arange(states)
    return np.interp(every, taken, values) + part * (every - np.clip(every, taken[0], taken[-1]))
