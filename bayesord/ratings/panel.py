"""Raters side by side in time."""

from typing import NamedTuple

import numpy as np

from bayesord.hmm.jit import kernel


class Panel(NamedTuple):
    """All raters of one recording and dimension, aligned in time."""

    recording: str
    dimension: str
    traces: np.ndarray  # (raters,) rows of Ratings.traces
    time: np.ndarray  # (slots,)
    end: np.ndarray  # (slots,)
    frame: np.ndarray  # (raters, slots) index into Ratings.values; -1 where unrated

    def gather(self, by_frame: np.ndarray) -> np.ndarray:
        """(raters, slots) of a quantity known for each frame, NaN where unrated."""
        return np.where(self.frame >= 0, by_frame[self.frame], np.nan)

    def at(self, slots: np.ndarray | slice) -> "Panel":
        return self._replace(time=self.time[slots], end=self.end[slots], frame=self.frame[:, slots])

    def thinned(self, stride: int) -> "Panel":
        """One slot in every `stride`, each stretched to meet the next."""
        fewer = self.at(slice(None, None, stride))
        return fewer._replace(end=np.append(fewer.time[1:], self.end[-1:]))


@kernel
def grid_times(
    start: np.ndarray,
    first: np.ndarray,
    length: np.ndarray,
    step: float,
    low: int,
    times: np.ndarray,
) -> np.ndarray:
    """Fill in the times of frames from `low`, rounded to nanoseconds so that 0.3 is 0.3."""
    high = low + len(times)
    for trace in range(len(first)):
        opens = max(low, first[trace])
        own, skipped = times[opens - low :], opens - first[trace]
        for t in range(min(high, first[trace] + length[trace]) - opens):
            own[t] = np.rint((start[trace] + (skipped + t) * step) * 1e9) / 1e9
    return times


def grid_slots(
    start: np.ndarray, first: np.ndarray, length: np.ndarray, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """The slots' edges, and each trace's frame in each slot."""
    offsets = np.rint((start - start.min()) / step).astype(int)
    frame = np.full((len(start), (offsets + length).max()), -1)
    for line, offset, opens, size in zip(frame, offsets, first, length, strict=True):
        line[offset : offset + size] = np.arange(opens, opens + size)
    return np.round(start.min() + np.arange(frame.shape[1] + 1) * step, 9), frame


def segment_slots(
    spans: np.ndarray, first: np.ndarray, length: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    edges = np.unique(spans[first[0] : first[-1] + length[-1]])
    frame = np.full((len(first), len(edges) - 1), -1)
    for line, opens, size in zip(frame, first, length, strict=True):
        own = spans[opens : opens + size]
        latest = np.searchsorted(own[:, 0], edges[:-1], "right") - 1
        covered = (latest >= 0) & (edges[:-1] < own[latest, 1])
        line[covered] = opens + latest[covered]
    return edges, frame
