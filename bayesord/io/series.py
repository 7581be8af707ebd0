"""Which of a table's columns hold ratings, and whose they are."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesord.errors import InputError, listed
from bayesord.io import columns, naming
from bayesord.io.cells import Table
from bayesord.io.naming import Heading, Place
from bayesord.io.numbers import category_order, distinct, rating_values
from bayesord.io.request import NotRatings, Request
from bayesord.ratings.segments import is_ordered_word

type Rows = slice | np.ndarray

NAME_IT = "columns={'value': NAME} (--column value=NAME)"


class Group(NamedTuple):
    """The rows that share a recording, rater and so on."""

    labels: list[str]
    rows: Rows


class Series(NamedTuple):
    heading: Heading
    values: np.ndarray


def rating_series(
    table: Table,
    others: list[str],
    roles: dict[str, str],
    groups: list[Group],
    place: Place,
    request: Request,
) -> dict[str, Series]:
    """The columns that hold ratings, and whose they are. The rest are noted."""
    usual = naming.certain_dimensions(request) | naming.LIKELY
    dimensions = [name for name in others if name.casefold() in usual]
    has_rater = "rater" in roles or "rater" in place.given
    value = roles.get("value")
    if value and ("value" in request.columns or "dimension" in roles or not dimensions):
        series = {value: Series(Heading(), rating_values(table, value, request))}
        reasons = {name: "" for name in others if name != value}
        if not has_rater and "value" not in request.columns:
            _refuse_other_raters(table, value, series[value].values, list(reasons), roles, request)
    else:
        found = {
            name: _rating_column(table, name, roles, request, name in dimensions) for name in others
        }
        reasons = {name: reason for name, (_, reason) in found.items() if reason}
        values = {name: column for name, (column, reason) in found.items() if not reason}
        headings = _headings(table, list(values), roles, place, request) if values else {}
        series = {name: Series(headings[name], column) for name, column in values.items()}
        if any(heading.rater for heading in headings.values()):
            if mean := _mean_column(values):
                reasons[mean] = "it is the mean of the others"
            if sum(all(heading) for heading in headings.values()) > len(headings) / 2:
                odd = [name for name, heading in headings.items() if not heading.dimension]
                reasons |= dict.fromkeys(odd, "unlike the others, it names no dimension")
            _refuse_nameless_rater(table, list(reasons), values)
        elif len(values) > 1:
            for name, column in values.items():
                if not naming.dimension_in(name, usual, naming.EMOTIONS):
                    if all(len(pd.unique(column[rows])) == 1 for _, rows in groups):
                        reasons[name] = "it never changes within a trace"
        series = {name: one for name, one in series.items() if name not in reasons}
    for name, reason in reasons.items():
        if not (name.startswith("Unnamed") and not any(distinct(table.frame[name][:1000])[1])):
            request.notes.append(
                f"Left out the column {name!r}" + (f": {reason}." if reason else ".")
            )
    if not series:
        raise NotRatings(
            f"{table.origin} has no column of ratings among {listed(table.frame.columns)}. Name "
            f"it with {NAME_IT}, or list its words in order with categories= (--categories)."
        )
    return series


def _headings(
    table: Table, names: list[str], roles: dict[str, str], place: Place, request: Request
) -> dict[str, Heading]:
    if "rater" not in roles and "rater" not in place.given:
        if "dimension" in roles:
            return {name: Heading(rater=name) for name in names}
        return naming.read_headings(names, place, request)
    if "dimension" in roles:
        if len(names) > 1:
            raise InputError(
                f"{table.origin}: the ratings could be in any of {listed(names)}. Pass {NAME_IT}."
            )
        return {names[0]: Heading()}
    headings = {}
    for name in names:
        # A column may be named for the file's own rater or recording.
        rest = name if name.casefold() in naming.DIMENSIONS else _less_names(name, place)
        stated = "dimension" in place.given or place.dimension
        generic = len(names) == 1 and (
            (stated and rest.casefold() not in naming.DIMENSIONS)
            or name.casefold() in map(str.casefold, place.given.values())
            or (rest != name and columns.find_roles([rest], {}))
            or not columns.words_of(rest)
            or columns.words_of(rest)[0] in columns.ROLES["rater"].split()
        )
        headings[name] = Heading(dimension=None if generic else rest or name)
    return headings


def _less_names(name: str, place: Place) -> str:
    for key in "rater", "recording":
        name = naming.without(name, place.given.get(key, ""))
    return name


def _rating_column(
    table: Table, name: str, roles: dict[str, str], request: Request, certain: bool = False
) -> tuple[np.ndarray, str]:
    """The column's values, and the reason if it holds no ratings."""
    words, cells = columns.words_of(name), table.frame[name]
    nothing = np.empty(0)
    if certain:
        return rating_values(table, name, request), ""
    summaries = columns.SUMMARIES
    if {"min", "max"} & {*words}:  # Alone, Max is a rater.
        header = {word for column in table.frame for word in columns.words_of(column)}
        summaries = summaries | {"min", "max"} if {"min", "max"} <= header else summaries
    if summaries & {*words, "".join(words)}:
        return nothing, "it is a summary"
    if (
        (name in roles.values() and name != roles.get("value"))
        or columns.find_roles([name], {}).keys() - {"value"}
        or columns.TIME_WORDS & {*words}
        or cells.dtype.kind in "mM"
    ):
        return nothing, "it is a time or a name"
    if (
        name.startswith("Unnamed")
        or "".join(words) in columns.COUNTERS
        or words[0] in columns.COUNTED
        or words[-1] in ("id", "index", "number")
    ):
        return nothing, "it is an index or has no name"
    values = rating_values(table, name, request)
    if values.dtype.kind != "f":
        known = [is_ordered_word(word, request.words) for word in pd.unique(values) if word]
        rated = category_order(cells) or 2 * sum(known) >= len(known)
        return values, "" if rated else "it holds text"
    if len(values) >= 10 and np.mean(np.diff(values[:1000]) == 1) >= 0.8 and _only_rises(values):
        return values, "it counts the rows"
    return values, ""


