"""When each row of a table was rated: which columns say so, in what unit, or at what rate."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesord.errors import InputError, listed
from bayesord.io import columns
from bayesord.io.cells import Table
from bayesord.io.naming import Place
from bayesord.io.numbers import distinct
from bayesord.io.request import NotRatings, Request
from bayesord.io.series import Group
from bayesord.io.times import DAY, Times, in_unit, read_times

# Read as seconds, steps and segments this long would be odd, but usual in milliseconds.
SUSPECT_STEP = 8
SUSPECT_SEGMENT = 250
SUSPECT_SPAN = 4 * 3600  # And so would shorter steps that go on for this long.
LOOKED_AT = 20_000  # Rows, to tell whether a column could hold times.
LEAST_ROWS = 10  # A shorter table with no times, found in a folder, is some list or other.


def time_columns(table: Table, roles: dict[str, str], request: Request) -> list[str]:
    """The time column; or the start column, and the end or duration; or none."""
    if _has_segments(table, roles, request):
        return [roles["start"], roles.get("end") or roles["duration"]]
    if "time" in roles:
        return [roles["time"]]
    # pandas saves an index of times with no name. One of whole numbers only counts the rows.
    first = table.frame.columns[0] if len(table.frame.columns) else ""
    if first.startswith("Unnamed") and (times := _rising(table, first, slice(None), request)):
        return [first] if times.kind != "bare" or (times.values % 1 > 0).any() else []
    return []


def _has_segments(table: Table, roles: dict[str, str], request: Request) -> bool:
    """Beside a time column, a start that seldom changes is the clip's and not a segment's."""
    if "start" not in roles or not roles.keys() & {"end", "duration"} or "time" in request.columns:
        return False
    if "time" not in roles:
        return True
    codes = distinct(table.frame[roles["start"]][:1000])[0]
    return 10 * int(np.count_nonzero(np.diff(codes))) > len(codes)


def _rising(table: Table, name: str, rows: slice | np.ndarray, request: Request) -> Times | None:
    """The column's first times in these rows, if it could be a time column."""
    head = replace(table, frame=table.frame[[name]].iloc[rows][:LOOKED_AT].dropna())
    try:
        times = read_times(head, name, replace(request, time_unit=None))
    except InputError:
        return None
    if len(times.values) < 3:
        return None
    steps = np.diff(np.sort(times.values))  # Shuffled times still fill a grid, once each.
    even = len(steps) >= LEAST_ROWS and steps.min() > 0.6 * steps.max()
    return times if even or (np.diff(times.values) > 0).mean() > 0.9 else None


def is_blank(frame: pd.DataFrame) -> np.ndarray:
    blank = np.ones(len(frame), bool)
    for _, cells in frame.items():
        if cells.dtype.kind in "iufmM":
            blank &= cells.isna().to_numpy()
        else:
            codes, texts = distinct(cells)
            blank &= np.array([not text for text in texts])[codes]
    return blank


def timed_rows(
    table: Table, timing: list[str], roles: dict[str, str], request: Request
) -> tuple[Table, list[Times]]:
    """Drop empty rows, repeated headers and rows with no time."""
    frame = table.frame
    if not timing:
        # Each row is a frame, so an empty one is a gap, unless it only spaces the others out.
        blank = is_blank(frame)
        spacing = roles.keys() - {"value"} or blank[::2].all() or blank[1::2].all()
        trailing = np.minimum.accumulate(blank[::-1])[::-1]
        if not spacing and (blank & ~trailing).any():
            request.notes.append(f"Took the empty rows of {table.name} for gaps.")
        return replace(table, frame=frame[~(blank if spacing else trailing)]), []
    if frame[timing[0]].dtype.kind in "OU":
        codes, texts = distinct(frame[timing[0]])
        if (again := np.array([text == timing[0] for text in texts])[codes]).any():
            request.notes.append("Left out rows that repeat the header.")
            table = replace(table, frame=frame[~again])
    times = [read_times(table, name, request) for name in timing]
    if all(np.isfinite(column.values.sum()) for column in times):
        return table, times
    for name, column in zip(timing, times, strict=True):
        if (endless := np.isinf(column.values)).any():
            raise InputError(
                f"{table.place(table.frame.index[endless.argmax()], name)} is infinite."
            )
    untimed = np.isnan(times[0].values) & np.isnan(times[-1].values)
    if untimed.any():
        if len(filled := table.frame.index[untimed][~is_blank(table.frame[untimed])]):
            request.notes.append(
                f"Left out rows with no time in {table.name}: {listed(filled, 5)}."
            )
        table = replace(table, frame=table.frame[~untimed])
        times = [column._replace(values=column.values[~untimed]) for column in times]
    for name, column in zip(timing, times, strict=True):
        if (lacking := np.isnan(column.values)).any():
            raise InputError(f"{table.place(table.frame.index[lacking.argmax()], name)} is empty.")
    return table, times


