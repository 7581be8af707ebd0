"""Threads for kernels that release the GIL.

Plain threads, unlike numba's own pool, survive a fork, and return to Python between
pieces of work so that Ctrl-C is noticed.
"""

import os
import signal
import sys
import threading
from _thread import interrupt_main
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from operator import length_hint
from typing import Any

from bayesord.errors import InputError

_chosen: int | None = None


class _Worker(threading.local):
    threads = 0  # This worker's share, for work that it splits again.
    stops: tuple[threading.Event, ...] = ()  # Set once nobody waits for its result.


_worker = _Worker()


def set_threads(count: int | None) -> None:
    """Use `count` threads. `None` returns to BAYESORD_THREADS, or else the machine's cores."""
    global _chosen
    if count is not None and count < 1:
        raise InputError(f"The number of threads must be at least 1, not {count}.")
    _chosen = count


def thread_count() -> int:
    if count := _worker.threads or _chosen:
        return count
    if setting := os.environ.get("BAYESORD_THREADS"):
        if not setting.isdigit() or int(setting) < 1:
            raise InputError(f"BAYESORD_THREADS must be a whole number from 1, not {setting!r}.")
        return int(setting)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def _workers(count: int) -> Iterator[ThreadPoolExecutor]:
    """They share out this thread's threads, and are told to stop when the block ends."""
    stop, stops, share = threading.Event(), _worker.stops, -(-thread_count() // count)

    def begin() -> None:
        _worker.threads, _worker.stops = share, (*stops, stop)

    with ThreadPoolExecutor(count, initializer=begin) as pool:
        try:
            yield pool
        finally:
            stop.set()


def in_threads[T, R](work: Callable[[T], R], pieces: Iterable[T]) -> Iterator[R]:
    """Results in order, with only a few pieces under way at any time.

    Work that calls this again shares out its worker's threads, and stops there after Ctrl-C.
    """
    threads = min(thread_count(), length_hint(pieces, thread_count()))

    def unless_stopped(piece: T) -> R:
        if any(stop.is_set() for stop in _worker.stops):
            raise CancelledError
        return work(piece)

    if threads <= 1:
        yield from map(unless_stopped, pieces)
        return
    with _workers(threads) as pool:
        running: deque[Future[R]] = deque()
        for piece in pieces:
            running.append(pool.submit(unless_stopped, piece))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


@contextmanager
def alongside(work: Callable[[], object]) -> Iterator[None]:
    """Let work that runs `in_threads` use the cores that the block leaves idle.

    If the block fails, the work stops at its next piece.
    """
    if thread_count() == 1:
        work()
        yield
        return
    with _workers(1) as pool:
        running = pool.submit(work)
        yield
        running.result()


class Terminated(SystemExit):
    """The process was told to end. Raising this lets it tidy up first."""

    def __init__(self, number: int) -> None:
        self.signal, self.status = signal.Signals(number), 128 + number  # As a shell gives it.
        super().__init__(self.status)


def _terminate(number: int, _: object) -> None:
    raise Terminated(number)


@contextmanager
def interruptible() -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise, as Ctrl-C does, unless the program handles them itself.

    Any of the three is raised again if it lands in a finaliser, where Python would drop it.
    h5py and matplotlib spend a tenth of their time in those.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = sys.unraisablehook
    endings = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    unhandled = [number for number in endings if signal.getsignal(number) == signal.SIG_DFL]

    def raise_again(dropped: Any) -> None:
        if dropped.exc_type in (KeyboardInterrupt, Terminated):
            number = getattr(dropped.exc_value, "signal", signal.SIGINT)
            threading.Timer(0.001, interrupt_main, [number]).start()
        else:
            earlier(dropped)

    sys.unraisablehook = raise_again
    for number in unhandled:
        signal.signal(number, _terminate)
    try:
        yield
    finally:
        sys.unraisablehook = earlier
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
