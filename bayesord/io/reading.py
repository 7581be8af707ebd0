"""read_ratings: find the files, hand each to its reader, and assemble the traces."""

import os
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesord import collector
from bayesord.errors import InputError, require_choice, require_positive
from bayesord.io import formats, pagan, sources
from bayesord.io.columns import MEANS, ROLES, SECONDS_IN, words_of
from bayesord.io.layout import NUMBER
from bayesord.io.request import Request
from bayesord.progress import progress
from bayesord.ratings import KEYS, Ratings
from bayesord.ratings.assemble import ByDimension, Scale, Settings, assemble
from bayesord.ratings.names import in_order
from bayesord.ratings.raw import RawTrace
from bayesord.ratings.segments import word_key

type Source = str | os.PathLike[str] | pd.DataFrame | np.ndarray | Any  # Any: polars and Arrow


def read_ratings(
    source: Source | Iterable[Source],
    *,
    scale: ByDimension[Scale] = None,
    neutral: float | Literal[False] | None = None,
    relative: bool | None = None,
    categories: ByDimension[Sequence[str]] = None,
    missing: float | str | Iterable[float | str] = (),
    columns: Mapping[str, str] | None = None,
    time_unit: str | None = None,
    rate: float | None = None,
    zero_time: bool | None = None,
    hold: bool | None = None,
    split_by: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    drop_conflicts: bool = False,
    recordings: Sequence[str] = (),
    dimensions: Sequence[str] = (),
) -> Ratings:
    """Read a file, folder, glob, path pattern, table or array, or a list of them.

    A pattern such as "{dimension}/{recording}_{rater}.csv" takes names from the path.
    Tables may come from pandas, polars or Arrow.

    Args:
        scale: the scale's ends, for all dimensions or by name. By default the file's own
            statement, or else the range of the whole dimension.
        neutral: the resting value, at which the middle state is fixed. By default it is found
            in the data, where raters plainly have one; False turns that off.
        relative: whether values compare only within a trace. By default they compare across
            traces, except in PAGAN's unbounded modes.
        categories: ordered words from lowest to highest, for all dimensions or by name.
        missing: numbers or words that mean no rating, such as 99.
        columns: your names for recording, rater, dimension, time, start, end or value.
        time_unit: "s", "ms", "min" or "frames", where the column's name does not say.
        rate: frames a second, of rows with no times, frame numbers or timecodes.
        zero_time: True starts each trace at 0, for raters who each have their own clock.
            False says that they share one, even if they never overlap.
        hold: whether a value stands until the next row, however late that is. By default it
            does in logs that have a row only for each change.
        split_by: columns whose values divide a recording, such as the character rated.
        ignore: columns, tiers or variables to leave out.
        drop_conflicts: leave out a rater's overlapping segments that disagree.
        recordings: read only these.
        dimensions: read only these.
    """
    for role in columns or ():
        require_choice("column role", role, ROLES)
    if time_unit is not None:
        require_choice("time unit", time_unit, [*SECONDS_IN, "frames"])
    if rate is not None:
        require_positive("The rate", rate)
    declared = categories.values() if isinstance(categories, Mapping) else [categories or ()]
    codes = _as_list(missing)
    request = Request(
        columns or {},
        time_unit,
        rate,
        _as_list(split_by),
        _as_list(ignore),
        _as_list(dimensions),
        frozenset(word_key(word) for words in declared for word in words),
        frozenset(map(word_key, codes)),
    )
    paths, objects = formats.sort_sources(source)
    raw = formats.from_objects(objects, request)
    places = sources.find(paths, request)
    with progress("Reading", len(places)) as advance, collector.paused():
        raw += formats.from_files(places, request, advance)
        if numbers := [float(code.replace(",", ".")) for code in codes if NUMBER.fullmatch(code)]:
            raw = [trace.without_values(numbers) for trace in raw]
        raw = pagan.interpreted(raw, scale is not None, request.notes)
        if relative is not None:
            raw = [replace(trace, relative=relative) for trace in raw]
        raw = _only(_only(raw, "recording", _as_list(recordings)), "dimension", request.dimensions)
        raw = _without_means(raw, request.notes)
        _refuse_near_names(raw)
        settings = Settings(scale, categories, neutral, zero_time, hold, drop_conflicts, numbers)
        ratings = assemble(raw, settings, request.notes)
    return replace(ratings, files=tuple(path.resolve() for path in places))


def _as_list(names: object) -> list[str]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        return [] if names is None else [str(names)]
    return [str(name) for name in names]


def _without_means(raw: list[RawTrace], notes: list[str]) -> list[RawTrace]:
    """Tools export the raters' mean as if it were one more rater."""
    raters = dict.fromkeys(trace.rater for trace in raw)
    means = [name for name in raters if "".join(words_of(name)) in MEANS]
    if len(means) in (0, len(raters)):
        return raw
    notes.extend(f"Left out {name!r}: it is a summary of raters, not a rater." for name in means)
    return [trace for trace in raw if trace.rater not in means]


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
