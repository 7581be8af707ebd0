"""Logs that have a row only when the value changes, so that values hold between rows.

A long pause means a gap in a sampled trace, but a steady hand in such a log. A sampled trace
gives itself away by repeating a value, or by having moved on when its rows resume.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from bayesord.ratings.raw import RawTrace

HELD_STEP = 0.1  # Seconds, where the stamps show no rate of their own.
USUAL_RATES = (1, 2, 4, 5, 10, 20, 25, 30, 50, 60, 100)
PAUSE = 3  # Usual intervals.
SCATTERED = 2.5  # The intervals' quartiles differ by 4.8 times for random events, 1 for a clock.
UNEVEN = 1.25  # Quartiles that differ by more come from no clock, however it jitters.
KEYED = 0.05  # Of rows, would repeat by chance with the 20 values or fewer that keys give.
LEAST_PAUSED = 0.2  # Of the time. With less, holding would change little.
SURPRISE = 4.6  # Repeats expected by chance, at which seeing none has odds of 1 in 100.


def with_holds(traces: list[RawTrace], hold: bool | None, notes: list[str]) -> list[RawTrace]:
    """The traces, in time order, with those from such logs marked as held."""
    if hold is not None:
        logs = [trace for trace in traces if hold and not trace.held]
        traces = traces if hold else [replace(trace, held=0) for trace in traces]
    elif all(t.held or t.survey.shortest > 0.6 * t.survey.longest for t in traces):
        return traces
    else:
        logs = _never_repeating([trace for trace in traces if not trace.held])
        if not logs or not _pauses_are_holds(logs):
            return traces
        notes.append(
            "Rows are written only when the value changes, so each value holds until the next. "
            "If the pauses are gaps, pass hold=False (--no-hold)."
        )
    if not logs:
        return traces
    ends: dict[str, float] = defaultdict(lambda: -np.inf)
    for trace in traces:
        ends[trace.recording] = max(ends[trace.recording], trace.time[-1])
    step, chosen = _step(logs), {trace.key for trace in logs}
    return [_held(t, step, ends[t.recording]) if t.key in chosen else t for t in traces]


def _is_sparse(trace: RawTrace) -> bool:
    """A column of a table in which each row gives only the rating that changed."""
    rated, rows = trace.survey.rated, len(trace.time)
    if not trace.shared_clock or rated == rows:
        return False
    # The busier of two raters fills most rows, but the empty ones are scattered, unlike gaps.
    return bool(rated < 0.6 * rows or np.diff(np.isnan(trace.value)).mean() > 0.25)


def _rated(trace: RawTrace) -> RawTrace:
    return trace.take(np.flatnonzero(~np.isnan(trace.value))) if _is_sparse(trace) else trace


def _never_repeating(traces: list[RawTrace]) -> list[RawTrace]:
    """Where columns share their rows, a change in any of them is a reason for a row."""
    by_rows = defaultdict(list)
    for trace in traces:
        first = trace.key if trace.rows is None or _is_sparse(trace) else trace.rows[0]
        by_rows[trace.origin, first, len(trace.time)].append(_rated(trace))
    logs = []
    for members in by_rows.values():
        repeats = np.all([np.diff(trace.value) == 0 for trace in members], axis=0)
        if repeats[1:-1].sum() <= 0.002 * len(repeats):  # Logs often open and close with one.
            logs += members
    return logs


def _pauses_are_holds(logs: list[RawTrace]) -> bool:
    intervals = np.concatenate([np.diff(trace.time) for trace in logs])
    changes = np.concatenate([np.diff(trace.value) for trace in logs])
    if (intervals > 0).sum() < 3:
        return False
    usual = np.median(intervals[intervals > 0])
    shorter, longer = np.quantile(intervals[intervals > 0], [0.25, 0.75])
    if usual > 1 and longer > SCATTERED * shorter:  # Single events, such as key presses.
        return True
    if longer > UNEVEN * shorter and _chance_repeats(logs) > max(SURPRISE, KEYED * len(changes)):
        return True
    pauses = intervals > PAUSE * shorter
    if intervals[pauses].sum() < LEAST_PAUSED * intervals.sum():
        return False
    # A stick that moves smoothly, and goes on after each pause from where it stood.
    moved = np.isfinite(changes) & (changes != 0)
    if (moved & pauses).any() and (moved & ~pauses).sum() > 1:
        smooth = np.mean(np.diff(np.sign(changes[moved])) == 0) >= 0.7
        across, within = (np.median(abs(changes[moved & own])) for own in (pauses, ~pauses))
        if smooth and across <= 2 * within and intervals[pauses].mean() > 2 * PAUSE * usual:
            return True
    lengths = np.unique(np.round(intervals[pauses] / usual))
    several = pauses.sum() >= 2 * len(logs) and len(lengths) > 1
    return bool(several and _chance_repeats(logs) > SURPRISE)


def _chance_repeats(logs: list[RawTrace]) -> float:
    """How often a value would come twice running, were the same values sampled at random."""
    counts = [np.unique(t.value[~np.isnan(t.value)], return_counts=True)[1] for t in logs]
    return sum((own * (own - 1)).sum() / own.sum() for own in counts)


def _step(logs: list[RawTrace]) -> float:
    """That of the slowest usual rate on which all stamps lie."""
    intervals = np.concatenate([np.diff(trace.time) for trace in logs])
    intervals = intervals[intervals > 0]
    for rate in USUAL_RATES if len(intervals) else ():
        on_grid = (abs(intervals - np.rint(intervals * rate) / rate) < 0.0011).all()
        # Stamps rounded to hundredths lie on the fastest grids whatever the rate.
        by_chance = rate > (30 if len(intervals) >= 10 else 10)
        if on_grid and (not by_chance or np.quantile(intervals, 0.1) < 1.1 / rate):
            return 1 / rate
    return HELD_STEP


def _held(trace: RawTrace, step: float, end: float) -> RawTrace:
    """The last value holds to the recording's end, unless a closing row repeats it."""
    trace = _rated(trace)
    last = len(trace.time) - 1
    if trace.time[-1] < end and not (last and trace.value[-1] == trace.value[-2]):
        trace = trace.take(np.append(np.arange(last + 1), last))
        trace.time[-1] = end
    return replace(trace, held=step)
