"""Progress bars on standard error, shown only for work that turns out to be long."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

QUIET_SECONDS = 1.0
_outermost = threading.Lock()


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the amount done so far. An inner bar stays hidden."""
    if not _outermost.acquire(blocking=False):
        yield lambda done: None
        return
    bars = ExitStack()
    updates: list[Callable[[float], None]] = []

    def show() -> None:
        from rich.console import Console
        from rich.progress import Progress, TimeElapsedColumn

        console = Console(stderr=True)
        if not (console.is_terminal or console.is_jupyter):
            print(f"{description} ...", file=sys.stderr)
            return
        columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
        bar = bars.enter_context(Progress(*columns, console=console, transient=True))
        task = bar.add_task(description, total=total)
        updates.append(lambda done: bar.update(task, completed=done))

    def advance(done: float) -> None:
        for update in updates:
            update(done)

    timer = threading.Timer(QUIET_SECONDS, show)
    timer.start()
    try:
        yield advance
    finally:
        timer.cancel()
        timer.join()
        bars.close()
        _outermost.release()
