"""A common scale for raters, through the recordings that they share.

Each rater gets an offset and a gain, so that (value - offset) / gain has the mean and spread
that all raters gave to the same stretches. If everyone heard everything, this standardises
each rater. One who heard only calm recordings stays low on the common scale.
"""

import numpy as np
import pandas as pd

from bayesord.em.data import DimensionData

CELL_SECONDS = 30.0  # Long beside raters' differences in lag, and short beside a recording.
LEAST_VARIANCE = 1e-6  # Of a dimension whose variance is 1. A rater with less shows no gain.
TOLERANCE = 1e-4  # SDs. Offsets and gains that change less move no label.
ROUNDS = 300  # A bound on the time; raters joined only through long chains need the most.


def cell_moments(data: DimensionData) -> pd.DataFrame:
    """Each rater's count, sum and squares in each half minute of each recording."""
    values = data.traces.values
    trace = data.for_frames(np.arange(len(data.rater)))
    cell = np.floor(data.times() / CELL_SECONDS + 1e-9)
    opens = np.flatnonzero(np.diff(trace, prepend=-1) | (np.diff(cell, prepend=0) != 0))
    rated = ~np.isnan(values)
    values = np.where(rated, values, 0)
    table = pd.DataFrame(
        {
            "rater": np.array(data.raters, object)[data.rater[trace[opens]]],
            "recording": data.recording[trace[opens]],
            "cell": cell[opens],
            "count": np.add.reduceat(rated * 1.0, opens),
            "sum": np.add.reduceat(values, opens),
            "squares": np.add.reduceat(values**2, opens),
        }
    )
    return table[table["count"] > 0]


def link(cells: pd.DataFrame, raters: list[str], centred: bool) -> tuple[np.ndarray, np.ndarray]:
    """Offsets and gains for `raters`; NaN for one who never moves or shares nothing.

    Any other rater in `cells` is already on the common scale, and fixes it. If `centred`,
    0 means the same to everyone and only gains are sought.

    Each round puts all raters on the common scale, pools them in each cell, and then sets

        gain = SD of the rater's values / SD of the pooled values in the rater's cells
        offset = mean of the rater's values - gain * mean of those pooled values
    """
    size = len(raters) + 1
    rater = pd.Index(raters).get_indexer(cells["rater"]) % size
    cell = cells.groupby(["recording", "cell"], sort=False).ngroup().to_numpy()
    count, total, squares = (cells[name].to_numpy() for name in ("count", "sum", "squares"))

    def spread(weights: np.ndarray, mean: np.ndarray, square: np.ndarray) -> np.ndarray:
        """Each rater's mean and variance over the cells, given the cells' own moments."""
        frames = np.maximum(np.bincount(rater, weights, size), 1e-300)
        centre = np.bincount(rater, weights * mean, size) / frames * (not centred)
        return np.array([centre, np.bincount(rater, weights * square, size) / frames - centre**2])

    mean, square = total / count, squares / count
    plain = np.bincount(rater, total, size) / np.maximum(np.bincount(rater, count, size), 1)
    moves = np.bincount(rater, count * (square - plain[rater] ** 2), size) > 1e-9
    weights = count * moves[rater]
    weights *= np.bincount(cell, weights > 0)[cell] > 1
    own_mean, own_variance = spread(weights, mean, square)
    linked = (np.bincount(rater, weights, size) > 0) & (own_variance > LEAST_VARIANCE)
    free = linked & (np.arange(size) < len(raters))
    islands = [m for m in _islands(rater[weights > 0], cell[weights > 0], size) if not m[-1]]
    in_cell = np.maximum(np.bincount(cell, weights), 1e-300)

    offset, gain = np.zeros(size), np.ones(size)
    for _ in range(ROUNDS):
        a, b = offset[rater], gain[rater]
        shared_mean = np.bincount(cell, weights * (mean - a) / b) / in_cell
        shared_square = np.bincount(cell, weights * (square - 2 * a * mean + a**2) / b**2) / in_cell
        centre, variance = spread(weights, shared_mean[cell], shared_square[cell])
        new_gain = np.sqrt(np.where(free, own_variance / np.maximum(variance, LEAST_VARIANCE), 1))
        new_offset = np.where(free, own_mean - new_gain * centre, 0)
        # Groups with no recording in common can only be assumed to use the scale alike.
        for members in islands:
            if (members := members & free).any():
                new_gain[members] /= np.median(new_gain[members])
                shift = new_offset[members].sum() / new_gain[members].sum()
                new_offset[members] -= new_gain[members] * shift
        change = abs(new_offset - offset).max() + abs(new_gain - gain).max()
        offset, gain = new_offset, new_gain
        if change < TOLERANCE:
            break
    return np.where(free, offset, np.nan)[:-1], np.where(free, gain, np.nan)[:-1]


def _islands(rater: np.ndarray, cell: np.ndarray, size: int) -> list[np.ndarray]:
    """Masks of the raters who are joined through shared cells."""
    label = np.arange(size)
    while len(rater):
        lowest = np.full(cell.max() + 1, size)
        np.minimum.at(lowest, cell, label[rater])
        if (lowest[cell] == label[rater]).all():
            break
        np.minimum.at(label, rater, lowest[cell])
        label = label[label]
    return [label == island for island in np.unique(label[rater])]
