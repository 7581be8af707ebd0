"""read_ratings: find the files, hand each to its reader, and assemble the traces."""

import gc
import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Literal

import pandas as pd

from bayesord.errors import InputError, require_choice
from bayesord.io import carma, nova, pagan, semaine, sources, tiers
from bayesord.io.cells import Table, of_frame, read_tables
from bayesord.io.columns import ROLES, SECONDS_IN, ratings_header
from bayesord.io.request import NotRatings, Place, Request
from bayesord.io.tables import table_traces
from bayesord.progress import progress
from bayesord.ratings import KEYS, Ratings
from bayesord.ratings.assemble import ByDimension, Scale, assemble
from bayesord.ratings.names import in_order
from bayesord.ratings.raw import RawTrace
from bayesord.ratings.resting import find_rests
from bayesord.ratings.segments import word_key

type Source = str | os.PathLike[str] | pd.DataFrame


def read_ratings(
    source: Source | Iterable[Source],
    *,
    scale: ByDimension[Scale] = None,
    neutral: float | Literal[False] | None = None,
    relative: bool | None = None,
    categories: ByDimension[Sequence[str]] = None,
    columns: Mapping[str, str] | None = None,
    time_unit: str | None = None,
    zero_time: bool = False,
    split_by: str | Sequence[str] = (),
    drop_conflicts: bool = False,
    recordings: Sequence[str] = (),
    dimensions: Sequence[str] = (),
) -> Ratings:
    """Read a file, folder, glob, path pattern or DataFrame, or a list of them.

    A pattern such as "{dimension}/{recording}_{rater}.csv" takes names from the path.

    Args:
        scale: the scale's ends, for all dimensions or by name. By default the file's own
            statement, or else the range of the whole dimension.
        neutral: the resting value, at which the middle state is fixed. By default it is found
            in the data, where raters plainly have one; False turns that off.
        relative: whether values compare only within a trace. By default they compare across
            traces, except in PAGAN's unbounded modes.
        categories: ordered words from lowest to highest, for all dimensions or by name.
        columns: your names for recording, rater, dimension, time, start, end or value.
        time_unit: "s", "ms" or "min", where the column's name does not say.
        zero_time: start each trace at 0, for raters who each have their own clock.
        split_by: columns whose values divide a recording, such as the character rated.
        drop_conflicts: leave out a rater's overlapping segments that disagree.
        recordings: read only these.
        dimensions: read only these.
    """
    for role in columns or ():
        require_choice("column role", role, ROLES)
    if time_unit is not None:
        require_choice("time unit", time_unit, SECONDS_IN)
    declared = categories.values() if isinstance(categories, Mapping) else [categories or ()]
    request = Request(
        columns or {},
        time_unit,
        _as_list(split_by),
        _as_list(dimensions),
        frozenset(word_key(word) for words in declared for word in words),
    )
    given = [source] if isinstance(source, str | os.PathLike | pd.DataFrame) else list(source)
    for item in given:
        if not isinstance(item, str | os.PathLike | pd.DataFrame):
            raise InputError(
                "Ratings are read from paths and DataFrames, not from "
                f"{type(item).__name__} values."
            )
    raw: list[RawTrace] = []
    for frame in (item for item in given if isinstance(item, pd.DataFrame)):
        raw += _from_table(of_frame(frame, "The DataFrame"), Place("The DataFrame"), request)
    paths = [item for item in given if not isinstance(item, pd.DataFrame)]
    places = sources.find(paths, request.notes)
    with progress("Reading", len(places)) as advance, _collector_paused():
        refusals = []
        for done, (path, place) in enumerate(semaine.named(places, request.notes).items()):
            try:
                raw += _from_file(path, place, request)
            except NotRatings as refusal:
                if not place.searched:
                    raise
                refusals.append(refusal)
                request.notes.append(
                    "Passed over: "
                    + str(refusal).replace(str(path), path.name).split(". ")[0].rstrip(".")
                    + "."
                )
            gc.collect(0)  # A workbook leaves cycles behind.
            advance(done + 1)
        if refusals and not raw:
            raise refusals[0]
        raw = pagan.interpreted(raw, scale is not None, request.notes)
        if relative is not None:
            raw = [replace(trace, relative=relative) for trace in raw]
        raw = _only(_only(raw, "recording", _as_list(recordings)), "dimension", request.dimensions)
        _refuse_near_names(raw)
        rest = None if neutral is False else neutral
        ratings = assemble(raw, request.notes, scale, categories, rest, zero_time, drop_conflicts)
    if neutral is None and (rests := find_rests(ratings)):
        shared, *others = {rests.get(name) for name in ratings.dimensions}
        ratings = replace(ratings, rests=rests, neutral=None if others else shared)
    return replace(ratings, files=tuple(path.resolve() for path in places))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Each trace makes a dozen objects, and sweeping those for cycles would double their cost."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [str(names)] if isinstance(names, str | int) else [str(name) for name in names]


def _from_file(path: Path, place: Place, request: Request) -> list[RawTrace]:
    suffix = path.suffix.lower()
    if suffix in (".eaf", ".textgrid"):
        return tiers.read(path, place, request)
    if suffix == ".annotation":
        return nova.read(path, place, request)
    tables = read_tables(path, ratings_header(request.columns, request.split_by), request.notes)
    if len(tables) == 1:
        return _from_table(tables[0], place, request)
    # Several sheets stand for several files, each named by its sheet.
    places = [
        replace(place, origin=t.origin, stem=t.sheet, sheet=True, alone=False) for t in tables
    ]
    return [
        trace for pair in zip(tables, places, strict=True) for trace in _from_table(*pair, request)
    ]


def _from_table(table: Table, place: Place, request: Request) -> list[RawTrace]:
    for layout in carma, pagan:
        if layout.recognises(table, place):
            return list(layout.read(table, place, request))
    if any(any(row) for row in table.title):
        request.notes.append("Left out the rows above the header.")
    return table_traces(table, place, request)


def _only(raw: list[RawTrace], key: str, wanted: Sequence[str]) -> list[RawTrace]:
    if not wanted:
        return raw
    found = {name.casefold(): name for name in in_order(getattr(trace, key) for trace in raw)}
    for name in wanted:
        require_choice(key, found.get(name.casefold(), name), found.values())
    chosen = {name.casefold() for name in wanted}
    return [trace for trace in raw if getattr(trace, key).casefold() in chosen]


def _refuse_near_names(raw: list[RawTrace]) -> None:
    for key in KEYS:
        seen: dict[str, str] = {}
        for name in dict.fromkeys(map(attrgetter(key), raw)):
            other = seen.setdefault(
                unicodedata.normalize("NFKC", name).casefold().rstrip("."), name
            )
            if other != name:
                trace = next(trace for trace in raw if getattr(trace, key) == name)
                raise InputError(
                    f"{trace.place(0)}: the {key} {name!r} differs from {other!r} only in letter "
                    "case, width or a full stop. Spell them alike if they are one, or rename one."
                )
