"""Rows that were taken for one trace, but are several: their clock restarts or interleaves."""

from collections.abc import Collection
from functools import cached_property
from typing import NoReturn

import numpy as np
import pandas as pd

from bayesord.errors import InputError, listed
from bayesord.hmm.jit import inlined, kernel
from bayesord.io.cells import Table
from bayesord.io.columns import ROLES, words_of
from bayesord.io.request import Request
from bayesord.io.series import Rows
from bayesord.ratings.raw import RawTrace

# These decide only the wording of advice, and how soon a column is suspected.
HINTS = {
    "rater": {*ROLES["rater"].split(), *"ann annot pp pid subj sub who person name id".split()},
    "recording": {*ROLES["recording"].split(), *"task stim scene film track trial".split()},
    "dimension": {*ROLES["dimension"].split(), *"tier scale measure variable axis".split()},
    "split": {*"session run take block attempt condition character speaker".split()},
}
SHUFFLED = 0.3  # Of rows that go back in time. Past this, the rows' order says nothing.
REPEATED = 0.25  # Of stamps. Two traces on one clock repeat half of them.
PEEK = 64  # Rows that are enough to see two evenly timed traces take turns.
LEAST_ALTERNATING = 40  # Rows. Fewer may zigzag by chance.
GLANCE = 512  # Rows of an evenly timed trace that are searched for series that alternate.


def hint(column: str) -> str:
    return next((role for role, words in HINTS.items() if words & {*words_of(column)}), "")


