"""Tables of covariates, and their values for each trace or for each of its steps."""

import os
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesord.dims import RATER, RECORDING, SOURCE, TIME
from bayesord.errors import InputError, listed
from bayesord.io.numbers import MISSING, distinct
from bayesord.io.side_tables import are_numbers, read_side_table
from bayesord.ratings.names import in_order

type Source = pd.DataFrame | str | os.PathLike[str]

KEYS = (RECORDING, RATER, TIME)
BLANKS = MISSING - {"none"}  # "none" is a fair name for a level, as of a medication.
# A table in time is regular if most of its gaps are alike. One this much longer is a hole.
REGULAR_SHARE, HOLE = 0.9, 10
# A table that lasts this many times as long as the ratings is taken to be in milliseconds.
FAR_LONGER = 500
ROUNDING = 1e-6  # Seconds.


class Steps(NamedTuple):
    """The steps at which a model sees the ratings."""

    traces: pd.DataFrame  # with recording, source and rater
    time: np.ndarray  # (traces, steps) seconds
    rated: np.ndarray  # (traces, steps)
    step: float


class Covariate(NamedTuple):
    over: list[str]  # the keys of its table
    values: np.ndarray  # (traces,) or (traces, steps): numbers, or positions in `levels`
    levels: list[str]  # empty for a number


def read_tables(given: Source | Sequence[Source] | None, numeric: Collection[str]) -> list:
    """DataFrames from those given, or from files, where `numeric` columns may hold numbers."""
    sources = [] if given is None else given if isinstance(given, list | tuple) else [given]
    tables = []
    for number, source in enumerate(sources, 1):
        if isinstance(source, str | os.PathLike):
            table, origin = read_side_table(source, [], KEYS, True, numeric), str(source)
        elif isinstance(source, pd.DataFrame):
            keyed = set(source.index.names) & set(KEYS) - set(source)
            table, origin = source.reset_index(drop=not keyed), f"Table {number} of covariates"
        else:
            raise InputError(
                f"Covariates must be DataFrames or files, not {type(source).__name__}."
            )
        if not set(KEYS) & set(table) or table.empty or table.columns.has_duplicates:
            raise InputError(
                f"{origin} needs distinct columns, some rows, and a key: recording, rater, or "
                f"recording and time. It has: {listed(table.columns, 16)}."
            )
        tables.append(table)
    return tables


def table_with(name: str, tables: list[pd.DataFrame]) -> pd.DataFrame:
    having = [table for table in tables if name in table and name not in KEYS]
    if len(having) > 1:
        raise InputError(f"The covariate {name} is given twice. Join those tables, or rename one.")
    if name in KEYS:
        raise InputError(f"Leave {name} out of the formula: each {name}'s effect is added for you.")
    if not having:
        known = dict.fromkeys(column for table in tables for column in table if column not in KEYS)
        has = (
            f"The tables have: {listed(known, 16)}" if known else "Pass covariates= (--covariates)"
        )
        raise InputError(f"The formula names {name!r}, and no covariate is called that. {has}.")
    return having[0]


def _texts(column: pd.Series) -> np.ndarray:
    codes, texts = distinct(column)
    return np.array(texts, object)[codes]


def _cells(name: str, column: pd.Series, as_factor: bool) -> tuple[np.ndarray, list[str]]:
    """Numbers or positions among the levels, with NaN for a blank; and those levels."""
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if column.dtype.kind in "iuf" and not as_factor:
        return column.to_numpy(float, na_value=np.nan), []
    if column.dtype.kind in "mM":
        raise InputError(f"The covariate {name} holds dates or durations. Make them numbers.")
    codes, texts = distinct(column)
    filled = [text for text in texts if text and (categorical or text.casefold() not in BLANKS)]
    if as_factor or categorical or not are_numbers(filled):
        levels = list(dict.fromkeys(filled)) if categorical else in_order(filled)
        places = pd.Index(levels).get_indexer(texts)[codes]
        return np.where(places < 0, np.nan, places), levels
    numbers = pd.to_numeric(pd.Series(texts), errors="coerce").to_numpy(float)
    if words := set(np.array(texts)[np.isnan(numbers)]) & set(filled):
        raise InputError(
            f"The covariate {name} has numbers, and also {listed(sorted(words))}. Correct that, "
            f"or write C({name}) if they are all categories."
        )
    return numbers[codes], []


