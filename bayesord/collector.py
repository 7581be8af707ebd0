"""Everything that we ask of Python's garbage collector, and of the C library's allocator.

Reading and building a model pause it, and put it back. The two lasting settings are for the
program, never the API.
On small files much of a run would go to the collector, which scans the objects of pandas,
numba and xarray again and again while they are imported, and once more at exit. Converting
1,000 frames takes 1.5 s of CPU with neither setting, 1.2 s with the second, and 1.1 s with both.
"""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# New objects between scans; Python's default is 700 to 2,000. Arrays are freed without scans.
THRESHOLD = 200_000


def scan_rarely() -> None:
    gc.set_threshold(THRESHOLD)


def skip_last_scan() -> None:
    if "torch" not in sys.modules:  # Its bindings report leaks unless they are collected.
        gc.freeze()


@contextmanager
def paused() -> Iterator[None]:
    """Each trace makes a dozen objects, and sweeping those for cycles would double their cost."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


def sweep_newest() -> None:
    """While paused, free the cycles that the last file left, as a workbook does."""
    gc.collect(0)


def return_freed_memory() -> None:
    """The C library keeps what threads have freed: 400 MB after reading 15 million frames."""
    import pyarrow as pa

    pa.system_memory_pool().release_unused()
