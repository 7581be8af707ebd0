"""Traces from a table: long, wide by rater, wide by dimension, or segments."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesord.errors import InputError, listed
from bayesord.io import columns
from bayesord.io.cells import Table
from bayesord.io.numbers import distinct, is_clock, names, numbers
from bayesord.io.request import DIMENSIONS, NotRatings, Place, Request, split_dimension
from bayesord.ratings import KEYS
from bayesord.ratings.raw import RawTrace
from bayesord.ratings.segments import is_ordered_word

# Read as seconds, steps and segments this long would be odd, but usual in milliseconds.
SUSPECT_STEP = 8
SUSPECT_SEGMENT = 250

type Series = tuple[str | None, str | None, np.ndarray]  # rater, dimension, values


def table_traces(table: Table, place: Place, request: Request) -> list[RawTrace]:
    header = list(table.frame.columns)
    extra = {name: name for name in request.split_by}
    columns.require_named(header, {**request.columns, **extra}, table.origin)
    split_by = [next(c for c in header if c.casefold() == name.casefold()) for name in extra]
    roles = columns.find_roles([name for name in header if name not in split_by], request.columns)
    if "time" in roles:
        timing = [roles["time"]]
    elif {"start", "end"} <= roles.keys():
        timing = [roles["start"], roles["end"]]
    else:
        wanted = columns.ratings_header(request.columns, ()).wanted
        raise NotRatings(f"{table.origin} needs {wanted} It has: {listed(header, 16)}.")

    table, times = _timed_rows(table, timing, request.notes)
    if not len(table.frame):
        raise NotRatings(f"{table.origin} has a header but no ratings.")
    keys = {key: roles[key] for key in KEYS if key in roles}
    groups = list(_groups(table, [*keys.values(), *split_by]))
    unit = _seconds_in_unit(table, timing, times, groups, request)
    if unit != 1:
        times = [np.round(part * unit, 9) for part in times]
    others = [name for name in header if name not in [*timing, *keys.values(), *split_by]]
    series = _series(table, others, roles, groups, place, request)
    spare = {name: table.frame[name] for name in others if name not in series}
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
        for rater, dimension, values in series.values():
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
                    spare=spare,
                )
            )
    return traces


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


type Group = tuple[list[str], slice | np.ndarray]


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
    if name.casefold() == "timestamp":
        request.notes.append(f"Read {name!r} as milliseconds, as MuSe writes it: {what} {usual:g}.")
        return columns.SECONDS_IN["ms"]
    raise InputError(
        f"{table.origin}: {what} {usual:g} in the column {name!r}, which may be milliseconds. "
        "Pass time_unit='ms' or 's' (--time-unit)."
    )


def _series(
    table: Table,
    others: list[str],
    roles: dict[str, str],
    groups: list[Group],
    place: Place,
    request: Request,
) -> dict[str, Series]:
    """The columns that hold ratings, and whose they are. The rest are noted."""
    asked = {name.casefold() for name in request.dimensions}
    dimensions = [name for name in others if name.casefold() in DIMENSIONS | asked]
    value = roles.get("value")
    if value and ("value" in request.columns or "dimension" in roles or not dimensions):
        series: dict[str, Series] = {value: (None, None, numbers(table, value, words=True))}
        reasons = {name: "" for name in others if name != value}
    else:
        has_rater = "rater" in roles or "rater" in place.given
        by_dimension = "dimension" not in roles and (has_rater or bool(dimensions))
        series, reasons = {}, {}
        for name in others:
            dimension, rest = split_dimension(name)
            values, reason = _rating_column(table, name, roles, request, name in dimensions)
            if not reason and by_dimension and not dimension and name not in dimensions:
                if all(len(pd.unique(values[rows])) == 1 for _, rows in groups) and len(others) > 1:
                    reason = "it never changes within a trace"
            if reason:
                reasons[name] = reason
            elif by_dimension:
                series[name] = (None, name, values)
            else:
                series[name] = (
                    (rest, dimension, values) if dimension and rest else (name, None, values)
                )
        if mean := _mean_column(series) if not by_dimension else None:
            del series[mean]
            reasons[mean] = "it is the mean of the others"
        if has_rater and not by_dimension and len(series) > 1:
            raise InputError(
                f"{table.origin}: the ratings could be in any of {listed(series)}. Pass "
                "columns={'value': NAME} (--column value=NAME)."
            )
    for name, reason in reasons.items():
        if not (name.startswith("Unnamed") and distinct(table.frame[name])[1][0] == ""):
            request.notes.append(
                f"Left out the column {name!r}" + (f": {reason}." if reason else ".")
            )
    if not series:
        raise NotRatings(
            f"{table.origin} has no column of ratings among {listed(table.frame.columns)}. Name "
            "it with columns={'value': NAME} (--column value=NAME)."
        )
    return series


def _rating_column(
    table: Table, name: str, roles: dict[str, str], request: Request, certain: bool
) -> tuple[np.ndarray, str]:
    """The column's values, and the reason if it holds no ratings."""
    words = columns.words_of(name)
    nothing = np.empty(0)
    if certain:
        return numbers(table, name, words=True), ""
    if columns.SUMMARIES & {*words, "".join(words)}:
        return nothing, "it is a summary"
    if (
        name in roles.values()
        or "duration" in words
        or columns.find_roles([name], {}).keys() - {"value"}
    ):
        return nothing, "it is a time or a name"
    if (
        name.startswith("Unnamed")
        or "".join(words) in columns.COUNTERS
        or words[-1] in ("id", "index")
    ):
        return nothing, "it is an index or has no name"
    values = numbers(table, name, words=True)
    if values.dtype.kind != "f":
        known = [is_ordered_word(word, request.words) for word in pd.unique(values) if word]
        return values, "" if np.mean(known) >= 0.5 else "it holds text"
    if len(values) >= 10 and (np.diff(values) == 1).all():
        return values, "it counts the rows"
    return values, ""


def _mean_column(series: dict[str, Series]) -> str | None:
    if len(series) < 3 or any(values.dtype.kind != "f" for *_, values in series.values()):
        return None
    some = pd.DataFrame({name: v[:: len(v) // 2000 + 1] for name, (*_, v) in series.items()})
    spread = some.std(axis=1).mean()
    for name in some.columns[[-1, 0]]:
        error = (some.drop(columns=name).mean(axis=1) - some[name]).abs()
        if len(some) >= 5 and some[name].nunique() > 1 and error.max() < 0.02 * spread:
            return str(name)
    return None
