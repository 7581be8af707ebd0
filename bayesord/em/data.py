"""One dimension's traces as the models see them: plain arrays, at a chosen step."""

from dataclasses import dataclass, replace

import numpy as np

from bayesord.hmm import Traces
from bayesord.ragged import positions
from bayesord.ratings import Ratings


@dataclass(frozen=True)
class DimensionData:
    traces: Traces  # packed end to end
    rater: np.ndarray  # for each trace, a position in `raters`
    raters: list[str]
    recording: np.ndarray  # names
    source: np.ndarray  # names
    start: np.ndarray  # seconds
    step: float
    spans: np.ndarray | None

    @classmethod
    def of(cls, ratings: Ratings, dimension: str) -> "DimensionData":
        rows, frames = ratings.dimension_rows(dimension)
        present, rater = np.unique(ratings.codes("rater")[rows], return_inverse=True)
        table, names = ratings.traces.iloc[rows], ratings.raters
        return cls(
            Traces.packed(ratings.comparable[frames], ratings.length[rows]),
            rater,
            [names[code] for code in present],
            table["recording"].to_numpy(),
            table["source"].to_numpy(),
            ratings.start[rows],
            ratings.step,
            None if ratings.spans is None else ratings.spans[frames],
        )

    def for_frames(self, by_trace: np.ndarray) -> np.ndarray:
        return by_trace.repeat(self.traces.length)

    def times(self) -> np.ndarray:
        if self.spans is not None:
            return self.spans[:, 0]
        elapsed = np.arange(len(self.traces.values)) - self.for_frames(self.traces.first)
        return self.for_frames(self.start) + elapsed * self.step

    def with_values(self, values: np.ndarray) -> "DimensionData":
        return replace(self, traces=self.traces._replace(values=values))

    def rescaled(self, offset: np.ndarray, gain: np.ndarray) -> "DimensionData":
        """(value - offset) / gain, with one of each for each rater."""
        return replace(self, traces=self.traces.rescaled(offset[self.rater], gain[self.rater]))

    def at_step(self, step: float) -> "DimensionData":
        """The first rated frame of each step.

        Means would invent a middle value at each jump from low to high, whereas a Markov
        chain that is looked at less often is still a Markov chain.
        """
        if self.spans is not None or step <= self.step * (1 + 1e-9):
            return self
        values, first, length = self.traces
        stride = step / self.step
        shorter = np.floor((length - 0.5) / stride).astype(np.int64) + 1
        position = positions(shorter)
        opens = first.repeat(shorter) + np.minimum(
            np.rint(position * stride), length.repeat(shorter) - 1
        ).astype(int)
        chosen = values[opens]
        stops = np.append(opens[1:], len(values))
        for later in range(1, int(stride) + 2):
            lacking = np.flatnonzero(np.isnan(chosen) & (opens + later < stops))
            if not len(lacking):
                break
            chosen[lacking] = values[opens[lacking] + later]
        return replace(self, traces=Traces.packed(chosen, shorter), step=step)
