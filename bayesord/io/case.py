"""CASE's joystick logs, whose `jstime` is milliseconds on a clock that runs through all videos."""

from dataclasses import replace

from bayesord.io.cells import Table
from bayesord.io.naming import Place
from bayesord.io.request import Request
from bayesord.io.tables import table_traces
from bayesord.ratings.raw import RawTrace


def recognises(table: Table, place: Place) -> bool:
    return "jstime" in map(str.casefold, table.frame)


def read(table: Table, place: Place, request: Request) -> list[RawTrace]:
    columns = {"time": "jstime", **request.columns}
    request = replace(request, columns=columns, time_unit=request.time_unit or "ms")
    return [trace.since(trace.time.min()) for trace in table_traces(table, place, request)]
