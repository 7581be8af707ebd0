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


def fixed(extents: pd.DataFrame, seconds: float) -> pd.DataFrame:
    """Windows at multiples of `seconds` that cover each recording's extent."""
    require_positive("The window", seconds)
    first = np.floor(extents["start"].to_numpy() / seconds + 1e-9)
    counts = np.ceil(extents["end"].to_numpy() / seconds - 1e-9) - first
    if counts.sum() > MOST_WINDOWS:
        raise InputError(f"Windows of {seconds:g} s would number over {MOST_WINDOWS:,}.")
    row = np.repeat(np.arange(len(counts)), counts.astype(int))
    index = first[row] + positions(counts.astype(int))
    return pd.DataFrame(
        {
            "recording": extents["recording"].to_numpy()[row],
            "start": np.round(index * seconds, 9),
            "end": np.round((index + 1) * seconds, 9),
        }
    )


def checked(spans: pd.DataFrame, extents: pd.DataFrame) -> pd.DataFrame:
    """The user's own windows, less those of recordings that are not here."""
    recordings = extents["recording"].tolist()
    if "recording" not in spans and len(recordings) == 1:
        spans = spans.assign(recording=recordings[0])
    if lacking := [name for name in ("recording", "start", "end") if name not in spans]:
        raise InputError(f"The table of segments lacks these columns: {listed(lacking)}.")
    times = {
        name: times.dt.total_seconds()
        if times.dtype.kind == "m"
        else pd.to_numeric(times, errors="coerce")
        for name, times in spans[["start", "end"]].items()
    }
    spans = spans.assign(recording=spans["recording"].astype(str), **times).reset_index(drop=True)
    if (backwards := ~(spans["end"] > spans["start"])).any():
        row = backwards.idxmax() + 1
        raise InputError(f"Segment {row} needs a start and a later end, both in seconds.")
    known, uncovered = (
        spans["recording"].isin(recordings),
        set(recordings) - set(spans["recording"]),
    )
    # A table may cover a larger corpus. But spare names beside uncovered recordings are typos.
    if uncovered and not known.all():
        raise InputError(
            "The segments name recordings that were not rated "
            f"({listed(spans['recording'][~known].unique())}), "
            f"while these have none: {listed(sorted(uncovered))}. Correct or remove those names."
        )
    if (spans["end"] - spans["start"])[known].median() > max(
        10 * (extents["end"] - extents["start"]).max(), 250
    ):
        raise InputError(
            "The segments last far longer than the recordings. Their times must be in seconds."
        )
    return spans[known].reset_index(drop=True)
