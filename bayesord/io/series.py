"""Which of a table's columns hold ratings, and whose they are."""

import numpy as np
import pandas as pd

from bayesord.errors import InputError, listed
from bayesord.io import columns
from bayesord.io.cells import Table
from bayesord.io.numbers import distinct, numbers
from bayesord.io.request import DIMENSIONS, NotRatings, Place, Request, split_dimension
from bayesord.ratings.segments import is_ordered_word

type Group = tuple[list[str], slice | np.ndarray]  # names, rows
type Series = tuple[str | None, str | None, np.ndarray]  # rater, dimension, values


def rating_series(
    table: Table,
    others: list[str],
    roles: dict[str, str],
    groups: list[Group],
    place: Place,
    request: Request,
) -> dict[str, Series]:
    """The columns that hold ratings, and whose they are. The rest are noted."""
    asked = {name.casefold() for name in request.dimensions}
    dimensions = [name for name in others if name.casefold() in DIMENSIONS | asked]
    value = roles.get("value")
    if value and ("value" in request.columns or "dimension" in roles or not dimensions):
        series: dict[str, Series] = {value: (None, None, numbers(table, value, words=True))}
        reasons = {name: "" for name in others if name != value}
    else:
        has_rater = "rater" in roles or "rater" in place.given
        by_dimension = "dimension" not in roles and (has_rater or bool(dimensions))
        series, reasons = {}, {}
        for name in sorted(others, key=lambda name: name not in dimensions):
            dimension, rest = split_dimension(name)
            values, reason = _rating_column(table, name, roles, request, name in dimensions)
            if not reason and by_dimension and not dimension and name not in dimensions:
                if all(len(pd.unique(values[rows])) == 1 for _, rows in groups) and len(others) > 1:
                    reason = "it never changes within a trace"
            if reason:
                reasons[name] = reason
            elif by_dimension:
                series[name] = (None, name, values)
            else:
                series[name] = (
                    (rest, dimension, values) if dimension and rest else (name, None, values)
                )
        if mean := _mean_column(series) if not by_dimension else None:
            del series[mean]
            reasons[mean] = "it is the mean of the others"
        if has_rater and not by_dimension and len(series) > 1:
            raise InputError(
                f"{table.origin}: the ratings could be in any of {listed(series)}. Pass "
                "columns={'value': NAME} (--column value=NAME)."
            )
    for name, reason in reasons.items():
        if not (name.startswith("Unnamed") and distinct(table.frame[name])[1][0] == ""):
            request.notes.append(
                f"Left out the column {name!r}" + (f": {reason}." if reason else ".")
            )
    if not series:
        raise NotRatings(
            f"{table.origin} has no column of ratings among {listed(table.frame.columns)}. Name "
            "it with columns={'value': NAME} (--column value=NAME)."
        )
    return series


def _rating_column(
    table: Table, name: str, roles: dict[str, str], request: Request, certain: bool
) -> tuple[np.ndarray, str]:
    """The column's values, and the reason if it holds no ratings."""
    words = columns.words_of(name)
    nothing = np.empty(0)
    if certain:
        return numbers(table, name, words=True), ""
    header = {word for column in table.frame for word in columns.words_of(column)}
    extremes = {"min", "max"} if {"min", "max"} <= header else set()  # Alone, Max is a rater.
    if (columns.SUMMARIES | extremes) & {*words, "".join(words)}:
        return nothing, "it is a summary"
    if name in roles.values() or columns.find_roles([name], {}).keys() - {"value"}:
        return nothing, "it is a time or a name"
    if (
        name.startswith("Unnamed")
        or "".join(words) in columns.COUNTERS
        or words[0] in columns.COUNTED
        or words[-1] in ("id", "index", "number")
    ):
        return nothing, "it is an index or has no name"
    values = numbers(table, name, words=True)
    if values.dtype.kind != "f":
        known = [is_ordered_word(word, request.words) for word in pd.unique(values) if word]
        return values, "" if np.mean(known) >= 0.5 else "it holds text"
    if len(values) >= 10 and (np.diff(values) == 1).all():
        return values, "it counts the rows"
    return values, ""


def _mean_column(series: dict[str, Series]) -> str | None:
    if len(series) < 3 or any(values.dtype.kind != "f" for *_, values in series.values()):
        return None
    some = pd.DataFrame({name: v[:: len(v) // 2000 + 1] for name, (*_, v) in series.items()})
    spread = some.std(axis=1).mean()
    for name in some.columns[[-1, 0]]:
        error = (some.drop(columns=name).mean(axis=1) - some[name]).abs()
        if len(some) >= 5 and some[name].nunique() > 1 and error.max() < 0.02 * spread:
            return str(name)
    return None
