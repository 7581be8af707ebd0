"""One dimension's recordings end to end on one axis of slots, which all their raters share.

A slot is one frame's time or, for segment ratings, the stretch between two boundaries.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesord.hmm import Traces
from bayesord.ragged import positions
from bayesord.ratings import Ratings


@dataclass(frozen=True, eq=False)
class Timeline:
    rows: slice  # of Ratings.traces
    raters: list[str]
    rater: np.ndarray  # (traces,) a position in `raters`
    recording: np.ndarray  # (traces,) counted from 0 along the axis
    slot: np.ndarray  # (traces,) where each one begins
    length: np.ndarray  # (traces,) in slots
    frames: slice | np.ndarray  # the traces' frames of Ratings.values, slot by slot; -1 is none
    bounds: np.ndarray  # (recordings + 1,) where each recording's slots begin
    opening: np.ndarray  # (recordings,) the time of each one's first slot
    spans: np.ndarray | None  # (slots, 2) start and end, for segment ratings
    step: float

    @classmethod
    def of(cls, ratings: Ratings, dimension: str) -> "Timeline":
        rows, frames = ratings.dimension_rows(dimension)
        present, rater = np.unique(ratings.codes("rater")[rows], return_inverse=True)
        _, opens, recording = np.unique(
            ratings.codes("recording")[rows], return_index=True, return_inverse=True
        )
        start, length, spans = ratings.start[rows], ratings.length[rows], None
        opening = np.minimum.reduceat(start, opens)
        index: slice | np.ndarray = frames
        if ratings.spans is None:
            within = np.rint((start - opening[recording]) / ratings.step).astype(np.int64)
            sizes = np.maximum.reduceat(within + length, opens)
        else:
            members = np.split(np.arange(rows.start, rows.stop), opens[1:])
            panels = [ratings.panel(own) for own in members]
            sizes = np.array([len(panel.time) for panel in panels])
            within, length = np.zeros(len(rater), np.int64), sizes[recording]
            index = np.concatenate([panel.frame.ravel() for panel in panels])
            spans = np.concatenate([np.column_stack([p.time, p.end]) for p in panels])
        bounds, names = np.append(0, np.cumsum(sizes)), ratings.raters
        return cls(
            rows=rows,
            raters=[names[code] for code in present],
            rater=rater,
            recording=recording,
            slot=bounds[recording] + within,
            length=length,
            frames=index,
            bounds=bounds,
            opening=opening,
            spans=spans,
            step=ratings.step,
        )

    @property
    def size(self) -> int:
        return int(self.bounds[-1])

    @cached_property
    def first_trace(self) -> np.ndarray:
        """For each recording, a row of Ratings.traces that names it."""
        return self.rows.start + np.flatnonzero(np.diff(self.recording, prepend=-1))

    def gathered(self, by_frame: np.ndarray, blank: float = np.nan) -> Traces:
        """Something known for each frame of the ratings, as one entry for each trace and slot."""
        values = by_frame[self.frames]
        if isinstance(self.frames, np.ndarray):
            values[self.frames < 0] = blank
        return Traces.packed(values, self.length)

    def recording_of(self, slots: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.bounds, slots, "right") - 1

    def edges(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """When these slots start and end, in seconds."""
        if self.spans is not None:
            return self.spans[slots, 0], self.spans[slots, 1]
        recording = self.recording_of(slots)
        start = self.opening[recording] + (slots - self.bounds[recording]) * self.step
        return np.round(start, 9), np.round(start + self.step, 9)

    def clock(self) -> tuple[np.ndarray, np.ndarray]:
        """Each slot's middle and its length, both in steps."""
        if self.spans is None:
            return positions(np.diff(self.bounds)) * 1.0, np.ones(self.size)
        return self.spans.mean(1) / self.step, np.diff(self.spans)[:, 0] / self.step

    def position(self, recording: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Times as places on the axis, held within their recording. 2.5 is halfway along slot 2."""
        low, high = self.bounds[recording], self.bounds[recording + 1]
        since = time - self.opening[recording]
        if self.spans is None:
            place = low + since / self.step
        else:
            elapsed = np.append(0, np.cumsum(np.diff(self.spans)))
            place = np.interp(elapsed[low] + since, elapsed, np.arange(self.size + 1))
        return np.round(place, 6).clip(low, high)

    @cached_property
    def durations(self) -> np.ndarray | None:
        """Each slot's length in seconds, unless all are one step long."""
        return None if self.spans is None else np.diff(self.spans)[:, 0]
