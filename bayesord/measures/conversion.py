"""What a conversion kept: section 4 of Wu et al.

Their comparison matrices are read one diagonal at a time, and never built.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesord.errors import InputError, require_positive
from bayesord.hmm.jit import kernel
from bayesord.ratings import KEYS, Ratings
from bayesord.ratings.panel import Panel
from bayesord.results.fit import Fit
from bayesord.threads import in_threads

SPANS = (1.0, 3.0, 5.0)  # Seconds; those that the paper reports.
ROUNDING = 1e-9  # Of the scale. A smaller difference is left over from smoothing, not a change.
BLOCK = 2048  # Frames: few enough to stay in the processor's cache over all the lags.


def quantisation(fit: Fit) -> pd.DataFrame:
    """For each trace: `rmse` against its labels' levels, and the mean gap between the levels.

    `printed` is Eq. 5 as the paper prints it, which shrinks as traces lengthen.
    """
    ratings = fit.ratings
    mean = fit.model.estimates.for_traces(ratings).mean
    squares, count = np.zeros((2, len(mean)))
    for rows, frames in ratings.pieces():
        error = ratings.comparable[frames] - mean[ratings.trace_of(frames), fit.state[frames]]
        opens = ratings.first[rows] - frames.start
        squares[rows] = np.add.reduceat(np.nan_to_num(error) ** 2, opens)
        count[rows] = np.add.reduceat(fit.state[frames] >= 0, opens, dtype=float)
    unit = ratings.stretch[1]
    return ratings.traces[KEYS].assign(
        rmse=unit * np.sqrt(squares / count),
        printed=unit * np.sqrt(squares) / count,
        separation=unit * np.diff(mean).mean(1),
    )


def tolerance(ratings: Ratings, dimension: str) -> float:
    low, high = ratings.comparable_scale(dimension)
    return ROUNDING * (high - low) + 1e-14 * max(abs(low), abs(high))


@kernel
def _matches(values: np.ndarray, state: np.ndarray, least: float, lags: int) -> np.ndarray:
    """For each lag: pairs of rated frames whose values and labels move alike, and all
    such pairs."""
    counts = np.zeros((2, lags + 1))
    for start in range(0, len(values), BLOCK):
        early, early_state = values[start : start + BLOCK], state[start : start + BLOCK]
        for lag in range(1, min(lags + 1, len(values) - start)):
            late, late_state = values[start + lag :], state[start + lag :]
            alike = rated = 0
            for t in range(min(len(early), len(late))):
                change, both = late[t] - early[t], late[t] + early[t] > -np.inf
                up, down = late_state[t] > early_state[t], late_state[t] < early_state[t]
                alike += both & ((change > least) == up) & ((change < -least) == down)
                rated += both
            counts[0, lag] += alike
            counts[1, lag] += rated
    return counts


@kernel
def _majorities(values: np.ndarray, least: float, lags: int) -> np.ndarray:
    """For each lag: pairs of slots where most raters move alike, and all that two raters rated."""
    counts = np.zeros((2, lags + 1))
    up, down, rated = (
        np.empty(BLOCK, np.int32),
        np.empty(BLOCK, np.int32),
        np.empty(BLOCK, np.int32),
    )
    for start in range(0, values.shape[1], BLOCK):
        for lag in range(1, min(lags + 1, values.shape[1] - start)):
            size = min(BLOCK, values.shape[1] - start - lag)
            up[:size], down[:size], rated[:size] = 0, 0, 0
            for rater in range(len(values)):
                early, late = values[rater, start:], values[rater, start + lag :]
                for t in range(size):
                    change = late[t] - early[t]
                    up[t] += change > least
                    down[t] += change < -least
                    rated[t] += change > -np.inf
            agreed = shared = 0
            for t in range(size):
                most = max(up[t], down[t], rated[t] - up[t] - down[t])
                agreed += (rated[t] > 1) & (2 * most > rated[t])
                shared += rated[t] > 1
            counts[0, lag] += agreed
            counts[1, lag] += shared
    return counts


def _in_frames(ratings: Ratings, spans: Sequence[float]) -> np.ndarray:
    if ratings.spans is not None:
        raise InputError(
            "Change over seconds is defined for continuous traces, not for segment ratings."
        )
    for span in spans:
        require_positive("A span", span)
    longest = (ratings.extents().eval("end - start") / ratings.step).max()
    return np.minimum(np.array(spans) / ratings.step, longest + 1)


def _shares(
    keys: pd.DataFrame,
    counts: list[np.ndarray],
    spans: Sequence[float],
    lags: np.ndarray,
    name: str,
    reason: str,
) -> pd.DataFrame:
    hits, pairs = np.array(counts).swapaxes(0, 1).reshape(2, -1)
    table = keys.iloc[np.arange(len(keys)).repeat(len(lags))].reset_index(drop=True)
    share = np.where(pairs > 0, hits / np.maximum(pairs, 1), np.nan)
    return table.assign(
        span=np.tile(spans, len(keys)), **{name: share}, reason=np.where(pairs > 0, "", reason)
    )


def change_consensus(fit: Fit, spans: Sequence[float] = SPANS) -> pd.DataFrame:
    """Eq. 7 for each trace: how often labels and ratings move alike between frames
    under `span` s apart."""
    ratings = fit.ratings
    lags = np.ceil(_in_frames(ratings, spans) - 1e-6).astype(int) - 1
    least = np.array([tolerance(ratings, name) for name in ratings.dimensions])[
        ratings.codes("dimension")
    ]
    values = ratings.comparable

    def count(rows: slice) -> list[np.ndarray]:
        own = {row: ratings.frames(row) for row in range(rows.start, rows.stop)}
        return [
            _matches(values[f], fit.state[f], least[row], lags.max()).cumsum(1)[:, lags]
            for row, f in own.items()
        ]

    counts = [
        c for part in in_threads(count, [rows for rows, _ in ratings.pieces(200_000)]) for c in part
    ]
    return _shares(
        ratings.traces[KEYS], counts, spans, lags, "consensus", "no two rated frames are this close"
    )


def inter_rater_agreement(source: Ratings | Fit, spans: Sequence[float] = SPANS) -> pd.DataFrame:
    """For each recording: how often most raters move alike between frames up to `span` s apart.

    Ratings give the agreement of the interval ratings, and a Fit that of its labels.
    """
    ratings = source.ratings if isinstance(source, Fit) else source
    lags = np.floor(_in_frames(ratings, spans) + 1e-6).astype(int)
    values = source.state if isinstance(source, Fit) else ratings.comparable

    def count(panel: Panel) -> np.ndarray:
        least = 0.5 if isinstance(source, Fit) else tolerance(ratings, panel.dimension)
        return _majorities(panel.gather(values), least, lags.max()).cumsum(1)[:, lags]

    panels = list(ratings.panels())
    keys = pd.DataFrame([panel[:2] for panel in panels], columns=["recording", "dimension"])
    return _shares(
        keys,
        list(in_threads(count, panels)),
        spans,
        lags,
        "agreement",
        "no two raters share two frames this close",
    )
