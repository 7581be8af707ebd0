"""PAGAN's logs: a row for each change, in one of three modes that the export does not name."""

import html
import re
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from bayesord.errors import InputError
from bayesord.io.cells import Table
from bayesord.io.numbers import numbers
from bayesord.io.request import Place, Request
from bayesord.io.tables import table_traces
from bayesord.ratings.raw import RawTrace, Session

COLUMNS = ["OriginalName", "Participant", "SessionID", "Timestamp", "VideoTime", "Value"]
BOUND = 100.0  # GTrace runs from -100 to 100.
SURE_PRESSES = 5  # A RankTrace that changed this often would have left -1 to 1.


def recognises(table: Table, place: Place) -> bool:
    return set(COLUMNS) <= set(table.frame)


def _video(name: object) -> str:
    """PAGAN appends a duration that differs between browsers, and at times an extension."""
    return re.sub(r"(\.(mp4|webm|mov|ogg|mp3|wav))?( - [\d.]+)?$", "", html.unescape(str(name)))


def read(table: Table, place: Place, request: Request) -> list[RawTrace]:
    frame = table.frame.iloc[np.argsort(numbers(table, "Timestamp"), kind="stable")]
    frame = frame.assign(OriginalName=frame["OriginalName"].astype(str).map(_video))
    roles = {
        "recording": "OriginalName",
        "rater": "Participant",
        "time": "VideoTime",
        "value": "Value",
    }
    request = replace(request, columns=roles, split_by=["SessionID"], time_unit="ms")
    stamps = dict(zip(frame.index, numbers(replace(table, frame=frame), "Timestamp"), strict=True))
    return [
        replace(
            trace,
            recording=str(trace.source),
            held=True,
            session=Session(stamps[trace.rows[0]], trace.recording),
        )
        for trace in table_traces(replace(table, frame=frame), place, request)
        if trace.rows is not None
    ]


def interpreted(raw: list[RawTrace], scale_declared: bool, notes: list[str]) -> list[RawTrace]:
    """Settle what only all the logs together can show: repeated sessions, and the mode."""
    logs = _each_session_once([trace for trace in raw if trace.session], notes)
    if not logs:
        return raw
    by_file = defaultdict(list)
    for trace in logs:
        by_file[trace.origin].append(trace.value)
    presses = {origin: _presses(np.concatenate(values)) for origin, values in by_file.items()}
    if any(count is None for count in presses.values()):
        presses = {origin: n for origin, n in presses.items() if n and n >= SURE_PRESSES}
    summed = presses.keys() if any(presses.values()) else ()
    if summed:
        notes.append("PAGAN's mode is BTrace: each trace is the running sum of its presses.")
    counted = [replace(t, value=np.nancumsum(t.value)) for t in logs if t.origin in summed]
    moved = [_without_closing_zero(t, notes) for t in logs if t.origin not in summed]
    if moved and _is_bounded(moved):
        notes.append("PAGAN's mode is GTrace: an absolute scale from -100 to 100.")
        moved = [replace(trace, scale=(-BOUND, BOUND)) for trace in moved]
    elif moved and scale_declared:
        notes.append("PAGAN's mode is GTrace, an absolute scale, since a scale was declared.")
    elif moved:
        notes.append("PAGAN's mode is RankTrace: values are unbounded, and compare within a trace.")
        moved = [replace(trace, relative=True) for trace in moved]
    counted = [replace(trace, relative=not scale_declared) for trace in counted]
    return [trace for trace in raw if not trace.session] + counted + moved


def _each_session_once(logs: list[RawTrace], notes: list[str]) -> list[RawTrace]:
    """Exports overlap, and an early one may hold only the start of a session."""
    fullest = {(t.key, t.session): t for t in sorted(logs, key=lambda trace: len(trace.time))}
    if len(fullest) < len(logs):
        notes.append("A PAGAN session that is in several exports counts once.")
    traces = []
    attempts: Counter[tuple[str, str, str]] = Counter()
    for _, trace in sorted(fullest.items()):
        attempts[trace.key] += 1
        if (attempt := attempts[trace.key]) > 1:
            trace = replace(trace, rater=f"{trace.rater}#{attempt}")
            notes.append("A participant's repeated rating is the rater NAME#2, and so on.")
        traces.append(trace)
    return traces


def _presses(values: np.ndarray) -> int | None:
    """How many presses of +1 and -1 there are; None if there are other values too."""
    return int(np.count_nonzero(values)) if np.isin(values, (-1, 0, 1)).all() else None


def _without_closing_zero(trace: RawTrace, notes: list[str]) -> RawTrace:
    """The log closes with a 0 at the video's end, wherever the trace then stood."""
    if len(trace.value) < 2 or trace.value[-1] != 0:
        return trace
    notes.append("The 0 that closes a PAGAN trace marks its end; it is no rating.")
    return replace(trace, value=np.append(trace.value[:-1], trace.value[-2]))


def _is_bounded(logs: list[RawTrace]) -> bool:
    """A GTrace opens at the bottom of its scale, or is stopped by the scale's ends."""
    at_bottom = [trace for trace in logs if trace.value[0] == -BOUND and trace.time[0] < 1]
    beyond = [trace for trace in logs if (abs(trace.value) > BOUND).any()]
    if at_bottom and beyond and at_bottom[0].origin != beyond[0].origin:
        raise InputError(
            f"{at_bottom[0].origin} is in PAGAN's bounded mode and {beyond[0].origin} is not. "
            "Read them apart."
        )
    stops = sum((trace.value == end).any() for trace in logs for end in (-BOUND, BOUND))
    return not beyond and (bool(at_bottom) or stops > 1)
