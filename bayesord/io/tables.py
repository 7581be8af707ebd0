"""Traces from a table: long, wide by rater, wide by dimension, or segments."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesord.errors import InputError, listed
from bayesord.io import columns
from bayesord.io.cells import Table
from bayesord.io.numbers import distinct, is_clock, names, numbers
from bayesord.io.request import DIMENSIONS, NotRatings, Place, Request
from bayesord.io.series import Group, rating_series
from bayesord.ratings import KEYS
from bayesord.ratings.raw import RawTrace

# Read as seconds, steps and segments this long would be odd, but usual in milliseconds.
SUSPECT_STEP = 8
SUSPECT_SEGMENT = 250


def table_traces(table: Table, place: Place, request: Request) -> list[RawTrace]:
    header = list(table.frame.columns)
    extra = {name: name for name in request.split_by}
    columns.require_named(header, {**request.columns, **extra}, table.origin)
    split_by = [next(c for c in header if c.casefold() == name.casefold()) for name in extra]
    roles = columns.find_roles([name for name in header if name not in split_by], request.columns)
    if _has_segments(table, roles, request):
        timing = [roles["start"], roles.get("end") or roles["duration"]]
    elif "time" in roles:
        timing = [roles["time"]]
    else:
        wanted = columns.ratings_header(request.columns, ()).wanted
        raise NotRatings(f"{table.origin} needs {wanted} It has: {listed(header, 16)}.")

    table, times = _timed_rows(table, timing, request.notes)
    if not len(table.frame):
        raise NotRatings(f"{table.origin} has a header but no ratings.")
    if timing[-1] == roles.get("duration"):
        times[1] = np.round(times[0] + times[1], 9)
    keys = {key: roles[key] for key in KEYS if key in roles}
    groups = list(_groups(table, [*keys.values(), *split_by]))
    unit = _seconds_in_unit(table, timing, times, groups, request)
    if unit != 1:
        times = [np.round(part * unit, 9) for part in times]
    others = [name for name in header if name not in [*timing, *keys.values(), *split_by]]
    series = rating_series(table, others, roles, groups, place, request)
    # A column taken for ratings may really name the rater, which only clashing rows can show.
    unsure = {name: table.frame[name] for name in others if name.casefold() not in DIMENSIONS}
    spare = {own: {name: unsure[name] for name in unsure if name != own} for own in series}
    index = table.frame.index
    rows = (
        np.arange(index.start, index.stop, dtype=np.int32)
        if isinstance(index, pd.RangeIndex)
        else index.to_numpy()
    )

    traces = []
    for labels, members in groups:
        named = dict(zip(keys, labels, strict=False))
        part = "".join(f"/{label}" for label in labels[len(keys) :])
        time, *end = (column[members] for column in times)
        own_clock = timing[0].casefold() == "jstime"  # CASE's clock runs through all videos.
        for own, (rater, dimension, values) in series.items():
            source, rater, dimension = place.names(
                named.get("recording"), named.get("rater", rater), named.get("dimension", dimension)
            )
            traces.append(
                RawTrace(
                    source + part,
                    rater,
                    dimension,
                    np.round(time - time.min(), 9) if own_clock else time,
                    values[members],
                    table.origin,
                    rows[members],
                    end[0] if end else None,
                    source,
                    spare=spare[own],
                )
            )
    return traces


def _has_segments(table: Table, roles: dict[str, str], request: Request) -> bool:
    """Beside a time column, a start that seldom changes is the clip's and not a segment's."""
    if "start" not in roles or not roles.keys() & {"end", "duration"} or "time" in request.columns:
        return False
    if "time" not in roles:
        return True
    codes = distinct(table.frame[roles["start"]][:1000])[0]
    varies = 10 * int(np.count_nonzero(np.diff(codes))) > len(codes)
    return varies and "central" not in roles["time"].casefold()  # MSP's windows overlap.


def _timed_rows(
    table: Table, timing: list[str], notes: list[str]
) -> tuple[Table, list[np.ndarray]]:
    """Drop empty rows, repeated headers and rows with no time."""
    frame = table.frame
    if frame[timing[0]].dtype.kind == "O":
        codes, texts = distinct(frame[timing[0]])
        if (again := np.array([text == timing[0] for text in texts])[codes]).any():
            notes.append("Left out rows that repeat the header.")
            table = replace(table, frame=frame[~again])
    times = [numbers(table, name) for name in timing]
    if all(np.isfinite(column).all() for column in times):
        return table, times
    for name, column in zip(timing, times, strict=True):
        if (endless := np.isinf(column)).any():
            raise InputError(
                f"{table.place(table.frame.index[endless.argmax()], name)} is infinite."
            )
    untimed = np.isnan(times[0]) & np.isnan(times[-1])
    if untimed.any():
        cells = table.frame[untimed].astype("str").fillna("").map(str.strip)
        if len(filled := cells.index[(cells != "").any(axis=1)]):
            name = table.origin.replace("\\", "/").rpartition("/")[2]
            notes.append(f"Left out rows with no time in {name}: {listed(filled, 5)}.")
        table, times = replace(table, frame=table.frame[~untimed]), [t[~untimed] for t in times]
    for name, column in zip(timing, times, strict=True):
        if (lacking := np.isnan(column)).any():
            raise InputError(f"{table.place(table.frame.index[lacking.argmax()], name)} is empty.")
    return table, times


def _groups(table: Table, by: list[str]) -> Iterator[Group]:
    """The names and rows of each distinct combination of these columns."""
    size = len(table.frame)
    coded = [names(table, name) for name in by]
    changes = np.zeros(size, bool)
    changes[0] = True
    for codes, _ in coded:
        changes[1:] |= codes[1:] != codes[:-1]
    opens = np.flatnonzero(changes)
    # Files are mostly runs of one trace, so only each run's first row needs looking at.
    key = np.zeros(len(opens), np.int64)
    for codes, texts in coded:
        tidy, spellings = pd.factorize(np.array(texts, object))
        key = pd.factorize(key * len(spellings) + tidy[codes[opens]])[0]
    lengths = np.diff(opens, append=size)
    members: list[slice] | list[np.ndarray]
    if key.max() + 1 == len(opens):
        members = [slice(start, start + n) for start, n in zip(opens, lengths, strict=True)]
    else:
        by_row = key.astype(np.min_scalar_type(key.max())).repeat(lengths)
        members = np.split(np.argsort(by_row, kind="stable"), np.cumsum(np.bincount(by_row))[:-1])
    for rows in members:
        first = rows.start if isinstance(rows, slice) else rows[0]
        yield [texts[codes[first]] for codes, texts in coded], rows


def _seconds_in_unit(
    table: Table, timing: list[str], times: list[np.ndarray], groups: list[Group], request: Request
) -> float:
    name = timing[0]
    if is_clock(table, name):
        return 1
    if unit := request.time_unit or columns.unit_of(name):
        return columns.SECONDS_IN[unit]
    if len(times) == 2:
        usual, limit, what = np.median(times[1] - times[0]), SUSPECT_SEGMENT, "segments last"
    else:
        steps = np.concatenate([np.diff(np.unique(times[0][rows])) for _, rows in groups[:20]])
        usual, limit, what = np.median(steps) if len(steps) > 1 else 0, SUSPECT_STEP, "rows step by"
    if usual < limit:
        return 1
    if "".join(columns.words_of(name)) in ("timestamp", "videotime"):
        request.notes.append(f"Read {name!r} as milliseconds: {what} {usual:g}.")
        return columns.SECONDS_IN["ms"]
    raise InputError(
        f"{table.origin}: {what} {usual:g} in the column {name!r}, which may be milliseconds. "
        "Pass time_unit='ms' or 's' (--time-unit)."
    )