def _trace_keys(table: pd.DataFrame, traces: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """A key in words for each row and each trace. A turn that is not named takes its source's."""
    for_rows, for_traces = np.full(len(table), "", object), np.full(len(traces), "", object)
    for key in (key for key in (RECORDING, RATER) if key in table):
        names, own = _texts(table[key]), traces[key].astype(str)
        if key == RECORDING:
            own = own.where(own.isin(set(names)), traces[SOURCE].astype(str))
        for_rows, for_traces = (
            for_rows + f" {key} " + names,
            for_traces + f" {key} " + own.to_numpy(),
        )
    return for_rows, for_traces


def _refuse_missing(name: str, keys: Iterable[str]) -> None:
    if lacking := [key.strip() for key in dict.fromkeys(keys)]:
        raise InputError(
            f"The covariate {name} is missing for {listed(lacking)}. Give it a value there, or "
            "leave those ratings out."
        )


def covariate(name: str, table: pd.DataFrame, steps: Steps, as_factor: bool) -> Covariate:
    cells, levels = _cells(name, table[name], as_factor)
    cells = np.where(np.isfinite(cells), cells, np.nan)
    row_key, trace_key = _trace_keys(table, steps.traces)
    over = [key for key in KEYS if key in table]
    rows = pd.DataFrame({"key": row_key, TIME: 0.0, "cell": cells})
    if TIME in over:
        rows[TIME] = _seconds(name, table[TIME])
    rows = rows[rows["key"].isin(set(trace_key))].drop_duplicates()
    if len(again := rows[rows.duplicated(["key", TIME])]):
        when = f" at {again[TIME].iloc[0]:g} s" * (TIME in over)
        raise InputError(f"The covariate {name} has two values for{again['key'].iloc[0]}{when}.")
    _refuse_missing(name, trace_key[~pd.Index(trace_key).isin(rows.dropna()["key"])])
    if TIME in over:
        end, rated_end = rows[TIME].max(), abs(steps.time).max() + steps.step
        if end > FAR_LONGER * rated_end:
            raise InputError(
                f"The covariate {name} has times up to {end:g}, and the ratings end by "
                f"{rated_end:g} s. Give its times in seconds, or leave out the later rows."
            )
        values, mine = np.empty(steps.time.shape), pd.Series(trace_key).groupby(trace_key).indices
        for key, series in rows.sort_values(TIME).groupby("key"):
            place, at = f"The covariate {name} of{key or ' all recordings'}", mine[key]
            values[at] = _in_time(place, series, steps.time[at], steps.step, bool(levels))
    else:
        values = rows.set_index("key")["cell"].reindex(trace_key).to_numpy()
    if not levels:
        return Covariate(over, values, [])
    used, places = np.unique(values.astype(int), return_inverse=True)
    return Covariate(over, places.reshape(values.shape), [levels[at] for at in used])


def _seconds(name: str, column: pd.Series) -> np.ndarray:
    seconds = column.dt.total_seconds() if column.dtype.kind == "m" else column
    times = pd.to_numeric(seconds, errors="coerce").to_numpy(float, na_value=np.nan)
    if column.dtype.kind == "M" or not np.isfinite(times).all():
        raise InputError(f"Each row of the covariate {name} needs a time in seconds.")
    return times


def _in_time(
    place: str, series: pd.DataFrame, starts: np.ndarray, step: float, is_factor: bool
) -> np.ndarray:
    """Each row holds until the next. A step takes a number's mean, and a factor's first level."""
    time, cell = series[TIME].to_numpy(), series["cell"].to_numpy()
    first, last, gaps = starts.min(), starts.max(), np.diff(time)
    usual = np.median(gaps) if len(gaps) else step
    regular = len(gaps) > HOLE and np.mean(gaps < 2 * usual) >= REGULAR_SHARE
    # A table of changes alone may end as long before the ratings as its longest wait.
    reach = max(usual if regular else gaps.max(initial=0), step) + ROUNDING
    if time[0] > first + step + ROUNDING or time[-1] < last - reach:
        raise InputError(
            f"{place} runs from {time[0]:g} to {time[-1]:g} s, and is missing for part of the "
            f"ratings, which run from {first:g} to {last:g} s. If its last value holds to the "
            "end, repeat it there."
        )
    until = np.append(time[1:], np.inf)
    needed = (until > first + ROUNDING) & (time <= last + ROUNDING)
    holes = regular & np.append(gaps > max(HOLE * usual, 2 * step), False)
    if (lacking := needed & (np.isnan(cell) | holes)).any():
        raise InputError(f"{place} is missing from {time[lacking][0]:g} s. Fill that gap.")
    cell = pd.Series(cell).ffill().bfill().to_numpy()
    area = np.append(0, np.cumsum(gaps * cell[:-1]))

    def row_at(times: np.ndarray) -> np.ndarray:
        return np.maximum(np.searchsorted(time, times, "right") - 1, 0)

    if is_factor:
        return cell[row_at(starts + ROUNDING)]
    # Segments are of any length. A trace's last step, and its padding, lead nowhere.
    waits = np.diff(starts, append=starts[:, -1:])
    waits = np.where(waits > ROUNDING, waits, step)
    before, after = (
        area[row] + (times - time[row]) * cell[row]
        for times in (starts, starts + waits)
        for row in [row_at(times)]
    )
    return (after - before) / waits
