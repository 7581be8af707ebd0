"""Which reader each file, sheet, table or array goes to."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesord import collector
from bayesord.errors import InputError
from bayesord.io import bids, carma, case, elan, matrices, msp, nova, pagan, praat, semaine
from bayesord.io.cells import Table, of_frame, read_tables
from bayesord.io.columns import ratings_header
from bayesord.io.naming import Place, path_dimensions, without
from bayesord.io.request import NeedsRate, NotRatings, Request
from bayesord.io.reshaping import times_as_rows, with_header
from bayesord.io.sources import refuse_unread
from bayesord.io.tables import table_traces, without_ignored
from bayesord.io.text import plain
from bayesord.ratings.raw import RawTrace

BY_SUFFIX = {".eaf": elan.read_eaf, ".textgrid": praat.read, ".annotation": nova.read_annotation}
BY_CONTENT = msp, carma, pagan, case, nova, elan  # Each has `recognises` and `read`.


def sort_sources(source: Any) -> tuple[list[str | os.PathLike[str]], list[Any]]:
    """The paths, and the tables and arrays."""
    paths, objects = [], []
    single = _is_object(source) or isinstance(source, str | Mapping | pd.Series)
    for item in source if isinstance(source, Iterable) and not single else [source]:
        if isinstance(item, str | os.PathLike):
            paths.append(item)
        elif _is_object(item):
            objects.append(item)
        else:
            raise InputError(
                "Ratings are read from paths, DataFrames, Arrow tables and NumPy arrays, not from "
                f"{type(item).__name__} values."
            )
    return paths, objects


def _is_object(item: Any) -> bool:
    tabular = hasattr(item, "__arrow_c_stream__") and hasattr(item, "schema")
    return isinstance(item, pd.DataFrame | np.ndarray) or tabular or hasattr(item, "collect_schema")


def from_objects(objects: list[Any], request: Request) -> list[RawTrace]:
    traces = []
    arrays = [item for item in objects if isinstance(item, np.ndarray)]
    for number, array in enumerate(arrays, 1):
        origin = f"Array {number}" if len(arrays) > 1 else "The array"
        # In a list, vectors are the raters of one recording, and matrices are recordings.
        given = {"rater": str(number)} if array.ndim == 1 else {"recording": f"recording{number}"}
        frame = matrices.as_frame(array, origin, request)
        place = Place(origin, given=given if len(arrays) > 1 else {})
        traces += table_traces(Table(frame, origin, headed=False), place, request)
    for item in objects:
        if not isinstance(item, np.ndarray):
            table = of_frame(_as_pandas(item), "The DataFrame")
            traces += _from_table(table, Place(table.origin), request)
    return traces


def _as_pandas(item: Any) -> pd.DataFrame:
    if isinstance(item, pd.DataFrame):
        return item
    item = item.collect() if hasattr(item, "collect") else item  # polars' LazyFrame
    table = item.to_arrow() if hasattr(item, "to_arrow") else pa.table(item)
    return table.to_pandas(strings_to_categorical=True)


def from_files(
    places: dict[Path, Place], request: Request, advance: Callable[[int], Any]
) -> list[RawTrace]:
    traces: list[RawTrace] = []
    refusals: dict[Path, NotRatings] = {}
    places = bids.named(semaine.named(places, request.notes), request.notes)
    for done, (path, place) in enumerate(places.items(), 1):
        notes = len(request.notes)
        try:
            traces += _from_file(path, place, request)
        except NotRatings as refusal:
            if not place.searched:
                raise
            refusals[path] = refusal
            cause = str(refusal).replace(str(path), path.name).split(". ")[0].rstrip(".")
            request.notes[notes:] = [f"Passed over: {cause}."]
        if done < len(places):
            collector.sweep_newest()
        advance(done)
    if refusals and not traces:
        raise max(refusals.values(), key=lambda error: isinstance(error, NeedsRate))
    read = {part for path in places if path not in refusals for part in _name_parts(path)}
    for path, error in refusals.items():
        if read & _name_parts(path):
            raise InputError(
                f"{error} It is named like the rating files beside it, so it was not passed over: "
                "correct it, or move it out of the folder."
            )
    return traces


def _name_parts(path: Path) -> set[tuple]:
    """Files named by one scheme, such as harbour_ash and harbour_birch, share one of these."""
    words = re.findall(r"[^\W\d_]+|\d+", plain(path).stem.casefold())
    scheme = path.parent, plain(path).suffix.lower(), tuple(map(str.isdigit, words))
    return {(scheme, at, word) for at, word in enumerate(words) if len(words) > 1}


def _from_file(path: Path, place: Place, request: Request) -> list[RawTrace]:
    refuse_unread(path)
    suffix = plain(path).suffix.lower()
    if suffix in BY_SUFFIX:
        return BY_SUFFIX[suffix](path, place, request)
    if bids.is_sampled(place):
        return bids.read(path, place, request)
    read: Callable[[Table, Place, Request], list[RawTrace]] = _from_table
    if suffix in matrices.SUFFIXES:
        tables, read = matrices.read_tables(path, request), table_traces
        request = replace(request, columns={})
    else:
        tables = read_tables(path, ratings_header(request.columns, request.split_by), request.notes)
    if len(tables) > 1:
        tables = _rating_sheets(tables, place, request, read)
    if len(tables) == 1:
        return read(tables[0], place, request)
    return [
        trace
        for table, own in zip(tables, _sheet_places(tables, place, request), strict=True)
        for trace in read(table, own, request)
    ]


def _rating_sheets(
    tables: list[Table], place: Place, request: Request, read: Callable[..., object]
) -> list[Table]:
    """A workbook often has sheets of notes or participants too."""
    expected, kept = ratings_header(request.columns, request.split_by), []
    for table in tables:
        try:
            if not expected.is_header(list(table.frame)):
                read(table, replace(place, alone=True, searched=True), replace(request, notes=[]))
            kept.append(table)
        except NotRatings:
            request.notes.append(f"Passed over the sheet {table.sheet!r}, which holds no ratings.")
    return kept or tables[:1]


def _sheet_places(tables: list[Table], place: Place, request: Request) -> list[Place]:
    """Several sheets stand for several files, each named by its sheet."""
    dimensions = path_dimensions([("", table.sheet) for table in tables], request)
    places = []
    for table, dimension in zip(tables, dimensions, strict=True):
        own = replace(place, origin=table.origin, dimension=dimension or place.dimension)
        if without(table.sheet, dimension):
            own = replace(own, stem=table.sheet, sheet=True, alone=False)
        places.append(own)
    return places


def _from_table(table: Table, place: Place, request: Request) -> list[RawTrace]:
    table = without_ignored(table, request)
    for tool in BY_CONTENT:
        if tool.recognises(table, place):
            return list(tool.read(table, place, request))
    if not table.headed:
        table = with_header(table, request)
    elif long := times_as_rows(table, place, request):
        table, request = long
    if any(any(row) for row in table.title):
        request.notes.append("Left out the rows above the header.")
    return table_traces(table, place, request)
