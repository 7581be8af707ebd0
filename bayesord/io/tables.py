"""Traces from a table: long, wide by rater, wide by dimension, or segments."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from bayesord.io import columns, naming
from bayesord.io.cells import Table
from bayesord.io.mixing import Mixing, hint
from bayesord.io.naming import Place
from bayesord.io.numbers import LONG, category_order, distinct, names
from bayesord.io.request import NotRatings, Request
from bayesord.io.series import Group, Series, rating_series
from bayesord.io.times import past_midnight
from bayesord.io.timing import in_seconds, row_times, time_columns, timed_rows
from bayesord.ratings import KEYS
from bayesord.ratings.raw import RawTrace
from bayesord.threads import in_threads


def table_traces(table: Table, place: Place, request: Request) -> list[RawTrace]:
    table.require_no_overflow()
    header = list(table.frame.columns)
    extra = {name: name for name in request.split_by}
    columns.require_named(header, {**request.columns, **extra}, table.origin)
    split_by = [next(c for c in header if c.casefold() == name.casefold()) for name in extra]
    roles = _roles(table, [name for name in header if name not in split_by], place, request)
    timing = time_columns(table, roles, request)
    table, times = timed_rows(table, timing, roles, request)
    if not len(table.frame):
        raise NotRatings(f"{table.origin} has a header but no ratings.")
    keys = {key: roles[key] for key in KEYS if key in roles}
    groups = list(_groups(table, [*keys.values(), *split_by]))
    others = [name for name in header if name not in [*timing, *keys.values(), *split_by]]
    if timing:
        stamps = in_seconds(table, timing, times, groups, roles, request)
    else:
        stamps = [row_times(table, others, roles, groups, place, request)]
    series = rating_series(table, others, roles, groups, place, request)

    lead, doubtful = _surest_and_doubtful(series, request)
    spare = [name for name in others if name not in series or (timing and name in doubtful)]
    by_heading = {"rater"} if any(heading.rater for heading, _ in series.values()) else set()
    mixing = Mixing(table, spare, {*keys, *place.given, *by_heading}, request)
    unused = {name: table.frame[name] for name in spare if name not in series}
    orders = {name: category_order(table.frame[name]) for name in series}
    index = table.frame.index
    numbered = (
        range(index.start, index.stop)
        if isinstance(index, pd.RangeIndex) and index.step == 1
        else None
    )
    kind = times[0].kind if times else "frames"

    traces = []
    for labels, members in groups:
        named = dict(zip(keys, labels, strict=False))
        parts = [str(label) for label in labels[len(keys) :]]
        time, *end = [column[members] for column in stamps]
        rows = (
            numbered[members]
            if numbered and isinstance(members, slice)
            else index[members].to_numpy()
        )
        if kind == "clock":
            time, *end = past_midnight(np.array([time, *end]))
        for own, (heading, values) in series.items():
            source, rater, dimension = place.names(
                named.get("recording"),
                named.get("rater", heading.rater),
                named.get("dimension", heading.dimension),
            )
            trace = RawTrace(
                "/".join(parts if parts and source == naming.UNNAMED else [source, *parts]),
                rater,
                dimension,
                time,
                values[members],
                table.origin,
                rows,
                end[0] if end else None,
                source,
                categories=orders[own],
                dated=kind == "calendar",
                shared_clock=bool(by_heading),
                spare=unused,
            )
            traces.append(trace)
            if own == lead and timing:
                mixing.check(trace, members)
        if not timing:
            mixing.check_untimed(members)
    return traces


def _surest_and_doubtful(series: dict[str, Series], request: Request) -> tuple[str, list[str]]:
    """Of the columns taken for ratings, the most varied, and those that may really be names."""
    if len(series) == 1:
        return next(iter(series)), []
    variety = {name: len(pd.unique(one.values[:1000])) for name, one in series.items()}
    surest = max(series, key=lambda name: variety[name])
    return surest, [
        name
        for name, (heading, _) in series.items()
        if name != surest
        and not naming.dimension_in(name, naming.certain_dimensions(request), naming.DIMENSIONS)
        and (
            not heading.rater
            or (hint(name) and name.isalpha())
            or (2 if name.isalpha() else 5) * variety[name] <= variety[surest]
        )
    ]


def without_ignored(table: Table, request: Request) -> Table:
    ignored = {name.strip().casefold() for name in request.ignore}
    dropped = [name for name in table.frame if name.casefold() in ignored]
    request.notes.extend(f"Left out the column {name!r}, as asked." for name in dropped)
    overflow = tuple(name for name in table.overflow if name not in dropped)
    return replace(table, frame=table.frame.drop(columns=dropped), overflow=overflow)


def _roles(table: Table, header: list[str], place: Place, request: Request) -> dict[str, str]:
    """A path pattern outranks a column that only has a likely name, such as "subject"."""
    roles = columns.find_roles(header, request.columns)
    for key in place.given.keys() & roles.keys() - request.columns.keys():
        if roles[key].casefold() != key:
            if key == "rater" or len({*distinct(table.frame[roles[key]])[1]} - {""}) == 1:
                del roles[key]
    return roles


def _groups(table: Table, by: list[str]) -> Iterator[Group]:
    """The names and rows of each distinct combination of these columns."""
    size = len(table.frame)
    coded = (
        list(in_threads(partial(names, table), by))
        if size > LONG
        else [names(table, n) for n in by]
    )
    opens = np.sort(np.concatenate([[0], *(column.opens for column in coded)]), kind="stable")
    opens = opens[np.diff(opens, prepend=-1) > 0]
    # Files are mostly runs of one trace, so only each run's first row needs looking at.
    key, labels = np.zeros(len(opens), np.int64), []
    for column in coded:
        tidy, spellings = pd.factorize(np.array(column.texts, object))
        own = tidy[column.codes[np.searchsorted(column.opens, opens, "right") - 1]]
        key = pd.factorize(key * len(spellings) + own)[0]
        labels.append((spellings, own))
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(key), prepend=-1))
    labelled = [spellings[own[firsts]].tolist() for spellings, own in labels]
    lengths = np.diff(opens, append=size)
    members: list[slice] | list[np.ndarray]
    if key.max() + 1 == len(opens):
        members = [
            slice(start, start + n)
            for start, n in zip(opens.tolist(), lengths.tolist(), strict=True)
        ]
    else:
        by_row = key.astype(np.min_scalar_type(key.max())).repeat(lengths)
        members = np.split(np.argsort(by_row, kind="stable"), np.cumsum(np.bincount(by_row))[:-1])
    for rows, *own_labels in zip(members, *labelled, strict=True):
        yield Group(own_labels, rows)
