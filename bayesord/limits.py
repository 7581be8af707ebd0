"""How much data can be held in the memory that is free."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from bayesord.errors import InputError

# A conversion by EM was measured at 47 bytes for each frame with 3 states, and about 110 with 8.
# The rest is a margin for other readers and tables.
BYTES_FOR_FRAME = 50
BYTES_FOR_STATE = 12  # Of each frame: its float32 probability, and two copies while it is saved.
MOST_ITERATIONS = 2_000_000  # Of all chains. Hundreds of times what any estimate here needs.
ALWAYS_FITS = 100_000  # Frames that take less than the libraries do, and so are not checked.

OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By a control group's controller: its files of limit and use, and the name of its file cache.
GROUP_FILES = {
    "": ("memory.max", "memory.current", "file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache"),
}


def _left_in_control_groups() -> Iterator[int]:
    """What containers and cluster jobs allow. The kernel kills a process that takes more."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller not in GROUP_FILES:
            continue
        limit, used, cache = GROUP_FILES[controller]
        own = Path(group.lstrip("/"))
        for folder in (GROUPS / controller / part for part in (own, *own.parents)):
            with suppress(OSError, ValueError):  # No such group here, or no limit.
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                taken = int((folder / used).read_text()) - int(counts.get(cache, 0))
                yield int((folder / limit).read_text()) - taken


def free_memory() -> int:
    """The bytes that this process can still take."""
    left = [psutil.virtual_memory().available, *_left_in_control_groups()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            left.append(limit - process.memory_info().vms)
    return max(min(left), 0)


def require_few_draws(chains: int, draws: int, tune: int) -> None:
    if chains * (draws + tune) > MOST_ITERATIONS:
        raise InputError(
            f"{chains:,} chains of {draws:,} draws and {tune:,} for tuning are over the limit of "
            f"{MOST_ITERATIONS:,} in all. Ask for fewer; 4 chains of 1,000 draws are usual."
        )


def require_room(frames: float, states: int = 3) -> None:
    if frames <= ALWAYS_FITS:
        return
    needed, free = float(frames) * (BYTES_FOR_FRAME + BYTES_FOR_STATE * states), free_memory()
    if not needed <= free:
        raise InputError(
            f"These ratings would take {frames:,.9g} frames and about {needed / 1e9:,.3g} GB of "
            f"memory, but {free / 1e9:,.1f} GB is free, which is the limit. "
            "Check the time stamps, use a lower rate, or convert one dimension at a time."
        )
