"""Small tables that go with ratings: groups of recordings, segments, categories."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bayesord.errors import InputError, listed
from bayesord.io.cells import read_tables
from bayesord.io.columns import find_roles
from bayesord.io.layout import NUMBER, Expected, Row
from bayesord.io.numbers import MISSING, distinct, numbers
from bayesord.io.request import Request
from bayesord.io.times import read_times

OTHER_NAMES = dict.fromkeys(["condition", "category", "rater_group"], "group") | {
    "group": "category"
}


def read_side_table(
    path: str | os.PathLike[str],
    required: Sequence[str],
    optional: Sequence[str] = (),
    others: bool = False,
    numeric: Collection[str] = (),
) -> pd.DataFrame:
    """The named columns, and with `others` all the rest: times in seconds, all else as text.

    A `numeric` column is read as numbers if most of it is numbers.
    """

    def find(header: Row) -> dict[str, str]:
        exact = {name.strip().casefold(): name for name in header}
        synonyms = {OTHER_NAMES[name]: exact[name] for name in OTHER_NAMES if name in exact}
        return synonyms | find_roles(header, {}) | exact

    expected = Expected(
        lambda row: set(required) <= set(find(row)),
        lambda name: True,
        f"the columns {listed(required)}.",
    )
    tables = read_tables(Path(path), expected, [])
    table = next((table for table in tables if expected.is_header(list(table.frame))), tables[0])
    found = find(list(table.frame))
    if not set(required) <= set(found):
        raise InputError(f"{path} needs {expected.wanted}")
    table.require_no_overflow()
    used = {name: found[name] for name in (*required, *optional) if name in found}
    if others:
        rest = [name for name in table.frame if name not in (*used, *used.values())]
        used |= {name: name for name in rest if not name.startswith("Unnamed")}
    coded = {name: distinct(table.frame[column]) for name, column in used.items()}
    texts = {name: np.array(words, object)[codes] for name, (codes, words) in coded.items()}
    result = pd.DataFrame(texts, table.frame.index, dtype=str)
    result = result[(result != "").any(axis=1)]
    for name in required:
        if (result[name] == "").any():
            raise InputError(f"{table.place((result[name] == '').idxmax(), used[name])} is empty.")
    table = replace(table, frame=table.frame.loc[result.index])
    for name in {"time", "start", "end"} & {*required, *optional} & set(used):
        result[name] = read_times(table, used[name], Request()).values
    for name in set(numeric) & set(used) - {*required, *optional}:
        if are_numbers(coded[name][1]):
            result[name] = numbers(table, used[name])
    return result.reset_index(drop=True)


def are_numbers(texts: Sequence[str]) -> bool:
    """Whether most of these distinct cells are numbers, blanks apart."""
    filled = [text for text in texts if text.casefold() not in MISSING]
    return 2 * sum(bool(NUMBER.fullmatch(text)) for text in filled) > len(filled)


def read_groups(path: str | os.PathLike[str], of: str = "recording") -> dict[str, str]:
    """From a table of `recording, group`, or with `of="rater"` from one of `rater, group`."""
    table = read_side_table(path, [of, "group"]).drop_duplicates()
    if (again := table[of].duplicated()).any():
        raise InputError(f"{path} puts {listed(table[of][again])} in more than one group.")
    return dict(zip(table[of], table["group"], strict=True))
