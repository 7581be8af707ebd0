"""The ratings looked at about four times a second, which is enough to learn about raters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesord.consensus.bands import Runs
from bayesord.consensus.timeline import Timeline
from bayesord.hmm import Traces
from bayesord.ragged import positions

SECONDS = 0.25  # About the quickest that a hand responds.


@dataclass(frozen=True, eq=False)
class Survey:
    """Rated points, by trace and then by time. Raters' points of one moment share a `moment`."""

    timeline: Timeline
    value: np.ndarray
    trace: np.ndarray
    moment: np.ndarray
    time: np.ndarray  # in steps
    duration: np.ndarray  # in steps
    bounds: np.ndarray  # (recordings + 1,) where each recording's moments begin
    step: float  # seconds

    @classmethod
    def of(
        cls,
        timeline: Timeline,
        traces: Traces,
        late: np.ndarray | None = None,
        usable: np.ndarray | bool = True,
        seconds: float = SECONDS,
    ) -> "Survey":
        """`late` is the number of slots by which each rater is moved earlier."""
        stride = max(round(seconds / timeline.step), 1) if timeline.spans is None else 1
        sizes = np.diff(timeline.bounds)
        bounds = np.append(0, np.cumsum(-(-sizes // stride)))
        begins = timeline.slot - timeline.bounds[timeline.recording]
        if late is not None:
            begins = begins - late[timeline.rater]
        stops = np.minimum(begins + traces.length, sizes[timeline.recording])
        first, stop = (-(-np.maximum(edge, 0) // stride) for edge in (begins, stops))
        counts = np.maximum(stop - first, 0) * usable
        trace = np.arange(len(counts)).repeat(counts)
        within = first[trace] + positions(counts)
        value = traces.values[(traces.first - begins)[trace] + within * stride]
        if not (rated := ~np.isnan(value)).all():
            value, trace, within = value[rated], trace[rated], within[rated]
        moment = bounds[timeline.recording][trace] + within
        if timeline.spans is None:
            time, duration = within * 1.0, np.ones(len(value))
        else:
            time, duration = (part[moment] for part in timeline.clock())
        return cls(timeline, value, trace, moment, time, duration, bounds, stride * timeline.step)

    @cached_property
    def rater(self) -> np.ndarray:
        return self.timeline.rater[self.trace]

    @cached_property
    def runs(self) -> Runs:
        bounds = np.searchsorted(self.trace, np.arange(len(self.timeline.rater) + 1))
        return Runs(bounds, self.time, self.duration)

    def total(self, by_point: np.ndarray) -> np.ndarray:
        """For each point, the sum over all the points of its moment."""
        return np.bincount(self.moment, by_point, self.bounds[-1]).take(self.moment)

    def by_trace(self, by_point: np.ndarray) -> np.ndarray:
        bounds = self.runs.bounds
        sums, filled = np.zeros(len(bounds) - 1), bounds[1:] > bounds[:-1]
        sums[filled] = np.add.reduceat(by_point, bounds[:-1][filled], dtype=float)
        return sums

    def by_rater(self, by_point: np.ndarray) -> np.ndarray:
        return np.bincount(self.timeline.rater, self.by_trace(by_point), len(self.timeline.raters))

    def usual_raters(self) -> float:
        """How many rated a moment, on average over the rated time."""
        moments = self.duration / self.total(np.ones(len(self.value)))
        return float(ratio(self.duration.sum(), moments.sum()))

    def others(self, by_point: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """For each point, the weighted mean of the other raters' points; 0 if there are none."""
        own = weight * by_point
        return ratio(self.total(own) - own, self.total(weight) - weight)


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """top / bottom, and 0 where the bottom is nothing but rounding error."""
    top, bottom = np.broadcast_arrays(top, bottom)
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 1e-12)


def dot(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """`@` would start BLAS's own threads, which then contend with ours."""
    return np.einsum("p,p->", one, other)
