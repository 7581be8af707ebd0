"""A column of times in seconds, from numbers, frames, clocks, timecodes, dates or durations."""

import math
import re
import warnings
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from bayesord.io.cells import Table
from bayesord.io.columns import SECONDS_IN, unit_of
from bayesord.io.numbers import MISSING, distinct, numbers, require_read
from bayesord.io.request import Request

DAY = 86_400.0
CLOCK = re.compile(r"(-?)(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+|:\d{3})?)")
TIMECODE = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d)([:;])(\d\d?)")
DATED = re.compile(
    r"(\d[-/.]\w+[-/.]\d+|[a-z]{3}.* \d{4}).*\d:\d|:\d\d(\.\d+)? ?[AP]M$", re.IGNORECASE
)
DURATION = re.compile(r"\d ?days?\b|^-?P[\dT]|\d ?(ms|s|secs?|seconds?|min)$")
# The dates that pandas, strptime and spreadsheets give to a time that has none.
NO_DATE = ["1970-01-01", "1900-01-01", "1899-12-30", "1899-12-31", "1904-01-01"]
FASTEST_TIMECODE = 50  # Frames a second. Past this, frames could as well be seconds.


class Times(NamedTuple):
    values: np.ndarray  # NaN where missing
    kind: Literal["bare", "seconds", "frames", "clock", "calendar"]  # bare: in no known unit


def read_times(table: Table, column: str, request: Request) -> Times:
    cells = table.frame[column]
    if isinstance(cells.dtype, pd.ArrowDtype) and cells.dtype.kind in "mM":
        cells = pd.Series(cells.array.__arrow_array__().to_pandas())
    if cells.dtype.kind == "m":
        return Times(_seconds(pd.TimedeltaIndex(cells)), "seconds")
    if cells.dtype.kind == "M":
        return _from_dates(pd.DatetimeIndex(pd.to_datetime(cells, utc=True)))
    if cells.dtype.kind not in "iufb":
        codes, texts = distinct(cells)
        texts = ["" if text.casefold() in MISSING else text for text in texts]
        used = np.zeros(len(texts), bool)
        used[codes] = True
        texts = [text if is_used else "" for text, is_used in zip(texts, used, strict=True)]
        if found := _from_texts(texts, table, column, request):
            pairs = zip(found.values.tolist(), texts, strict=True)
            parsed = [None if text and math.isnan(time) else time for time, text in pairs]
            values = require_read(table, column, codes, texts, parsed, "is not a time")
            return found._replace(values=values)
    return in_unit(numbers(table, column), request.time_unit or unit_of(column), table, request)


def in_unit(values: np.ndarray, unit: str | None, table: Table, request: Request) -> Times:
    if unit == "frames":
        rate = request.frame_rate(f"{table.origin} counts time in frames")
        return Times(np.round(values / rate, 9), "frames")
    if unit in (None, "s"):
        return Times(values, "seconds" if unit else "bare")
    return Times(np.round(values * SECONDS_IN[str(unit)], 9), "seconds")


def past_midnight(time: np.ndarray) -> np.ndarray:
    """One trace's times of day, with those after midnight put after those before it."""
    late, early = time > 0.75 * DAY, time < 0.25 * DAY
    return time + DAY * early if late.any() and (late | early).all() else time


def _from_texts(texts: list[str], table: Table, column: str, request: Request) -> Times | None:
    """None if they are plain numbers."""
    some = [text for text in texts[:: len(texts) // 50 + 1] if text]
    if any(map(DATED.search, some)):
        return _from_dates(_dates(texts))
    if any(map(DURATION.search, some)):
        return Times(_seconds(pd.to_timedelta(texts, errors="coerce")), "seconds")
    if not any(":" in text for text in some):
        return None
    fields = [TIMECODE.fullmatch(text) for text in texts]
    if all(found or not text for found, text in zip(fields, texts, strict=True)):
        if _counts_frames([found for found in fields if found], request):
            rate = request.frame_rate(
                f"{table.origin}: the times in {column!r}, such as {some[-1]}, end in frames",
                ""
                if some[-1].count(":") > 2 or ";" in some[-1]
                else " If they are hh:mm:ss, pass time_unit='s' (--time-unit).",
            )
            frames = [_frame_number(found, rate) if found else np.nan for found in fields]
            return Times(np.round(np.array(frames) / rate, 9), "frames")
    return Times(np.array([_clock(text) for text in texts]), "clock")


def _clock(text: str) -> float:
    if not (found := CLOCK.fullmatch(text)):
        return float(text) if re.fullmatch(r"\d+(\.\d*)?", text) else np.nan
    sign, hours, minutes, seconds = found.groups("0")
    total = 3600 * float(hours) + 60 * float(minutes) + float(re.sub("[,:]", ".", seconds))
    return round(-total if sign else total, 9)


def _counts_frames(stamps: list[re.Match[str]], request: Request) -> bool:
    """Of three fields, the last is frames if it starts again well before 60."""
    if any(stamp[1] or stamp[4] == ";" for stamp in stamps):
        return True
    if request.time_unit:
        return request.time_unit == "frames"
    last = np.unique([int(stamp[5]) for stamp in stamps])
    whole = np.unique([60 * int(stamp[2]) + int(stamp[3]) for stamp in stamps])
    if last[-1] >= 60 or (request.rate and len(last) > 1 and last[-1] < request.rate):
        return True
    return bool(
        len(last) >= 5
        and last[-1] < FASTEST_TIMECODE
        and last[-1] + np.diff(last).min() < 60
        and (np.diff(whole) == 1).any() | (len(whole) > 5)
        and ((last[-1] + 1) / 60) ** len(stamps) < 1e-3  # The chance that seconds stay this low.
    )


def _frame_number(stamp: re.Match[str], rate: float) -> float:
    """SMPTE counts whole frames a second; after a semicolon it skips some to keep up at 29.97."""
    hours, minutes, seconds, frames = (int(stamp[at] or 0) for at in (1, 2, 3, 5))
    minutes, nominal = 60 * hours + minutes, math.ceil(rate)
    skipped = nominal // 15 * (minutes - minutes // 10) * (stamp[4] == ";" and rate != nominal)
    return (60 * minutes + seconds) * nominal + frames - skipped if frames < nominal else np.nan


def _dates(texts: list[str]) -> pd.DatetimeIndex:
    dates = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    if dates.notna().any():
        return dates
    # Only differences matter, so of day first and month first, take what keeps the stamps close.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        readings = [
            pd.to_datetime(texts, format="mixed", dayfirst=first, utc=True, errors="coerce")
            for first in (False, True)
        ]
    return min(readings, key=lambda dates: (dates.isna().sum(), dates.max() - dates.min()))


def _from_dates(dates: pd.DatetimeIndex) -> Times:
    day = str(dates.min())[:10]
    since = pd.Timestamp(day if day in NO_DATE else NO_DATE[0], tz="UTC")
    return Times(_seconds(dates - since), "seconds" if day in NO_DATE else "calendar")


def _seconds(durations: pd.TimedeltaIndex) -> np.ndarray:
    return np.asarray(durations / pd.Timedelta(seconds=1), float)
