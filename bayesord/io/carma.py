"""CARMA and DARMA files, and MSP-Conversation's, which have CARMA's header."""

import re
from dataclasses import replace
from pathlib import PureWindowsPath

from bayesord.errors import InputError
from bayesord.io.cells import Table, opening
from bayesord.io.columns import find_roles
from bayesord.io.request import Place, Request, split_dimension
from bayesord.io.tables import table_traces
from bayesord.ratings.raw import RawTrace

MSP_NAME = re.compile(r"(MSP-Conversation_\d+_\d+)_(\w+)")


def _settings(table: Table) -> dict[str, str]:
    return {row[0].strip().casefold(): row[1].strip() for row in table.title if len(row) > 1}


def recognises(table: Table, place: Place) -> bool:
    return "multimedia file" in _settings(table) or bool(MSP_NAME.fullmatch(place.stem))


def read(table: Table, place: Place, request: Request) -> list[RawTrace]:
    settings, scale = _settings(table), None
    numbers = {key: text.replace(",", ".") for key, text in settings.items()}
    with opening(table.origin, "a CARMA or DARMA header"):
        if "magnitude" in settings:
            scale = -float(numbers["magnitude"]), float(numbers["magnitude"])
        elif "minimum value" in settings and "maximum value" in settings:
            scale = float(numbers["minimum value"]), float(numbers["maximum value"])
    if scale and not scale[0] < scale[1]:
        raise InputError(
            f"{table.origin}: the header's scale runs from {scale[0]:g} to {scale[1]:g}."
        )

    if msp := MSP_NAME.fullmatch(place.stem):
        given, scale = {"recording": msp[1], "rater": msp[2]}, (-100.0, 100.0)
    else:
        # The rater is not in the file, so it is what remains of the file's name.
        recording = PureWindowsPath(settings["multimedia file"]).stem or "recording"
        rest = re.sub(
            rf"(?<![^\W_]){re.escape(recording)}(?![^\W_])", "", split_dimension(place.stem)[1]
        )
        given = {"recording": recording, "rater": rest.strip("_-. ") or "rater"}
    place = replace(place, given={**given, **place.given})

    if "magnitude" in settings:
        if "Button" in table.frame:
            request.notes.append("Left out the column 'Button'.")
        table = replace(table, frame=table.frame.iloc[:, :3])
        request = replace(request, dimensions=list(table.frame.columns[1:]))
    elif "value" not in find_roles(list(table.frame), request.columns):
        request = replace(request, columns={**request.columns, "value": table.frame.columns[1]})
    request = replace(request, time_unit=request.time_unit or "s")
    return [replace(trace, scale=scale) for trace in table_traces(table, place, request)]
