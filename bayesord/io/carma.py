"""CARMA and DARMA: settings in rows above the ratings or, in some exports, in columns beside."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd

from bayesord.errors import InputError
from bayesord.io.cells import Table
from bayesord.io.columns import find_roles, words_of
from bayesord.io.naming import Place, certain_dimensions, dimension_in, without
from bayesord.io.numbers import distinct, numbers
from bayesord.io.request import Request
from bayesord.io.tables import table_traces
from bayesord.ratings.raw import RawTrace

MEDIA = ("multimediafile", "mediafile", "filename")
SETTINGS = {
    *MEDIA,
    *"annotationfile magnitude xlabel ylabel lowerlabel upperlabel numberofsteps".split(),
    *"minimumvalue midpointvalue maximumvalue".split(),
}


def _key(name: str) -> str:
    return "".join(words_of(name))


def _in_title(table: Table) -> dict[str, str]:
    return {_key(row[0]): row[1].strip() for row in table.title if len(row) > 1}


def _in_columns(table: Table) -> dict[str, str]:
    found = {_key(name): name for name in table.frame if _key(name) in SETTINGS}
    return found if found.keys() & {*MEDIA} and len(found) > 2 else {}


def recognises(table: Table, place: Place) -> bool:
    return bool(_in_title(table).keys() & {*MEDIA[:2]} or _in_columns(table))


def read(table: Table, place: Place, request: Request) -> list[RawTrace]:
    return [
        trace
        for part, settings in _parts(table)
        for trace in _traces(part, settings, place, request)
    ]


def _parts(table: Table) -> Iterator[tuple[Table, dict[str, str]]]:
    if not (names := _in_columns(table)):
        yield table, _in_title(table)
        return
    rated = table.frame.dropna(how="all")
    for _, rows in rated.groupby(list(names.values()), sort=False, dropna=False):
        first = {key: distinct(rows[name][:1]) for key, name in names.items()}
        settings = {key: texts[codes[0]] for key, (codes, texts) in first.items()}
        axes = {axis: settings.get(f"{axis.lower()}label") or axis for axis in "XY"}
        yield (
            replace(table, frame=rows.drop(columns=[*names.values()]).rename(columns=axes)),
            settings,
        )


def _scale(table: Table, settings: dict[str, str]) -> tuple[float, float] | None:
    keys = ["magnitude"] if "magnitude" in settings else ["minimumvalue", "maximumvalue"]
    if not settings.keys() >= {*keys}:
        return None
    header = replace(table, frame=pd.DataFrame([settings], ["above the ratings"]), delimiter=";")
    ends = [float(numbers(header, key)[0]) for key in keys]
    low, high = ends if len(ends) == 2 else (-ends[0], ends[0])
    if not -np.inf < low < high < np.inf:
        raise InputError(f"{table.origin}: the header's scale runs from {low:g} to {high:g}.")
    return low, high


def _traces(
    table: Table, settings: dict[str, str], place: Place, request: Request
) -> list[RawTrace]:
    media = next((settings[key] for key in MEDIA if key in settings), "")
    recording = PureWindowsPath(media).stem or "recording"
    # The rater is not in the file, so it is what remains of the file's name.
    stem = PureWindowsPath(settings.get("annotationfile", "")).stem or place.stem
    is_mean = recording.endswith("_Mean") or ("mediafile" in settings and "mean" in stem.casefold())
    recording = recording.removesuffix("_Mean")
    rest = without(stem, recording)
    if word := dimension_in(rest, certain_dimensions(request), [place.dimension.casefold()]):
        rest, place = without(rest, word), replace(place, dimension=word)
    elif without(recording, place.dimension) != recording:
        place = replace(place, dimension="")
    given = {"recording": recording, "rater": rest or "rater", **place.given}
    place = replace(place, given=given | ({"rater": "Mean"} if is_mean else {}))

    if "magnitude" in settings:
        request.notes.extend(f"Left out the column {name!r}." for name in table.frame.columns[3:])
        table = replace(table, frame=table.frame.iloc[:, :3], overflow=())
        request = replace(request, dimensions=list(table.frame.columns[1:]))
    elif "value" not in find_roles(list(table.frame), request.columns) and table.frame.shape[1] > 1:
        request = replace(request, columns={**request.columns, "value": table.frame.columns[1]})
    if not table.headed and table.frame.shape[1] > 1:
        request = replace(request, columns={**request.columns, "time": table.frame.columns[0]})
    request = replace(request, time_unit=request.time_unit or "s")
    scale = _scale(table, settings)
    return [
        replace(trace, scale=scale, shared_clock=True)
        for trace in table_traces(table, place, request)
    ]
