"""A kernel over many traces, in threads."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesord.hmm.arrays import Parameters, Traces
from bayesord.hmm.forward_backward import SMOOTHED, Sums, empty_sums, forward_backward
from bayesord.hmm.lanes import WIDTH
from bayesord.hmm.steps import Steps
from bayesord.threads import in_threads, thread_count

SMALLEST_SHARE = 100_000  # Frames. Less is done before a thread has started.
LARGEST_SHARE = 4_000_000  # Frames. More would keep Ctrl-C waiting.


class Batch(NamedTuple):
    """Traces, each with its model and the power to which its densities are raised."""

    traces: Traces
    models: Parameters
    power: np.ndarray
    steps: Steps | None = None

    @classmethod
    def of(cls, traces: Traces, models: Parameters, power: np.ndarray | float) -> "Batch":
        # One memory layout for all callers, so that each kernel is compiled once.
        models = Parameters(*(np.require(field, float, ["C", "W"]) for field in models))
        return cls(traces, models, np.full(len(traces.first), power, float))

    def run(
        self, kernel: Callable[..., None], *rest: object, rows: np.ndarray | None = None
    ) -> None:
        """Call the kernel on all traces, or on these rows."""
        each = tuple(range(self.models.initial.shape[1]))
        shares = _shares(np.arange(len(self.power)) if rows is None else rows, self.traces.length)
        list(in_threads(lambda share: kernel(share, *self, each, *rest), shares))

    def smooth(
        self,
        probabilities: np.ndarray | None = None,
        wanted: int = SMOOTHED,
        closing: np.ndarray | None = None,
        rows: np.ndarray | None = None,
        sums: Sums | None = None,
    ) -> Sums:
        """`forward_backward`, on all traces or to renew these rows of `sums`."""
        count, states = self.models.initial.shape
        sums = sums or empty_sums(count, states)
        closing, probabilities = (
            np.empty((0, states)) if given is None else given for given in (closing, probabilities)
        )
        self.run(forward_backward, closing, sums, probabilities, wanted, rows=rows)
        return sums


def _shares(rows: np.ndarray, length: np.ndarray) -> list[np.ndarray]:
    """The rows, longest first, in even shares that keep all threads and lanes busy."""
    rows = rows[np.argsort(-length[rows], kind="stable")]
    done = np.cumsum(length[rows])
    total, threads = int(done[-1]) if len(done) else 0, thread_count()
    count = min(total // SMALLEST_SHARE, threads * -(-total // (threads * LARGEST_SHARE)))
    if count <= 1:
        return [rows]
    cuts = np.searchsorted(done, np.arange(1, count) * total // count)
    cuts = np.unique(cuts // WIDTH + 1) * WIDTH
    return np.split(rows, cuts[cuts < len(rows)])
