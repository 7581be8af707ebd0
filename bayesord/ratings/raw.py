"""A trace as a reader found it, before it is put on a grid."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesord.hmm.jit import kernel


class Survey(NamedTuple):
    """What one pass over a trace's numbers shows."""

    lowest: float
    highest: float
    rated: int
    opening: float  # the first time stamp
    span: float  # from that to the last
    shortest: float  # of the intervals between stamps; negative if those are out of order
    longest: float
    jitter: float  # by how much stamps miss being evenly spaced


class Session(NamedTuple):
    """One sitting of a rater, who may rate a recording again in another."""

    began: float  # by the wall clock
    name: str


@kernel
def _survey(time: np.ndarray, value: np.ndarray) -> tuple:
    lowest, highest, rated = np.inf, -np.inf, 0
    shortest, longest, jitter = np.inf, 0.0, 0.0
    opening, span = (time[0], time[-1] - time[0]) if len(time) else (0.0, 0.0)
    step, previous = span / (len(time) - 1), opening
    for i in range(len(time)):
        lowest = value[i] if value[i] < lowest else lowest
        highest = value[i] if value[i] > highest else highest
        rated += value[i] == value[i]
        if i:
            shortest, longest = min(shortest, time[i] - previous), max(longest, time[i] - previous)
            jitter, previous = max(jitter, abs(time[i] - opening - step * i)), time[i]
    return lowest, highest, rated, opening, span, shortest, longest, jitter


@dataclass(eq=False)  # Never changed, but freezing would make each three times as slow to build.
class RawTrace:
    recording: str
    rater: str
    dimension: str
    time: np.ndarray  # seconds, in any order
    value: np.ndarray  # numbers with NaN for missing, or words with "" for missing
    origin: str  # the file, for messages
    rows: np.ndarray | range | None = None  # each sample's row in the file
    end: np.ndarray | None = None  # for segments
    source: str | None = None  # the recording that this one is a part of
    scale: tuple[float, float] | None = None  # the file's own statement
    categories: tuple[str, ...] = ()  # likewise, from lowest to highest
    held: float = 0  # if rows are written only on change, the seconds between frames
    dated: bool = False  # time counts from 1970
    shared_clock: bool = False  # time is the recording's own, or in rows that all raters share
    relative: bool = False
    session: Session | None = None  # for PAGAN's logs
    spare: Mapping[str, pd.Series] = field(default_factory=dict)  # unused columns, by row

    @property
    def key(self) -> tuple[str, str, str]:
        return self.recording, self.rater, self.dimension

    @cached_property
    def survey(self) -> Survey:
        """For a trace of words, only what it says of the times holds."""
        return Survey(
            *_survey(self.time, self.value if self.value.dtype.kind == "f" else self.time)
        )

    def place(self, sample: int | np.integer) -> str:
        if self.rows is None:
            return f"{self.origin}, at {self.time[sample]:g} s"
        return f"{self.origin}, row {self.rows[sample]}"

    def take(self, index: np.ndarray) -> "RawTrace":
        rows = (
            np.arange(self.rows.start, self.rows.stop)
            if isinstance(self.rows, range)
            else self.rows
        )
        return replace(
            self,
            time=self.time[index],
            value=self.value[index],
            rows=None if rows is None else rows[index],
            end=None if self.end is None else self.end[index],
        )

    def since(self, zero: float) -> "RawTrace":
        """With time counted from `zero`."""
        digits = 6 if abs(zero) > 1e6 else 9  # A double holds a date to about 0.2 microseconds.
        end = None if self.end is None else np.round(self.end - zero, digits)
        return replace(self, time=np.round(self.time - zero, digits), end=end)

    def without_values(self, codes: list[float]) -> "RawTrace":
        if self.value.dtype.kind != "f":
            return self
        # Single precision, since a code such as -999.9 may have been stored in it.
        with np.errstate(over="ignore"):
            coded = np.isin(self.value.astype(np.float32), np.array(codes, np.float32))
        return replace(self, value=np.where(coded, np.nan, self.value)) if coded.any() else self

    def separating_column(self, left: np.ndarray, right: np.ndarray) -> str | None:
        """The unused column that best tells these pairs of clashing samples apart, if any."""
        shares = {}
        for name, column in self.spare.items() if self.rows is not None else ():
            codes = pd.factorize(column.loc[np.asarray(self.rows)])[0]
            if codes.max() + 1 <= max(2, len(codes) // 2):
                shares[name] = np.mean(codes[left] != codes[right])
        best = max(shares, key=lambda name: shares[name], default=None)
        return best if best is not None and shares[best] > 0.5 else None
