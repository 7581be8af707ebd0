"""Labels for windows of time and for single moments: one row for each that was asked for."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesord.consensus.timeline import Timeline
from bayesord.consensus.track import Track
from bayesord.errors import InputError
from bayesord.ragged import positions
from bayesord.ratings import KEYS, Ratings
from bayesord.ratings.windows import checked_times
from bayesord.results.labelled import Labelled
from bayesord.results.tables import entropy, label_columns
from bayesord.results.targets import Rated, Votes, consensus_columns, median_state

type Windows = pd.DataFrame | float

MOST_CELLS = 50_000_000  # Windows times their raters; each takes about 100 bytes on the way.


class Asked(NamedTuple):
    table: pd.DataFrame  # the user's rows, with any columns of their own
    seconds: np.ndarray  # (rows, 2) start and end, which are equal for a moment


def asked(
    ratings: Ratings, windows: Windows | None, hop: float | None, at: pd.DataFrame | None = None
) -> Asked:
    if at is not None:
        if windows is not None or hop is not None:
            raise InputError("Ask for windows or for times (at=), not both at once.")
        table = checked_times(at, ratings.extents())
        return Asked(table, table[["time", "time"]].to_numpy(float))
    if windows is None:
        raise InputError("A hop needs the windows' length too, such as windows=3 (--windows 3).")
    table = ratings.windows(windows, hop)
    return Asked(table, table[["start", "end"]].to_numpy(float))


class Placed(NamedTuple):
    """The rows on one dimension's timeline."""

    recording: np.ndarray  # -1 if the timeline lacks it
    low: np.ndarray  # in slots; equal to `high` where nothing was rated
    high: np.ndarray


def placed(ratings: Ratings, line: Timeline, rows: Asked) -> Placed:
    names = pd.Index(ratings.traces["recording"].iloc[line.first_trace])
    recording = names.get_indexer(rows.table["recording"])
    start, end = rows.seconds.T
    low, high = (line.position(recording.clip(0), time) for time in (start, end))
    # A moment takes the whole slot that it falls in.
    moment = (start == end) & (start > line.opening[recording] - 1e-7)
    moment &= low < line.bounds[recording.clip(0) + 1]
    low, high = np.where(moment, np.floor(low), low), np.where(moment, np.floor(low) + 1, high)
    return Placed(recording, low, np.where(recording >= 0, high, low))


