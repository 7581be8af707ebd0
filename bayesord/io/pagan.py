"""PAGAN's logs: a row for each change, in one of three modes that the export does not name."""

import html
import re
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesord.errors import InputError
from bayesord.io.cells import Table
from bayesord.io.columns import words_of
from bayesord.io.naming import Place
from bayesord.io.numbers import distinct, numbers
from bayesord.io.request import Request
from bayesord.io.tables import table_traces
from bayesord.ratings.holding import HELD_STEP
from bayesord.ratings.raw import RawTrace, Session

ROLES = {"recording": "OriginalName", "rater": "Participant", "time": "VideoTime", "value": "Value"}
TEST_MODE = {"Timestamp", "VideoTime", "Value"}  # All that a test run's download has.
COLUMNS = {*ROLES.values(), *TEST_MODE, "SessionID"}
BOUND = 100.0  # GTrace runs from -100 to 100.
SURE_PRESSES = 5  # A RankTrace that changed this often would have left -1 to 1.


def _spelt_as_exported(table: Table) -> pd.DataFrame:
    exported = {name.casefold(): name for name in COLUMNS}
    names = {name: exported.get("".join(words_of(name)), name) for name in table.frame}
    return (
        table.frame.rename(columns=names) if len({*names.values()}) == len(names) else table.frame
    )


def recognises(table: Table, place: Place) -> bool:
    names = set(_spelt_as_exported(table))
    return names >= TEST_MODE and (names <= COLUMNS or "OriginalName" in names)


def _video(name: str) -> str:
    """PAGAN appends a duration that differs between browsers, and at times an extension."""
    return re.sub(r"(\.(mp4|webm|mov|ogg|mp3|wav))?( - [\d.]+)?$", "", html.unescape(name))


def _with_whole_titles(frame: pd.DataFrame, overflow: tuple[str, ...]) -> pd.DataFrame:
    """PAGAN quotes nothing, so a comma in a title pushes the rest of its row to the right."""
    cells = frame.astype(object).to_numpy(copy=True)
    title, width = list(frame).index("OriginalName"), frame.shape[1] - len(overflow)
    commas = frame[list(overflow)].notna().sum(axis=1).to_numpy()
    for count in np.unique(commas[commas > 0]):
        rows = cells[commas == count]
        rows[:, title] = [",".join(map(str, row[title : title + count + 1])) for row in rows]
        rows[:, title + 1 : width] = rows[:, title + 1 + count : width + count]
        cells[commas == count] = rows
    return pd.DataFrame(cells[:, :width], frame.index, frame.columns[:width])


def read(table: Table, place: Place, request: Request) -> list[RawTrace]:
    frame = _spelt_as_exported(table)
    if table.overflow and "OriginalName" in frame:
        frame, table = _with_whole_titles(frame, table.overflow), replace(table, overflow=())
    frame = frame.drop_duplicates()  # Or exports pasted together would count presses twice.
    stamps = pd.Series(numbers(replace(table, frame=frame), "Timestamp"), frame.index)
    frame = frame.loc[stamps.sort_values(kind="stable").index]
    for name, tidy in ("OriginalName", _video), ("SessionID", lambda text: text.replace("/", "")):
        if name in frame:
            codes, texts = distinct(frame[name])
            frame[name] = np.array([tidy(text) for text in texts], object)[codes]
    sessions = ["SessionID"] * ("SessionID" in frame)
    request = replace(
        request,
        columns={role: name for role, name in ROLES.items() if name in frame} | {**request.columns},
        split_by=[*request.split_by, *sessions],
        time_unit=request.time_unit or "ms",
        rewinds=bool(sessions),
    )
    traces = []
    for trace in table_traces(replace(table, frame=frame), place, request):
        assert trace.rows is not None
        recording, name = (
            trace.recording.rpartition("/")[::2] if sessions else (trace.recording, "")
        )
        recording = recording or str(trace.source)
        session = Session(float(np.nan_to_num(stamps[trace.rows[0]])), name)
        traces.append(
            replace(trace, recording=recording, held=HELD_STEP, shared_clock=True, session=session)
        )
        if trace.value.dtype.kind != "f":
            raise InputError(f"{trace.place(0)}: PAGAN's values are numbers.")
    return traces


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
    return (
        int(np.count_nonzero(values)) if np.isin(np.nan_to_num(values), (-1, 0, 1)).all() else None
    )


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
