"""Means over windows of one trace, and tables of windows."""

import math

import numpy as np
import pandas as pd

from bayesord.errors import InputError, listed, require_positive
from bayesord.ragged import positions

MOST_WINDOWS = 20_000_000


def window_means(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The mean of the rated frames in each values[low:high]; NaN if there are none."""
    low, high = np.clip(low, 0, len(values)), np.clip(high, 0, len(values))
    if (gaps := np.isnan(values)).any():
        rated_before = np.concatenate([[0], np.cumsum(~gaps)])
        values, low, high = values[~gaps], rated_before[low], rated_before[high]
        if not len(values):
            return np.full(len(low), np.nan)
    sums = np.concatenate([[0], np.cumsum(values - values[0])])
    means = values[0] + (sums[high] - sums[low]) / np.maximum(high - low, 1)
    # Running sums round, which would turn a plateau into a series of tiny changes.
    changes = np.concatenate([[0], np.cumsum(values[1:] != values[:-1])])
    opening = np.minimum(low, len(values) - 1)
    means = np.where(changes[high - 1] == changes[opening], values[opening], means)
    return np.where(high > low, means, np.nan)


def smoothed(values: np.ndarray, width: int) -> np.ndarray:
    low = np.arange(len(values) + 1) - width // 2
    means = window_means(values, low, low + width)
    # An even window has no middle frame, so the two that straddle it are averaged.
    centred = means[:-1] if width % 2 else (means[:-1] + means[1:]) / 2
    return np.where(np.isnan(values), np.nan, centred)


def resampled(
    values: np.ndarray, start: float, step: float, new_step: float
) -> tuple[float, np.ndarray]:
    """The first time and the values on the grid of multiples of `new_step`."""
    end = start + (len(values) - 1) * step
    first = math.ceil(start / new_step - 1e-6)
    last = math.floor(end / new_step + 1e-6)
    if last < first:
        return round(round(start / new_step) * new_step, 9), np.nanmean(values, keepdims=True)
    centre = (np.arange(first, last + 1) * new_step - start) / step
    if new_step <= step * (1 + 1e-9):
        return round(first * new_step, 9), values[np.floor(centre + 0.5 - 1e-6).astype(int)]
    reach = new_step / step / 2 + 1e-6
    low, high = np.ceil(centre - reach).astype(int), np.floor(centre + reach).astype(int) + 1
    return round(first * new_step, 9), window_means(values, low, high)


def fixed(extents: pd.DataFrame, seconds: float, hop: float | None = None) -> pd.DataFrame:
    """Windows that start at multiples of `hop` and cover each recording, within its ends."""
    require_positive("The window", seconds)
    require_positive("The hop", hop := seconds if hop is None else hop)
    start, end = extents["start"].to_numpy(), extents["end"].to_numpy()
    with np.errstate(over="ignore", invalid="ignore"):
        first = np.floor(start / hop + 1e-9)
        first += first * hop + seconds <= start + 1e-9
        last = np.maximum(np.ceil((end - seconds) / hop - 1e-9), first)
        counts = np.minimum(last + 1, np.maximum(np.ceil(end / hop - 1e-9), first)) - first
    if not counts.sum() <= MOST_WINDOWS:
        raise InputError(f"Windows every {hop:g} s would number over {MOST_WINDOWS:,}.")
    row = np.repeat(np.arange(len(counts)), counts.astype(int))
    opens = (first[row] + positions(counts.astype(int))) * hop
    return pd.DataFrame(
        {
            "recording": extents["recording"].to_numpy()[row],
            "start": np.round(np.maximum(opens, start[row]), 9),
            "end": np.round(np.minimum(opens + seconds, end[row]), 9),
        }
    )


def _in_seconds(table: pd.DataFrame, columns: list[str], recordings: list[str]) -> pd.DataFrame:
    """The user's table with its recordings as text, and these columns as numbers."""
    if "recording" not in table and len(recordings) == 1:
        table = table.assign(recording=recordings[0])
    if lacking := [name for name in ("recording", *columns) if name not in table]:
        raise InputError(f"The table of times lacks these columns: {listed(lacking)}.")
    times = {
        name: times.dt.total_seconds()
        if times.dtype.kind == "m"
        else pd.to_numeric(times, errors="coerce").astype(float)
        for name, times in table[columns].items()
    }
    table = table.assign(recording=table["recording"].astype(str), **times).reset_index(drop=True)
    known = table["recording"].isin(recordings)
    # A table may cover a larger corpus. But spare names beside uncovered recordings are typos.
    if not known.all() and (uncovered := set(recordings) - set(table["recording"])):
        raise InputError(
            "The table names recordings that were not rated "
            f"({listed(table['recording'][~known].unique())}), "
            f"while these have no row: {listed(sorted(uncovered))}. Correct or remove those names."
        )
    return table


def checked(spans: pd.DataFrame, extents: pd.DataFrame) -> pd.DataFrame:
    """The user's own windows, row for row."""
    spans = _in_seconds(spans, ["start", "end"], extents["recording"].tolist())
    if (backwards := ~(np.isfinite(length := spans["end"] - spans["start"]) & (length > 0))).any():
        row = backwards.idxmax() + 1
        raise InputError(f"Segment {row} needs a start and a later end, both in seconds.")
    if length.median() > max(10 * (extents["end"] - extents["start"]).max(), 250):
        raise InputError(
            "The segments last far longer than the recordings. Their times must be in seconds."
        )
    return spans


def checked_times(table: pd.DataFrame, extents: pd.DataFrame) -> pd.DataFrame:
    """The user's own moments, row for row."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"at= takes a table of recording and time, not {type(table).__name__}.")
    table = _in_seconds(table, ["time"], extents["recording"].tolist())
    if (lacking := ~np.isfinite(table["time"])).any():
        raise InputError(f"Row {lacking.idxmax() + 1} needs a time in seconds.")
    if table["time"].median() > max(10 * extents["end"].max(), 250):
        raise InputError("The times lie far past the recordings' ends. They must be in seconds.")
    return table