def in_seconds(
    table: Table,
    timing: list[str],
    times: list[Times],
    groups: list[Group],
    roles: dict[str, str],
    request: Request,
) -> list[np.ndarray]:
    """Each row's time, or its start and end."""
    lasts = timing[-1] == roles.get("duration")
    if any(column.kind == "bare" for column in times):
        stated = [name for name, t in zip(timing, times, strict=True) if t.kind != "bare"]
        if stated:
            unit = columns.unit_of(stated[0]) if times[0].kind != "calendar" else None
        else:
            unit = _unit(table, timing[0], [t.values for t in times], lasts, groups, request)
        times = [in_unit(t.values, unit, table, request) if t.kind == "bare" else t for t in times]
    if request.rate and times[0].kind != "frames":
        request.notes.append(
            "The rate was not used where the input has times of its own. To change the rate, "
            "resample."
        )
    stamps = [column.values for column in times]
    if lasts:
        stamps[1] = np.round(stamps[0] + stamps[1], 9)
    return stamps


def _unit(
    table: Table,
    name: str,
    times: list[np.ndarray],
    lasts: bool,
    groups: list[Group],
    request: Request,
) -> str:
    """Of times whose unit nothing states."""
    if len(times) == 2:
        usual, what = np.median(times[1] - times[0] * (not lasts)), "segments last"
        suspect = usual >= SUSPECT_SEGMENT
    else:
        some = [times[0][rows] for _, rows in groups[:20]]
        steps = np.concatenate([np.diff(np.unique(own[:5000])) for own in some])
        usual, what = np.median(steps) if len(steps) > 1 else 0, "rows step by"
        if request.rate and usual == 1 and not (times[0] % 1).any():
            request.notes.append(f"Read {name!r} as frame numbers, {request.rate:g} a second.")
            return "frames"
        span = max(map(np.ptp, some)) if usual > 1 else 0
        suspect = usual >= SUSPECT_STEP or SUSPECT_SPAN < span < 100 * DAY
    if not suspect:
        return "s"
    if "".join(columns.words_of(name)) in ("timestamp", "videotime") and usual < 5000:
        request.notes.append(f"Read {name!r} as milliseconds: {what} {usual:g}.")
        return "ms"
    raise InputError(
        f"{table.origin}: {what} {usual:g} in the column {name!r}, which may be milliseconds. "
        "Pass time_unit='ms' or 's' (--time-unit)."
    )


def row_times(
    table: Table,
    others: list[str],
    roles: dict[str, str],
    groups: list[Group],
    place: Place,
    request: Request,
) -> np.ndarray:
    """For a table with no time column: each trace's rows follow each other from 0."""
    size, cause = len(table.frame), f"{table.origin} has no header row with a time column"
    if size < 2 * len(groups) or (place.searched and size < LEAST_ROWS):
        raise NotRatings(f"{cause}, and too few rows to be traces. It has: {listed(table.frame)}.")
    for name in others if table.headed else ():
        if name == roles.get("value"):
            continue
        times = _rising(table, name, groups[0].rows, request)
        counts = times and times.kind == "bare" and np.median(np.diff(np.sort(times.values))) == 1
        if times and not (counts and (request.rate or name.startswith("Unnamed"))):
            raise InputError(
                f"{cause}. If {name!r} holds the times, pass columns={{'time': {name!r}}} "
                "(--column time=NAME). If it does not, leave it out with ignore= (--ignore)."
            )
    for cells in (table.frame[name] for name in others if place.searched):
        # Even where rows may be frames, a name on each row makes a list of people or clips.
        if distinct(cells[:20])[1][0][:1].isalpha() and (request.rate is None or cells.is_unique):
            raise NotRatings(f"{cause}. It has: {listed(table.frame)}.")
    rate = request.frame_rate(
        f"{table.origin} has no times, so each row is taken for a frame",
        " If a column does hold times, pass columns={'time': NAME} (--column time=NAME)."
        * table.headed,
        sure="value" in roles or not table.headed,
    )
    request.notes.append(f"There are no times, so frames are {rate:g} a second from 0 s.")
    position = np.empty(size)
    for _, rows in groups:
        position[rows] = np.arange(len(position[rows]))
    return np.round(position / rate, 9)
