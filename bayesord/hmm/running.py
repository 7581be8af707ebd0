"""A kernel over many traces, in threads."""

from collections.abc import Callable

import numpy as np

from bayesord.hmm.arrays import Parameters, Traces
from bayesord.hmm.lanes import WIDTH
from bayesord.threads import in_threads, thread_count

SMALLEST_SHARE = 100_000  # Frames. Less is done before a thread has started.
LARGEST_SHARE = 4_000_000  # Frames. More would keep Ctrl-C waiting.


def run(
    kernel: Callable[..., None],
    rows: np.ndarray,
    traces: Traces,
    models: Parameters,
    power: np.ndarray,
    *rest: object,
) -> None:
    """Call the kernel on these rows, a share of like-length traces at a time."""
    rows = rows[np.argsort(-traces.length[rows], kind="stable")]
    done = np.cumsum(traces.length[rows])
    total, threads = int(done[-1]) if len(done) else 0, thread_count()
    count = min(total // SMALLEST_SHARE, threads * -(-total // (threads * LARGEST_SHARE)))
    shares = [rows]
    if count > 1:
        cuts = (
            np.unique(np.searchsorted(done, np.arange(1, count) * total // count) // WIDTH + 1)
            * WIDTH
        )
        shares = np.split(rows, cuts[cuts < len(rows)])
    # One memory layout for all callers, so that the kernel is compiled once.
    models = Parameters(*(np.require(field, float, ["C", "W"]) for field in models))
    each = tuple(range(models.mean.shape[1]))
    list(in_threads(lambda share: kernel(share, traces, models, power, each, *rest), shares))