def _only_rises(values: np.ndarray) -> bool:
    return not (np.diff(values) <= 0).any()


def _are_alike(values: np.ndarray, ratings: np.ndarray) -> bool:
    """Whether the values could be another rater's on the same scale: they vary, and about there."""
    if values.dtype.kind != "f" or ratings.dtype.kind != "f":
        return values.dtype == ratings.dtype
    own, other = pd.Series(values), pd.Series(ratings)
    low, high = 1.5 * other.min() - 0.5 * other.max(), 1.5 * other.max() - 0.5 * other.min()
    varies = own.nunique() > 2 and not own.is_monotonic_increasing
    return bool(
        varies and low <= own.median() <= high and 0.3 < own.std() / (other.std() or np.nan) < 3
    )


def _refuse_other_raters(
    table: Table,
    value: str,
    ratings: np.ndarray,
    others: list[str],
    roles: dict[str, str],
    request: Request,
) -> None:
    for name in others:
        try:
            values, reason = _rating_column(table, name, roles, request)
        except InputError:  # Text among numbers, in a column that is not being read.
            continue
        if not reason and _are_alike(values, ratings):
            raise InputError(
                f"{table.origin}: beside {value!r}, the column {name!r} seems to hold ratings. "
                f"If each column is a rater, rename {value!r}; to read one only, pass {NAME_IT}."
            )


def _refuse_nameless_rater(
    table: Table, left_out: list[str], values: dict[str, np.ndarray]
) -> None:
    for name in (name for name in left_out if name.startswith("Unnamed")):
        if name == table.frame.columns[0]:  # Where pandas and R save an index.
            continue
        own = pd.to_numeric(table.frame[name].astype(object), errors="coerce").to_numpy(float)
        first = next(iter(values.values()))
        if first.dtype.kind == "f" and np.isfinite(own).mean() > 0.5 and _are_alike(own, first):
            raise InputError(
                f"{table.origin}: a column with no name seems to hold a rater's ratings. Name it "
                f"in the file, or leave it out with ignore={name!r} (--ignore)."
            )


def _mean_column(series: dict[str, np.ndarray]) -> str | None:
    if len(series) < 3 or any(values.dtype.kind != "f" for values in series.values()):
        return None
    some = pd.DataFrame({name: v[:: len(v) // 2000 + 1] for name, v in series.items()})
    some = some.where(np.isfinite(some))
    spread = some.std(axis=1).mean()
    for name in some.columns[[-1, 0]]:
        error = (some.drop(columns=name).mean(axis=1) - some[name]).abs()
        if len(some) >= 5 and some[name].nunique() > 1 and error.max() < 0.02 * spread:
            return str(name)
    return None
