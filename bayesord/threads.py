"""Threads for kernels that release the GIL.

Plain threads, unlike numba's own pool, survive a fork, and return to Python between
pieces of work so that Ctrl-C is noticed.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from bayesord.errors import InputError

_chosen: int | None = None


def set_threads(count: int | None) -> None:
    """Use `count` threads. `None` returns to BAYESORD_THREADS, or else the machine's cores."""
    global _chosen
    if count is not None and count < 1:
        raise InputError(f"The number of threads must be at least 1, not {count}.")
    _chosen = count


def thread_count() -> int:
    if _chosen:
        return _chosen
    if setting := os.environ.get("BAYESORD_THREADS"):
        if not setting.isdigit() or int(setting) < 1:
            raise InputError(f"BAYESORD_THREADS must be a whole number from 1, not {setting!r}.")
        return int(setting)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_threads[T, R](work: Callable[[T], R], pieces: Sequence[T]) -> Iterator[R]:
    """Results in order, with only a few pieces under way at any time."""
    threads = min(thread_count(), len(pieces))
    if threads <= 1:
        yield from map(work, pieces)
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[R]] = deque()
        for piece in pieces:
            running.append(pool.submit(work, piece))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