class Mixing:
    """Checks a table's traces against its spare columns, which might tell traces apart."""

    def __init__(self, table: Table, spare: list[str], known: Collection[str], request: Request):
        self.table, self.spare, self.known, self.request = table, spare, known, request

    @cached_property
    def codes(self) -> dict[str, np.ndarray]:
        """Of the spare columns whose cells repeat, as names do."""
        found = {}
        for name in self.spare:
            cells = self.table.frame[name]
            if cells[:20_000].nunique() <= max(2, min(len(cells), 20_000) // 2):
                found[name] = pd.factorize(cells)[0]
        return found

    def check_untimed(self, rows: Rows) -> None:
        """With no times, rows of several traces would be joined end to end."""
        if names := [name for name, codes in self.codes.items() if np.ptp(codes[rows])]:
            self._refuse_columns(
                f"{self.table.origin}: the rows may be several traces", names, rows
            )

    def check(self, trace: RawTrace, rows: Rows) -> None:
        """`trace` has the table's `rows`, in the file's order."""
        if len(trace.time) < 4 or self.request.rewinds:
            return
        if trace.survey.shortest > 0.6 * trace.survey.longest:
            named = [np.diff(codes[rows][:PEEK]).all() for codes in self.codes.values()]
            middle = len(trace.value) // 3
            if not (any(named) or _alternates(trace.value[middle : middle + GLANCE])):
                return
        assert trace.rows is not None
        time, value = trace.time, trace.value
        value = value if value.dtype.kind == "f" else 1.0 * pd.factorize(value)[0]
        order = np.argsort(time, kind="stable")
        restart = _restart(trace, value, order)
        names = [
            name
            for name, codes in self.codes.items()
            if _tells_apart(codes[rows], trace, value, order, restart is not None, bool(hint(name)))
        ]
        repeats = np.diff(time[order]) == 0
        if names:
            cause = f"{trace.place(restart or 0)}: several traces cover the same times"
            self._refuse_columns(cause, names, rows, restart is not None or bool(repeats.any()))
        differ = repeats & (abs(np.diff(value[order])) > 0)
        advice = (
            "If these are several raters or recordings, add a column that names them, or put "
            "them in files of their own."
        )
        if restart is not None and (differ.any() or not np.isin(time[restart], time[:restart])):
            raise InputError(
                f"{trace.origin}: time starts again at row {trace.rows[restart]}, "
                f"with other values. {advice}"
            )
        time, value = time[order], value[order]
        if trace.end is None and (_interleaved(time, value) or _alternates(value)):
            raise InputError(
                f"{trace.place(order[1])}: the rows take turns between several traces. {advice}"
            )
        if trace.end is None and repeats.any():
            self.request.notes.append(
                "Averaged a trace's values that share a time."
                if differ.any()
                else "Rows that repeat a time and its value count once."
            )

    def _refuse_columns(
        self, cause: str, names: list[str], rows: Rows, sure: bool = False
    ) -> NoReturn:
        chosen: list[str] = []
        key = np.zeros(1, np.int64)
        for name in sorted(names, key=lambda n: (not hint(n), -len(set(self.codes[n][rows])))):
            codes = self.codes[name][rows] + 1
            finer = pd.factorize(key * (codes.max() + 1) + codes)[0]
            if finer.max() > key.max():
                chosen, key = [*chosen, name], finer
        free = [role for role in ("rater", "recording", "dimension") if role not in self.known]
        roles = {hint(name): name for name in reversed(chosen) if hint(name) in free}
        unhinted = [name for name in chosen if not hint(name)]
        unfilled = [role for role in free if role not in roles and role != "dimension"]
        roles |= dict(zip(unfilled, unhinted, strict=False))
        split = [*self.request.split_by, *(name for name in chosen if name not in roles.values())]
        roles = {**self.request.columns, **roles} if roles else {}
        options = [f"columns={roles}"] * bool(roles) + [f"split_by={split}"] * bool(split)
        flags = [f"--column {_quoted(f'{role}={name}')}" for role, name in roles.items()]
        flags += [" ".join(["--split-by", *map(_quoted, split)])] * bool(split)
        subject = f"the columns {listed(map(repr, chosen))} tell"
        raise InputError(
            f"{cause}, and {subject if len(chosen) > 1 else f'the column {chosen[0]!r} tells'} "
            f"them apart. Say what each names, such as {', '.join(options)} ({' '.join(flags)})."
            + " A column that names nothing goes in ignore= (--ignore)."
            * (not sure)
        )


def _quoted(argument: str) -> str:
    return f'"{argument}"' if " " in argument else argument


def _is_even(intervals: np.ndarray) -> bool:
    return bool(len(intervals) and intervals.min() > 0.6 * intervals.max())


def _restart(trace: RawTrace, value: np.ndarray, order: np.ndarray) -> int | None:
    """The first sample at which time goes most of the way back, and then passes again."""
    time = trace.time
    intervals = np.diff(time)
    if (intervals < 0).mean() > 1 - SHUFFLED:  # Newest first.
        found = _restart(trace.take(np.arange(len(time))[::-1]), value[::-1], len(time) - 1 - order)
        return None if found is None else len(time) - found
    back = np.flatnonzero(intervals < 0) + 1
    if not len(back) or len(back) > SHUFFLED * len(intervals):
        return None
    # Rows may be sorted by something else, such as the rating, or their time as text.
    gapless = _is_even(np.diff(time[order])) and not _is_even(intervals[intervals > 0])
    if gapless or ((np.diff(value) >= 0).all() and np.diff(time[order]).all()):
        return None
    if trace.end is not None and np.mean(time[order][1:] < trace.end[order][:-1] - 0.01) < REPEATED:
        return None
    low, high = np.minimum.accumulate(time), np.maximum.accumulate(time)
    for at, stop in zip(back, [*back[1:], len(time)], strict=True):
        again = (time[at:stop] >= low[at - 1]) & (time[at:stop] <= high[at - 1])
        far = at > 1 and time[at] < (low[at - 1] + high[at - 1]) / 2 and time[at] <= time[at - 2]
        if far and again.sum() >= min(at, 3):
            return int(at)
    return None


def _roughness(value: np.ndarray, counted: np.ndarray | slice = slice(None)) -> float:
    changes = abs(np.diff(value))[counted]
    return float(np.nansum(changes) / max(np.isfinite(changes).sum(), 1))


def _tells_apart(
    codes: np.ndarray,
    trace: RawTrace,
    value: np.ndarray,
    order: np.ndarray,
    restarts: bool,
    hinted: bool,
) -> bool:
    time = trace.time
    if not 2 <= len(np.unique(codes)) <= len(codes) / 2:
        return False
    changes = np.diff(codes) != 0
    intervals = np.diff(time) * np.sign(np.median(np.diff(time)))
    if restarts and (intervals[changes] <= 0).mean() > 0.5:
        return True
    if restarts and not hinted:
        return False
    apart = np.lexsort([time, codes])
    within = np.diff(codes[apart]) == 0
    repeats = (np.diff(time[order]) == 0).sum()
    # A few segments that start together are a rater's own overlaps, which have their own advice.
    if repeats >= (REPEATED * len(time) if trace.end is None else max(0.45 * len(time), 8)):
        return (np.diff(time[apart])[within] == 0).sum() < 0.9 * repeats
    if trace.end is not None:
        return False
    # On separate clocks, the column's names take turns, and each is smoother by itself.
    turns = (np.diff(codes[order]) != 0).mean()
    together, alone = _roughness(value[order]), _roughness(value[apart], within)
    if _is_even(np.diff(time[order])):
        return turns > 0.9 and (hinted or alone < 0.8 * together)
    return (turns > 0.15 and (hinted or alone < 0.8 * together)) or (
        turns > 0.4 and alone < 1.15 * together
    )


def _interleaved(time: np.ndarray, value: np.ndarray) -> bool:
    """Whether stamps come in evenly timed bunches, within which values differ as raters do.

    A logger that writes in bursts bunches its stamps too, but its values then hardly differ.
    """
    intervals = np.diff(time)
    short = intervals < intervals.mean() / 2
    # A few uneven stamps fall into bunches by chance, though not onto the very same times.
    if short.mean() < 0.4 or (~short).sum() < (10 if intervals[short].any() else 3):
        return False
    between, sizes = np.diff(time[1:][~short]), np.diff(np.flatnonzero(~short))
    size = int(np.median(sizes))
    if np.mean((abs(between / np.median(between) - 1) < 0.2) & (sizes == size)) < 0.5 or size < 2:
        return False
    # One trace keeps its direction from row to row. Several zigzag.
    changes = np.nan_to_num(np.diff(value))
    turns = np.sign(changes[1:]) * np.sign(changes[:-1])
    return bool(np.mean(changes[short] != 0) > 0.1 and (turns < 0).sum() > 1.2 * (turns > 0).sum())


def _alternates(value: np.ndarray) -> bool:
    """Whether rows are much more like those two or three rows on than like their neighbours."""
    if len(value) < LEAST_ALTERNATING or value.dtype.kind != "f":
        return False
    return _zigzags(value) and len(np.unique(value)) > 2  # Two values alternate by chance.


@kernel
def _zigzags(value: np.ndarray) -> bool:
    near, moves = _distance_travelled(value, 1)
    limit = 0.4 * near  # Even white noise gives about 1, not 0.4.
    return 2 * moves >= len(value) - 1 and (
        0 < _distance_travelled(value, 2)[0] < limit or 0 < _distance_travelled(value, 3)[0] < limit
    )


@inlined
def _distance_travelled(value: np.ndarray, lag: int) -> tuple[float, int]:
    """The sum and the number of the differences between rows that are `lag` apart."""
    total, count = 0.0, 0
    for row in range(len(value) - lag):
        distance = abs(value[row + lag] - value[row])
        total, count = total + (distance if distance > 0 else 0.0), count + (distance > 0)
    return total, count
