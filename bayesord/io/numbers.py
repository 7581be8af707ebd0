"""Cells as numbers, words and names."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesord.errors import InputError
from bayesord.io.cells import Table
from bayesord.io.layout import NUMBER, groups_thousands
from bayesord.io.request import Request
from bayesord.io.runs import run_starts
from bayesord.ratings.segments import SIGNS, word_key

MISSING = {"", "na", "n/a", "n.a.", "nan", "null", "none", "-", "--", ".", "?", "#n/a", "<na>"}
LONG = 10_000  # Rows.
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


class Runs(NamedTuple):
    """A column as runs of one name."""

    opens: np.ndarray  # each run's first row, counted from 0
    codes: np.ndarray  # into `texts`
    texts: list[str]


def names(table: Table, column: str) -> Runs:
    """A column of recordings, raters or dimensions, in which no cell may be empty."""
    cells = table.frame[column]
    text = isinstance(cells.array, pd.arrays.ArrowExtensionArray) and pa.table({"": cells})[0]
    if len(cells) > LONG and text and text.type in (pa.string(), pa.large_string()):
        opens, heads = run_starts(text)
        codes, texts = distinct(heads.to_pandas())
        changes = np.diff(codes, prepend=-2) != 0
        opens, codes = opens[changes], codes[changes]
    else:
        codes, texts = distinct(cells)
        opens = np.append(0, np.flatnonzero(codes[1:] != codes[:-1]) + 1)
        codes = codes[opens]
    if (empty := np.array([not text for text in texts])[codes]).any():
        raise InputError(f"{table.place(cells.index[opens[empty.argmax()]], column)} is empty.")
    return Runs(opens, codes, texts)


def numbers(table: Table, column: str) -> np.ndarray:
    """The column as floats, NaN where missing."""
    cells = table.frame[column]
    if cells.dtype.kind in "iufb":
        return cells.to_numpy(float, na_value=np.nan)
    codes, texts = distinct(cells)
    return require_read(table, column, codes, texts, _parsed(table, column, codes, texts))


def rating_values(table: Table, column: str, request: Request) -> np.ndarray:
    """The column as floats with NaN for missing, or as words with "" for missing."""
    cells = table.frame[column]
    if cells.dtype.kind in "iufb":
        return numbers(table, column)
    codes, texts = distinct(cells)
    texts = ["" if word_key(text) in request.missing_words else text for text in texts]
    declared = request.words | set(map(word_key, category_order(cells)))
    parsed = _parsed(table, column, codes, texts)
    is_word = [
        number is None or (np.isnan(number) and word_key(text) in declared)
        for number, text in zip(parsed, texts, strict=True)
    ]
    counts = np.bincount(codes.astype(int) % len(texts), minlength=len(texts))
    used = {text for text, count in zip(texts, counts, strict=True) if count}
    # Whether a dash is a rating or a blank shows only beside the other raters' ratings.
    signs = used & {*SIGNS} - {"0"} and all(t in SIGNS or t.casefold() in MISSING for t in used)
    ranked = parsed[:-1] if category_order(cells) else []
    if (
        signs
        or (np.diff(np.array(ranked, float)) < 0).any()  # An order such as 3 < 2 < 1.
        or any(word_key(text) in declared and not NUMBER.fullmatch(text) for text in used)
        or counts @ is_word > counts @ np.isfinite(np.array(parsed, float))
    ):
        blanks = MISSING - {"none", *SIGNS} - declared
        return np.array(["" if text.casefold() in blanks else text for text in texts], object)[
            codes
        ]
    complaint = "is not a number. If it means no rating, pass it as missing= (--missing)"
    return require_read(table, column, codes, texts, parsed, complaint)


def category_order(cells: pd.Series) -> tuple[str, ...]:
    """An ordered Categorical's categories, from lowest to highest."""
    ordered = isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered
    return tuple(distinct(cells)[1][:-1]) if ordered else ()


def require_read(
    table: Table,
    column: str,
    codes: np.ndarray,
    texts: list[str],
    parsed: list[float | None],
    complaint: str = "is not a number",
) -> np.ndarray:
    """Each cell's number, from those of the distinct texts. None is a text that was not read."""
    if (unread := np.array([number is None for number in parsed])[codes]).any():
        row, text = table.frame.index[unread.argmax()], texts[codes[unread.argmax()]]
        raise InputError(f"{table.place(row, column)}: {text[:40]!r} {complaint}.")
    return np.array(parsed, float)[codes]


def _parsed(table: Table, column: str, codes: np.ndarray, texts: list[str]) -> list[float | None]:
    plain = [
        re.sub(
            r"(?<=\d)[\s'\u2019](?=\d{3})",
            "",
            unicodedata.normalize("NFKC", t).replace("\u2212", "-"),
        ).lstrip("'")
        for t in texts
    ]
    decimal = _decimal_mark(plain, table, column, codes)
    return [_number(text, decimal) for text in plain]


def _decimal_mark(texts: list[str], table: Table, column: str, codes: np.ndarray) -> str:
    """The mark that some cell can only be using for decimals."""
    marked = {m: [t for t in texts if m in t and re.fullmatch(r"[+-]?[\d.,]*\d", t)] for m in ".,"}
    if table.delimiter == ";" and marked["."] and not marked[","]:
        # 500 beside 1.000 in a European file: the point may well mark thousands.
        if all(map(GROUPED["."].fullmatch, marked["."])) and (
            groups_thousands(texts) or any(re.fullmatch(r"\d{3}", t) for t in texts)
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
    text = text.replace({".": ",", ",": ".", "": "\0"}[decimal], "")
    return float(text.replace(",", ".")) if NUMBER.fullmatch(text) else None
