"""PAGAN's logs: a row for each change of an unbounded, relative trace."""

import html
import re
from collections import Counter
from dataclasses import replace

import numpy as np

from bayesord.io.cells import Table
from bayesord.io.numbers import numbers
from bayesord.io.request import Place, Request
from bayesord.io.tables import table_traces
from bayesord.ratings.raw import RawTrace

COLUMNS = ["OriginalName", "Participant", "SessionID", "Timestamp", "VideoTime", "Value"]


def recognises(table: Table, place: Place) -> bool:
    return set(COLUMNS) <= set(table.frame)


def _video(name: object) -> str:
    """PAGAN appends a duration that differs between browsers, and at times an extension."""
    return re.sub(r"(\.(mp4|webm|mov|ogg|mp3|wav))?( - [\d.]+)?$", "", html.unescape(str(name)))


def read(table: Table, place: Place, request: Request) -> list[RawTrace]:
    frame = table.frame.iloc[np.argsort(numbers(table, "Timestamp"), kind="stable")]
    frame = frame.assign(OriginalName=frame["OriginalName"].astype(str).map(_video))
    roles = {
        "recording": "OriginalName",
        "rater": "Participant",
        "time": "VideoTime",
        "value": "Value",
    }
    request = replace(request, columns=roles, split_by=["SessionID"], time_unit="ms")
    traces = []
    attempts: Counter[tuple[str, str]] = Counter()
    for trace in table_traces(replace(table, frame=frame), place, request):
        recording, rater, value = str(trace.source), trace.rater, trace.value
        attempts[recording, rater] += 1
        if (attempt := attempts[recording, rater]) > 1:
            rater += f"#{attempt}"
            request.notes.append("A participant's repeated rating is the rater NAME#2, and so on.")
        # The log closes with a 0 at the video's end, wherever the trace then stood.
        if len(value) > 1 and value[-1] == 0:
            value = np.append(value[:-1], value[-2])
            request.notes.append("The 0 that closes a PAGAN trace marks its end; it is no rating.")
        traces.append(
            replace(trace, recording=recording, rater=rater, value=value, held=True, relative=True)
        )
    return traces