class Averages:
    """Means of series over stretches whose ends may lie within an entry."""

    def __init__(self, weight: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
        """An entry's `weight` is its duration, or 0 if it is missing."""
        self._weight, self._ends = weight, np.array([low, high])
        self._entries = np.minimum(self._ends.astype(np.int64), len(weight) - 1)
        self._single = high - self._entries[0] <= 1
        self.total = self._sums(weight)
        self.rated = self.total > 1e-7 * weight.max()

    def _sums(self, weighted: np.ndarray) -> np.ndarray:
        running = np.cumsum(weighted, dtype=float)
        low, high = (
            running[self._entries] - (self._entries + 1 - self._ends) * weighted[self._entries]
        )
        return high - low

    def of(self, series: np.ndarray) -> np.ndarray:
        """NaN for a stretch with nothing in it."""
        present = self._weight > 0
        # Running sums round, so they are kept small, and a lone entry is taken as it is.
        origin = series[present.argmax()]
        sums = self._sums(np.where(present, series - origin, 0) * self._weight)
        mean = origin + sums / np.where(self.rated, self.total, np.nan)
        return np.where(self._single & self.rated, series[self._entries[0]], mean)


class Cells:
    """Each row with each trace of its recording: by trace, and then in the rows' order."""

    def __init__(self, fit: Labelled, line: Timeline, rows: Placed) -> None:
        order = np.argsort(rows.recording, kind="stable")
        opens, stops = (
            np.searchsorted(rows.recording[order], line.recording, side)
            for side in ("left", "right")
        )
        if (size := (stops - opens).sum()) > MOST_CELLS:
            raise InputError(
                f"That asks for {size:,} labels over all raters; the limit is {MOST_CELLS:,}. "
                "Ask for fewer rows, or for some recordings at a time."
            )
        self.row = order[opens.repeat(stops - opens) + positions(stops - opens)]
        self.trace = np.arange(len(opens)).repeat(stops - opens)
        self._line, heard = line, line.gathered(fit.state, -1)
        weight = heard.values >= 0
        if line.durations is not None:
            weight = weight * line.durations[line.slot.repeat(line.length) + positions(line.length)]
        low, high = (
            heard.first[self.trace]
            + (end[self.row] - line.slot[self.trace]).clip(0, line.length[self.trace])
            for end in (rows.low, rows.high)
        )
        self._averages = Averages(weight, low, high)
        self.rated = self._averages.rated

    def mean(self, by_frame: np.ndarray) -> np.ndarray:
        return self._averages.of(self._line.gathered(by_frame, 0).values)

    def probabilities(self, fit: Labelled) -> np.ndarray:
        means = np.column_stack([self.mean(column) for column in fit.probabilities.T])
        return means.clip(0, 1).astype(np.float32)


def fused_means(track: Track, rows: Placed, seconds: np.ndarray) -> tuple[Rated, np.ndarray]:
    """The fused rating's mean in each row, and the seconds that were rated there."""
    line, heard = track.timeline, track.state >= 0
    averages = Averages(heard if line.durations is None else heard * line.durations, *rows[1:])
    value, error = averages.of(track.value), np.sqrt(abs(averages.of(track.error**2.0)))
    if (long := np.diff(seconds)[:, 0] > line.step).any():  # Quick errors partly cancel.
        error[long] *= np.sqrt(track.error_correlation(seconds[long], seconds[long]).clip(0, 1))
    # The level of the mean, but never one beyond those of the slots within.
    usual = np.round(np.nan_to_num(averages.of(track.state), nan=-1), 6)
    state = np.digitize(value, track.model.levels.boundaries).clip(np.floor(usual), np.ceil(usual))
    rated = averages.total * (line.step if line.durations is None else 1)
    return Rated(value, error, state.astype(np.int8)), rated * averages.rated


def _with_own(names: dict[str, Any], own: pd.DataFrame, columns: dict[str, Any]) -> pd.DataFrame:
    """Names, then the user's columns, then ours. One of theirs that clashes becomes own_<name>."""
    own = own.drop(columns=KEYS, errors="ignore").reset_index(drop=True)
    theirs = {f"own_{name}" if name in columns else name: own[name] for name in own}
    return pd.DataFrame(names | theirs | columns)


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(tables, ignore_index=True)
    if len(table) and (table["state"] < 0).all():
        raise InputError("No row holds any rating. Times are in seconds, on the ratings' clock.")
    return table


def labels(fit: Labelled, rows: Asked) -> pd.DataFrame:
    tables = []
    for dimension in fit.ratings.dimensions:
        line = Timeline.of(fit.ratings, dimension)
        cells = Cells(fit, line, placed(fit.ratings, line, rows))
        names = {key: fit.ratings.keys[key][line.rows.start + cells.trace] for key in KEYS}
        soft = cells.probabilities(fit)
        state = np.where(
            cells.rated, median_state(soft[:, : len(fit.names[dimension])]), np.int8(-1)
        )
        columns = {"value": cells.mean(fit.ratings.values)}
        columns |= label_columns(fit, names["dimension"].codes, state, soft)
        tables.append(_with_own(names, rows.table.iloc[cells.row], columns))
    return _joined(tables)


def row_names(ratings: Ratings, dimension: str, recording: pd.Series) -> dict[str, Any]:
    every = dict.fromkeys([*ratings.recordings, *recording.unique()])
    return {
        "recording": pd.Categorical(recording, list(every)),
        "dimension": pd.Categorical([dimension], ratings.dimensions).repeat(len(recording)),
    }


def consensus(fit: Labelled, rows: Asked) -> pd.DataFrame:
    tables, size = [], len(rows.table)
    for dimension, track in fit.tracks.items():
        places = placed(fit.ratings, track.timeline, rows)
        cells = Cells(fit, track.timeline, places)
        row, soft = cells.row[cells.rated], cells.probabilities(fit)[cells.rated]
        votes = Votes(
            np.column_stack([np.bincount(row, column, size) for column in soft.T]),
            np.bincount(row, entropy(soft), size),
            np.bincount(row, minlength=size),
        )
        fused, rated = fused_means(track, places, rows.seconds)
        columns = consensus_columns(fit, dimension, fused, votes)
        if (length := np.diff(rows.seconds)[:, 0]).any():
            columns["coverage"] = np.round(rated / length, 4).clip(0, 1)
        names = row_names(fit.ratings, dimension, rows.table["recording"])
        tables.append(_with_own(names, rows.table, columns))
    return _joined(tables)
