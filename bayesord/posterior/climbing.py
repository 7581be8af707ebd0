"""The mode of some of a model's variables, again and again as its data change."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytensor
from scipy.optimize import minimize

from bayesord.posterior.tape import Runner, record

PROBE = 1e-4  # The step of the finite differences that measure curvature.
PROBES = 3  # For each variable. The curvature only scales the search, so a rough one serves.
LEAST_CURVATURE = 0.25  # That of a wide prior, for what a probe happens to find flat.
SETTLED = 0.02  # The steepest slope that is left, in posterior SDs.
MOST_ITERATIONS = 300  # A bound on the time. Searches usually take a few dozen.


class Climber:
    """Maximises `logp` over the `free` value variables by L-BFGS, and holds the rest of `point`.

    `data` are the pm.Data that may change from one climb to the next. `results` are tensors to
    work out at each mode.
    """

    def __init__(
        self,
        logp: Any,
        point: Mapping[Any, np.ndarray],
        free: Sequence[Any],
        data: Sequence[Any],
        results: Sequence[Any] = (),
    ) -> None:
        inputs = {value: point[value] for value in free} | {d: d.get_value() for d in data}
        slopes: Any = pytensor.grad(logp, list(free), disconnected_inputs="ignore")
        self.run = Runner(record(inputs | dict(point), [logp, *slopes, *results], False))
        self.run.inputs[:] = _flat([*(inputs | dict(point)).values()])
        self.shapes = [point[value].shape for value in free]
        self.edges = np.cumsum([0, *(point[value].size for value in free)])
        self.position = _flat([point[value] for value in free])
        self.scale = self._scale()
        self.position = self._climb()

    def _cost(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        self.run.inputs[: len(position)] = position
        logp, *rest = self.run()
        return -float(logp), -_flat(rest[: len(self.shapes)])

    def _scale(self) -> np.ndarray:
        """1 / sqrt(each coordinate's curvature), by random probes of one variable at a time."""
        rng, slope = np.random.default_rng(0), self._cost(self.position)[1]
        curvature = np.zeros(len(slope))
        for block in [*map(slice, self.edges, self.edges[1:])] * PROBES:
            probe = np.zeros(len(slope))
            probe[block] = rng.choice([-PROBE, PROBE], block.stop - block.start)
            change = self._cost(self.position + probe)[1] - slope
            curvature[block] += change[block] / probe[block] / PROBES
        return np.fmax(abs(curvature), LEAST_CURVATURE) ** -0.5

    def _climb(self) -> np.ndarray:
        def cost(step: np.ndarray) -> tuple[float, np.ndarray]:
            value, slope = self._cost(self.position + self.scale * step)
            return value, slope * self.scale

        options = {"gtol": SETTLED, "ftol": 0, "maxiter": MOST_ITERATIONS}
        found = minimize(cost, 0 * self.scale, jac=True, method="L-BFGS-B", options=options)
        return self.position + self.scale * found.x

    def _with(self, data: Sequence[np.ndarray]) -> np.ndarray:
        values = _flat(data)
        self.run.inputs[len(self.position) :][: len(values)] = values
        return self._climb()

    def shifts(self, data: Sequence[np.ndarray]) -> list[np.ndarray]:
        """How far the mode of each free variable moves from where it was with the first data."""
        parts = np.split(self._with(data) - self.position, self.edges[1:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def results(self, data: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The results at the mode with these data."""
        self._cost(self._with(data))
        return [result.copy() for result in self.run()[1 + len(self.shapes) :]]


def _flat(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays], dtype=float)
