"""What the kernels take: traces, and a model for each."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bayesord.hmm.chains import restep
from bayesord.hmm.jit import kernel
from bayesord.ragged import positions


@kernel
def _rescale(
    values: np.ndarray, length: np.ndarray, offset: np.ndarray, gain: np.ndarray, target: np.ndarray
) -> None:
    for trace in range(len(length)):
        zero, unit = offset[trace], gain[trace]
        for t in range(length[trace]):
            target[t] = (values[t] - zero) / unit
        values, target = values[length[trace] :], target[length[trace] :]


class Traces(NamedTuple):
    """Trace i is values[first[i] : first[i] + length[i]]; NaN is a frame with no rating."""

    values: np.ndarray
    first: np.ndarray
    length: np.ndarray

    @classmethod
    def packed(cls, values: np.ndarray, length: np.ndarray) -> "Traces":
        return cls(values, np.cumsum(length) - length, length)

    def take(self, index: np.ndarray) -> "Traces":
        return Traces(self.values, self.first[index], self.length[index])

    def rescaled(self, offset: np.ndarray, gain: np.ndarray) -> "Traces":
        """(value - offset) / gain, with one of each for each trace. They must be packed."""
        values = np.empty(len(self.values))
        _rescale(self.values, self.length, offset.astype(float), gain.astype(float), values)
        return self._replace(values=values)

    def in_pieces(self, size: int | np.ndarray) -> tuple["Traces", np.ndarray]:
        """Traces cut into equal pieces of at most `size` frames, and each piece's trace."""
        count = np.maximum(-(-self.length // size), 1)
        trace = np.repeat(np.arange(len(count)), count)
        position = positions(count)
        opens, stops = ((position + n) * self.length[trace] // count[trace] for n in (0, 1))
        return Traces(self.values, self.first[trace] + opens, stops - opens), trace


class Parameters(NamedTuple):
    """Gaussian HMMs, one in each row."""

    mean: np.ndarray  # (models, states)
    sd: np.ndarray  # (models, states)
    transition: np.ndarray  # (models, states, states)
    initial: np.ndarray  # (models, states)

    @classmethod
    def stacked(cls, parts: Iterable["Parameters"]) -> "Parameters":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, index: np.ndarray | int) -> "Parameters":
        return Parameters(*(field.take(index, 0) for field in self))

    def restepped(self, steps: float) -> "Parameters":
        """The same models, for frames that are `steps` times as far apart."""
        return self._replace(transition=restep(self.transition, steps))

    def put(self, index: np.ndarray, rows: "Parameters") -> None:
        for field, new in zip(self, rows, strict=True):
            field[index] = new
