"""Cells as numbers, times, words and names."""

import re
import unicodedata

import numpy as np
import pandas as pd

from bayesord.errors import InputError
from bayesord.io.cells import NUMBER, Table

MISSING = {"", "na", "n/a", "n.a.", "nan", "null", "none", "-", "--", ".", "?", "#n/a", "<na>"}
CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)")
GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?")
    for mark, other in (",.", ".,")
}


def distinct(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Codes, and the tidied text of each distinct cell. The last text is "", for code -1."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, cells = column.array.codes, column.cat.categories
    else:
        codes, cells = pd.factorize(column)
    texts = [str(int(c) if isinstance(c, float) and c.is_integer() else c) for c in cells]
    return codes, [
        " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split()) for text in texts
    ] + [""]


def names(table: Table, column: str) -> tuple[np.ndarray, list[str]]:
    """A column of recordings, raters or dimensions, in which no cell may be empty."""
    codes, texts = distinct(table.frame[column])
    if codes.min(initial=0) < 0 or "" in texts[:-1]:
        if (empty := np.array([not text for text in texts])[codes]).any():
            raise InputError(f"{table.place(table.frame.index[empty.argmax()], column)} is empty.")
    return codes, texts


def is_clock(table: Table, column: str) -> bool:
    cells = table.frame[column]
    return cells.dtype.kind not in "iuf" and any(":" in text for text in distinct(cells[:20])[1])


def numbers(table: Table, column: str, words: bool = False) -> np.ndarray:
    """The column as floats, NaN where missing. If `words`, a column of words stays text."""
    cells = table.frame[column]
    if cells.dtype.kind == "m":
        return cells.dt.total_seconds().to_numpy()
    if cells.dtype.kind in "iufb":
        return cells.to_numpy(float, na_value=np.nan)
    codes, texts = distinct(cells)
    plain = [
        re.sub(
            r"(?<=\d)[\s'\u2019](?=\d{3})",
            "",
            unicodedata.normalize("NFKC", t).replace("\u2212", "-"),
        ).lstrip("'")
        for t in texts
    ]
    decimal = _decimal_mark(plain, table, column, codes)
    parsed = [_number(text, decimal) for text in plain]
    unread = np.array([number is None for number in parsed])[codes]
    values = np.array(parsed, float)[codes]
    if not unread.any():
        return values
    if words and unread.sum() > np.isfinite(values).sum():
        return np.array(["" if t.casefold() in MISSING - {"none"} else t for t in texts], object)[
            codes
        ]
    row = unread.argmax()
    raise InputError(
        f"{table.place(cells.index[row], column)}: {texts[codes[row]][:40]!r} is not a number."
    )


def _decimal_mark(texts: list[str], table: Table, column: str, codes: np.ndarray) -> str:
    """The mark that some cell can only be using for decimals."""
    marked = {m: [t for t in texts if m in t and re.fullmatch(r"[+-]?[\d.,]*\d", t)] for m in ".,"}
    if table.delimiter == ";" and marked["."] and not marked[","]:
        # 500 beside 1.000 in a European file: the point may well mark thousands.
        if all(map(GROUPED["."].fullmatch, marked["."])) and any(
            re.fullmatch(r"\d{3}", t) for t in texts
        ):
            return ","
    for mark, other in ".,", ",.":
        if any(not GROUPED[mark].fullmatch(t) or GROUPED[other].fullmatch(t) for t in marked[mark]):
            if all(GROUPED[other].fullmatch(text) for text in marked[other]):
                return mark
    if marked[","] and all(map(GROUPED[","].fullmatch, marked[","])) and table.delimiter != ";":
        row = table.frame.index[np.isin(codes, texts.index(marked[","][0])).argmax()]
        raise InputError(
            f"{table.place(row, column)}: the comma in {marked[','][0]!r} could mark decimals or "
            "thousands. Save the numbers with a decimal point and no thousands separator."
        )
    return ""  # Either mark is a decimal one.


def _number(text: str, decimal: str) -> float | None:
    if text.casefold() in MISSING:
        return np.nan
    if clock := CLOCK.fullmatch(text):
        hours, minutes, seconds = clock.groups("0")
        return round(
            3600 * float(hours) + 60 * float(minutes) + float(seconds.replace(",", ".")), 9
        )
    text = text.replace({".": ",", ",": ".", "": "\0"}[decimal], "")
    return float(text.replace(",", ".")) if NUMBER.fullmatch(text) else None
