"""Starting levels from values alone, ignoring time.

Sorted values are first gathered into a few dozen bins. Bins, like the runs that are made of
them, are columns of a count, a mean and a variance.
"""

import numpy as np

from bayesord.hmm.jit import kernel

BINS_BY_COUNT = 12  # For each state, so that a boundary can move in small steps.
BINS_BY_WIDTH = 47.7  # Not whole, so that no value of a stepped scale lies on an edge.
BINS_BY_DISTINCT = 32  # Twice the most states, so that few distinct values stay apart.


@kernel
def binned(ordered: np.ndarray, states: int) -> np.ndarray:
    """Bins that are narrow and hold few values. Equal values stay together, alone if many."""
    size, distinct = len(ordered), 1
    for i in range(size - 1):
        distinct += ordered[i] != ordered[i + 1]
    most, most_distinct = size / (BINS_BY_COUNT * states), max(distinct // BINS_BY_DISTINCT, 1)
    reach = (ordered[-1] - ordered[0]) / BINS_BY_WIDTH
    bins = np.empty((3, 2 * (BINS_BY_COUNT * states + BINS_BY_DISTINCT) + int(BINS_BY_WIDTH) + 2))
    used = start = 0
    while start < size:
        opening, own = ordered[start], ordered[start:]
        count, seen, total, squares = 0, 0, 0.0, 0.0
        while count < len(own) and seen < most_distinct:
            value, stop = own[count], count + 1
            while stop < len(own) and own[stop] == value:
                stop += 1
            if count and (stop > most or value - opening > reach):
                break
            total += (stop - count) * (value - opening)
            squares += (stop - count) * (value - opening) ** 2
            count, seen = stop, seen + 1
        bins[0, used], bins[1, used] = count, opening + total / count
        bins[2, used] = max(squares / count - (total / count) ** 2, 0.0)
        used, start = used + 1, start + count
    return bins[:, :used]


@kernel
def runs_between(bins: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """The values from each rank to the next. A bin that lies across a rank is shared."""
    runs = np.empty((3, len(ranks) - 1))
    at, below = 0, 0.0
    for run in range(len(ranks) - 1):
        origin, count, total, squares = bins[1, at], ranks[run + 1] - ranks[run], 0.0, 0.0
        while at < bins.shape[1]:
            above = below + bins[0, at]
            inside = min(above, ranks[run + 1]) - max(below, ranks[run])
            total += inside * (bins[1, at] - origin)
            squares += inside * ((bins[1, at] - origin) ** 2 + bins[2, at])
            if above > ranks[run + 1]:
                break
            at, below = at + 1, above
        runs[0, run], runs[1, run] = count, origin + total / count
        runs[2, run] = max(squares / count - (total / count) ** 2, 0.0)
    return runs


@kernel
def k_means(bins: np.ndarray, states: int) -> np.ndarray:
    """The runs of bins with the least squared error, by dynamic programming.

    There are fewer runs than states only if there are fewer distinct values.
    """
    cuts = bins.shape[1]
    runs = min(states, cuts)
    count, total = np.zeros(cuts + 1), np.zeros(cuts + 1)
    for at in range(cuts):
        count[at + 1] = count[at] + bins[0, at]
        total[at + 1] = total[at] + bins[0, at] * (bins[1, at] - bins[1, 0])
    explained = np.zeros((runs + 1, cuts + 1))
    begins = np.zeros((runs + 1, cuts + 1), np.int64)
    for run in range(1, runs + 1):
        begin = run - 1
        for stop in range(cuts if run == runs else run, cuts + 1):
            best = -1.0
            # A run that ends later never begins earlier.
            for start in range(begin, stop if run > 1 else 1):
                gain = (total[stop] - total[start]) ** 2 / (count[stop] - count[start])
                # The margin keeps rounding from choosing between splits that tie.
                if explained[run - 1, start] + gain > best * (1 + 1e-12):
                    best, begin = explained[run - 1, start] + gain, start
            explained[run, stop], begins[run, stop] = best, begin
    ranks, stop = np.empty(runs + 1), cuts
    for run in range(runs, -1, -1):
        ranks[run], stop = count[stop], begins[run, stop]
    return runs_between(bins, ranks)


def cluster_means(ordered: np.ndarray, states: int) -> np.ndarray:
    """k-means of sorted values with no NaN; the distinct values, if those are fewer."""
    return k_means(binned(ordered, states), states)[1]


def place_on_scale(values: np.ndarray, states: int, low: float, high: float) -> np.ndarray:
    """Levels for fewer distinct values than states: each value takes its part of the scale."""
    part = (high - low) / states or 1.0
    position = (values - low) / part if high > low else np.full(len(values), states / 2)
    rank = np.arange(len(values))
    spare_below = np.maximum.accumulate(np.floor(position + 1e-9) - rank)
    taken = rank + np.clip(spare_below, 0, states - len(values))
    every = np.arange(states)
    return np.interp(every, taken, values) + part * (every - np.clip(every, taken[0], taken[-1]))
