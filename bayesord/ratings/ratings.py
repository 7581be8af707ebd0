"""Ratings: every trace of a corpus, end to end in one array."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesord.errors import InputError, listed, require_choice, require_positive
from bayesord.limits import require_room
from bayesord.ratings import cutting, summary, windows
from bayesord.ratings.names import categorical, in_order
from bayesord.ratings.panel import Panel, grid_slots, grid_times, segment_slots
from bayesord.ratings.steps import Step
from bayesord.threads import in_threads

KEYS = ["recording", "rater", "dimension"]
UNGROUPED = "(no group)"
JOINED_AT_ONCE = 2_000_000  # Frames: enough to be worth a thread.
LONGEST_TIME = 1e9  # Seconds. Times are kept to nanoseconds, so none may be much larger.


def _end_to_end(parts: list[np.ndarray]) -> np.ndarray:
    """Touching fresh memory is most of the work, and threads can share that."""
    edges = np.cumsum([0, *map(len, parts)])
    joined = np.empty(edges[-1])
    cuts = np.flatnonzero(np.diff(edges[:-1] // JOINED_AT_ONCE, prepend=-1)).tolist()

    def join(rows: tuple[int, int]) -> None:
        np.concatenate(parts[rows[0] : rows[1]], out=joined[edges[rows[0]] : edges[rows[1]]])

    list(in_threads(join, list(pairwise([*cuts, len(parts)]))))
    return joined


def _any_rated(values: np.ndarray) -> bool:
    return len(values) > 0 and not (math.isnan(values[0]) and np.isnan(values).all())


@dataclass(frozen=True, eq=False, repr=False)
class Ratings:
    """Traces on a common time grid, or on segments. Each method returns new Ratings.

    Make them with `read_ratings`. A trace is one rater's ratings of one recording on one
    dimension; for segment ratings each segment is one frame.
    """

    traces: pd.DataFrame  # recording rater dimension source start length
    values: np.ndarray  # (frames,), NaN in gaps
    step: float  # seconds between frames, or the median length of a segment
    scales: dict[str, tuple[float, float]]
    spans: np.ndarray | None = None  # (frames, 2) start and end, for segment ratings
    categories: dict[str, list[str]] = field(default_factory=dict)  # a scale's named points
    neutral: float | None = None  # the resting value: declared, or found in every dimension
    relative: bool = False  # values compare only within a trace
    unrated: tuple[tuple[str, str, str], ...] = ()  # traces that hold no rating
    notes: tuple[str, ...] = ()  # what reading assumed or left out
    history: tuple[str, ...] = ()  # what has been done to them, in words
    stated: tuple[str, ...] = ()  # dimensions whose scale was declared, not measured
    files: tuple[Path, ...] = ()  # what was read, so that no output replaces it
    rests: dict[str, float] = field(default_factory=dict)  # found in the data, by dimension
    preparation: tuple[Step, ...] = ()  # the part of the history that `predict` repeats

    @cached_property
    def length(self) -> np.ndarray:
        return np.array(self.traces["length"], np.int64)

    @cached_property
    def start(self) -> np.ndarray:
        return self.traces["start"].to_numpy(float)

    @cached_property
    def end(self) -> np.ndarray:
        """When each trace's last frame or segment ends."""
        if self.spans is None:
            return np.round(self.start + self.length * self.step, 9)
        return self.spans[self.first + self.length - 1, 1]

    @cached_property
    def first(self) -> np.ndarray:
        return np.cumsum(self.length) - self.length

    @cached_property
    def keys(self) -> dict[str, pd.Categorical]:
        return {key: categorical(self.traces[key]) for key in [*KEYS, "source"]}

    @property
    def recordings(self) -> list[str]:
        return list(self.keys["recording"].categories)

    @property
    def raters(self) -> list[str]:
        return list(self.keys["rater"].categories)

    @property
    def dimensions(self) -> list[str]:
        return list(self.keys["dimension"].categories)

    @property
    def rate(self) -> float:
        return round(1 / self.step, 9)

    def codes(self, key: str) -> np.ndarray:
        """For each trace, the position of its recording, rater, dimension or source."""
        return self.keys[key].codes.astype(np.int64)

    @cached_property
    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each trace's lowest and highest value."""
        return np.fmin.reduceat(self.values, self.first), np.fmax.reduceat(self.values, self.first)

    @cached_property
    def flat(self) -> np.ndarray:
        """For each trace, whether it never moves by more than rounding error."""
        low, high = self.extremes
        return high - low <= 1e-12 * np.maximum(abs(low), abs(high))

    @property
    def single(self) -> np.ndarray:
        """For each trace, whether it is one segment, and so had no chance to move."""
        return (self.length == 1) & (self.spans is not None)

    @cached_property
    def comparable(self) -> np.ndarray:
        """The values that models see: a relative trace is stretched to run from 0 to 1."""
        if not self.relative:
            return self.values
        zero, unit = self.stretch
        return (self.values - zero.repeat(self.length)) / unit.repeat(self.length)

    @property
    def stretch(self) -> tuple[np.ndarray, np.ndarray]:
        """For each trace, the values that `comparable` calls 0, and its unit."""
        if not self.relative:
            return np.zeros(len(self.traces)), np.ones(len(self.traces))
        low, high = self.extremes
        return low - 0.5 * self.flat, np.where(self.flat, 1, high - low)

    def comparable_scale(self, dimension: str) -> tuple[float, float]:
        return (0.0, 1.0) if self.relative else self.scales[dimension]

    def middle_level(self, dimension: str, states: int) -> float | None:
        """The resting value at which the middle state is fixed, if there is one."""
        if self.relative:
            return None
        if self.rests:
            return self.rests.get(dimension) if states % 2 else None
        if self.neutral is not None and states % 2 == 0:
            raise InputError(
                f"A neutral value needs a middle state, and {states} states have none."
            )
        return self.neutral

    def keeps_categories(self, dimension: str, states: int) -> bool:
        """Whether the scale's named points are few enough to be the labels themselves."""
        return 0 < len(self.categories.get(dimension, ())) <= states

    def dimension_rows(self, dimension: str) -> tuple[slice, slice]:
        """The traces of one dimension, and their frames."""
        rows = np.flatnonzero(self.keys["dimension"] == dimension)
        return slice(rows[0], rows[-1] + 1), slice(self.first[rows[0]], self.frames(rows[-1]).stop)

    def pieces(self, frames: int = 1_000_000) -> list[tuple[slice, slice]]:
        """Runs of whole traces with about this many frames, as traces and frames."""
        opens = np.flatnonzero(np.diff(self.first // frames, prepend=-1))
        edges = zip(opens, [*opens[1:], len(self.length)], strict=True)
        return [(slice(a, b), slice(self.first[a], self.frames(b - 1).stop)) for a, b in edges]

    def frames(self, trace: int | np.integer) -> slice:
        return slice(self.first[trace], self.first[trace] + self.length[trace])

    def times(self, frames: slice = slice(None)) -> np.ndarray:
        """The time of each frame, or the start of each segment, in seconds."""
        if self.spans is not None:
            return self.spans[frames, 0]
        start, stop, _ = frames.indices(len(self.values))
        # NumPy asks the system for large pages, and numba does not.
        room = np.empty(stop - start)
        return grid_times(self.start, self.first, self.length, self.step, start, room)

    def frames_within(self, frames: slice) -> np.ndarray:
        """How many of these frames each trace has."""
        start, stop, _ = frames.indices(len(self.values))
        return np.clip(self.first + self.length, start, stop) - np.clip(self.first, start, stop)

    def trace_of(self, frames: slice = slice(None)) -> np.ndarray:
        """For each frame, its row of `traces`."""
        return np.arange(len(self.length), dtype=np.int32).repeat(self.frames_within(frames))

    def to_frame(self, frames: slice = slice(None)) -> pd.DataFrame:
        """The long table of rated frames, indexed by position in `values`."""
        start, stop, _ = frames.indices(len(self.values))
        counts = self.frames_within(frames)
        columns: dict[str, Any] = {key: self.keys[key].repeat(counts) for key in KEYS}
        columns["time"] = self.times(frames)
        if self.spans is not None:
            columns |= {"start": self.spans[frames, 0], "end": self.spans[frames, 1]}
        columns["value"] = self.values[frames].copy()
        table = pd.DataFrame(columns, pd.RangeIndex(start, stop), copy=False)
        missing = np.isnan(columns["value"])
        return table[~missing] if missing.any() else table

    def groups(self, groups: Mapping[str, str] | None) -> pd.Series:
        """Each trace's group, by its recording's name or else its source's."""
        named = {
            str(recording): str(group)
            for recording, group in ({} if groups is None else groups).items()
        }
        group = self.traces["recording"].map(named).astype(object)
        group = group.fillna(self.traces["source"].map(named))
        unknown = in_order(set(named) - {*self.traces["recording"], *self.traces["source"]})
        # A list may cover a larger corpus. But spare names beside ungrouped recordings are typos.
        if unknown and group.isna().any():
            raise InputError(
                f"The groups name recordings that were not rated ({listed(unknown)}), while these "
                f"have no group: {listed(self.traces['recording'][group.isna()].unique())}. "
                "Correct or remove those names."
            )
        return group.fillna(UNGROUPED).astype(str)

    def panels(self) -> Iterator[Panel]:
        """Each recording and dimension in turn."""
        panel = self.codes("dimension") * len(self.recordings) + self.codes("recording")
        return map(self.panel, np.split(np.arange(len(panel)), np.flatnonzero(np.diff(panel)) + 1))

    def panel(self, rows: np.ndarray) -> Panel:
        """The traces of one recording and dimension. Segments are split at all their boundaries."""
        if self.spans is None:
            edges, frame = grid_slots(
                self.start[rows], self.first[rows], self.length[rows], self.step
            )
        else:
            edges, frame = segment_slots(self.spans, self.first[rows], self.length[rows])
        frame[np.isnan(self.values[frame])] = -1
        recording, dimension = self._panel_names[rows[0]]
        return Panel(recording, dimension, rows, edges[:-1], edges[1:], frame)

    @cached_property
    def _panel_names(self) -> np.ndarray:
        return self.traces[["recording", "dimension"]].to_numpy()

    def rebuilt(
        self,
        traces: pd.DataFrame,
        values: list[np.ndarray],
        spans: list[np.ndarray] | None = None,
        did: str | None = None,
        **changes: Any,
    ) -> "Ratings":
        """These Ratings with other traces, put in order. Those with no rating are set aside."""
        rated = np.array([_any_rated(part) for part in values], bool)
        if not rated.any():
            raise InputError("No ratings are left." if did else "The input holds no ratings.")
        traces = traces.reset_index(drop=True).assign(length=[len(part) for part in values])
        unrated = (*self.unrated, *map(tuple, traces.loc[~rated, KEYS].to_numpy()))
        order = np.lexsort(
            [categorical(traces[k]).codes for k in ("rater", "recording", "dimension")]
        )
        order = order[rated[order]]
        return replace(
            self,
            traces=traces.iloc[order].reset_index(drop=True),
            values=_end_to_end([values[row] for row in order]),
            spans=None if spans is None else np.concatenate([spans[row] for row in order]),
            unrated=tuple(sorted(unrated)),
            history=(*self.history, did) if did else self.history,
            **changes,
        )

    def take(self, rows: np.ndarray, did: str | None = None) -> "Ratings":
        """Only these rows of `traces`."""
        own = [self.frames(row) for row in rows]
        spans = None if self.spans is None else [self.spans[frames] for frames in own]
        return self.rebuilt(self.traces.iloc[rows], [self.values[f] for f in own], spans, did)

    def select(
        self,
        recordings: Iterable[str] | None = None,
        raters: Iterable[str] | None = None,
        dimensions: Iterable[str] | None = None,
    ) -> "Ratings":
        """Only the named recordings, raters and dimensions."""
        keep, unrated = np.ones(len(self.traces), bool), self.unrated
        for column, (key, names) in enumerate(
            zip(KEYS, (recordings, raters, dimensions), strict=True)
        ):
            if names is not None:
                wanted = {names} if isinstance(names, str) else set(map(str, names))
                known = {*self.keys[key].categories, *(trace[column] for trace in self.unrated)}
                for name in sorted(wanted - known):
                    require_choice(key, name, in_order(known))
                keep &= self.traces[key].isin(wanted).to_numpy()
                unrated = tuple(trace for trace in unrated if trace[column] in wanted)
        did = f"kept {keep.sum()} of {len(keep)} traces"
        return replace(self, unrated=unrated).take(np.flatnonzero(keep), did)

    def resample(self, rate: float) -> "Ratings":
        """Onto a grid of `rate` hertz: means when slower, the nearest frame when faster."""
        self._require_grid("resampled")
        require_positive("The rate", rate)
        if rate * LONGEST_TIME < 1:
            raise InputError(f"A rate of {rate:g} Hz is too low to give any frames.")
        require_room(len(self.values) * self.step * rate)
        starts, values = zip(
            *(
                windows.resampled(self.values[self.frames(row)], start, self.step, 1 / rate)
                for row, start in enumerate(self.traces["start"])
            ),
            strict=True,
        )
        did = f"resampled to {rate:g} Hz"
        result = self.rebuilt(self.traces.assign(start=starts), [*values], did=did, step=1 / rate)
        return result.after(Step("resample", float(rate)))

    def smooth(self, seconds: float) -> "Ratings":
        """A centred moving average. Gaps stay gaps, and plateaus stay exactly level."""
        if seconds == 0:
            return self
        self._require_grid("smoothed")
        require_positive("The smoothing window", seconds)
        width = max(round(min(seconds, 2 * self.step * self.length.max()) / self.step), 1)
        rows = range(len(self.traces))
        values = [windows.smoothed(self.values[self.frames(row)], width) for row in rows]
        result = self.rebuilt(self.traces, values, did=f"smoothed over {seconds:g} s")
        return result.after(Step("smooth", float(seconds)))

    def shift(self, lag: float | Mapping[str, float] | pd.Series) -> "Ratings":
        """Move ratings `lag` seconds earlier: one number, or one for each rater.

        Lags are rounded to whole frames. Frames pushed outside their recording are dropped.
        """
        self._require_grid("shifted")
        if isinstance(lag, Mapping | pd.Series):
            lags = {str(rater): float(seconds) for rater, seconds in lag.items()}
            for rater in sorted(set(lags) - set(self.raters)):
                require_choice("rater", rater, self.raters)
            least, most = min(lags.values(), default=0), max(lags.values(), default=0)
            step = Step("shift", lags)
            did = f"shifted by each rater's lag ({least:g} to {most:g} s)"
        else:
            lags = dict.fromkeys(self.raters, float(lag))
            step, did = Step("shift", float(lag)), f"shifted by a lag of {lag:g} s"
        if not all(abs(seconds) < LONGEST_TIME for seconds in lags.values()):
            raise InputError("A lag must be a number of seconds, shorter than the recordings.")
        return self._excerpted(cutting.shifted(self.traces, self.step, lags), did).after(step)

    def cut(self, turns: pd.DataFrame | float) -> "Ratings":
        """Cut recordings into turns, which keep their `source` and its clock.

        `turns` is a length in seconds, or a table of `recording, start, end` with an optional
        `turn` column of names. A segment goes to the turn in which it starts.
        """
        excerpts = cutting.in_turns(self.traces, self.end, self.windows(turns))
        result = self._excerpted(
            excerpts, f"cut into {excerpts.table['recording'].nunique()} turns"
        )
        # A table of turns says nothing about other recordings, so only a length can be repeated.
        return (
            result if isinstance(turns, pd.DataFrame) else result.after(Step("cut", float(turns)))
        )

    def _excerpted(self, excerpts: cutting.Excerpts, did: str) -> "Ratings":
        starts, kept = cutting.frames_of(excerpts, self.first, self.step, self.spans)
        spans = None if self.spans is None else [self.spans[frames] for frames in kept]
        values = [self.values[frames] for frames in kept]
        return self.rebuilt(excerpts.table.assign(start=starts), values, spans, did)

    def after(self, step: Step) -> "Ratings":
        """These Ratings, with one more step on record."""
        return replace(self, preparation=(*self.preparation, step))

    def windows(self, spans: pd.DataFrame | float, hop: float | None = None) -> pd.DataFrame:
        """A checked table of `recording, start, end`.

        A number gives windows of that length that start `hop` seconds apart, or else end to end.
        """
        if not isinstance(spans, pd.DataFrame):
            return windows.fixed(self.extents(), spans, hop)
        if hop is not None:
            raise InputError("A hop goes with a window's length, not with a table of windows.")
        return windows.checked(spans, self.extents())

    def extents(self) -> pd.DataFrame:
        """When each recording's ratings start and end."""
        by_recording = self.traces.assign(end=self.end).groupby("recording", sort=False)
        return by_recording.agg(start=("start", "min"), end=("end", "max")).reset_index()

    def _require_grid(self, done: str) -> None:
        if self.spans is not None:
            raise InputError(f"Segment ratings cannot be {done}: each segment is one judgement.")

    def describe(self) -> pd.DataFrame:
        """One row for each trace: where it starts, its frames, gaps and range."""
        missing = np.add.reduceat(np.isnan(self.values), self.first, dtype=np.int64)
        low, high = self.extremes
        table = self.traces.rename(columns={"length": "frames"})
        return table.assign(
            missing=missing, lowest=low, highest=high, flat=self.flat & ~self.single
        )

    def __repr__(self) -> str:
        facts = summary.Summary(*(getattr(self, name) for name in summary.Summary._fields))
        return summary.describe(self.describe(), facts)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"
