"""Where a table starts in its file: the delimiter, the title rows and the header, if any."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from statistics import mode
from typing import NamedTuple

import numpy as np

from bayesord.errors import listed
from bayesord.io.request import NotRatings

DELIMITERS = "\t;|, "  # Those that are least often part of a cell come first.
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
NUMBER_OR_TIME = re.compile(rf"{NUMBER.pattern}|\d+:[\d:.,;]+|nan|n/?a", re.IGNORECASE)

type Row = list[str]


@dataclass(frozen=True)
class Expected:
    """How to know the header row, and which of its columns hold names such as "007"."""

    is_header: Callable[[Row], bool]
    is_text: Callable[[str], bool]
    wanted: str  # what to say when there is no such header
    headerless: bool = False  # known to have no header


class Layout(NamedTuple):
    delimiter: str
    title: list[Row]
    header: Row  # empty if there is none
    skip: int  # rows before the first of data


def find_layout(tops: dict[str, list[Row]], expected: Expected, origin: str) -> Layout:
    """From the file's first rows, as each delimiter splits them."""
    headers = [
        (len(_filled(row)), delimiter, at)
        for delimiter, rows in tops.items()
        for at, row in enumerate(rows)
        if not expected.headerless
        and expected.is_header(row)
        # A title or a sentence also splits at spaces, but no rows of like length follow it.
        and (delimiter != " " or _is_spaced_table(rows[at:]))
    ]
    if headers:  # A title may also say "Time", but it is narrower than the table.
        _, delimiter, at = max(headers, key=lambda found: (found[1] != " ", found[0]))
        rows = tops[delimiter]
        skip = at + 1 + any(map(_is_marker, rows[at + 1 : at + 2]))
        return Layout(delimiter, rows[:at], rows[at], skip)

    delimiter = next((d for d, rows in tops.items() if _splits(rows, d)), next(iter(tops)))
    rows = tops[delimiter]
    start = next((at + 1 for at, row in enumerate(rows) if _is_marker(row)), 0)
    filled = [at for at in range(start, len(rows)) if _filled(rows[at])]
    if not filled:
        raise NotRatings(f"{origin} is empty.")
    if expected.headerless:
        return Layout(delimiter, [], [], 0)
    width = mode(len(_filled(rows[at])) for at in reversed(filled))
    at = next(at for at in filled if len(_filled(rows[at])) >= max(width - 1, min(width, 2)))
    below = [rows[later] for later in filled if later > at]
    if not any(
        NUMBER_OR_TIME.fullmatch(cell) for row in below or [rows[at]] for cell in _filled(row)
    ):
        raise NotRatings(
            f"{origin} has no header row with {expected.wanted} Its first row is: "
            f"{listed(repr(cell[:30]) for cell in rows[at])}."
        )
    if _is_data(rows[at], below, expected):
        # A row with a cell missing may come first; a title has words.
        at = next(at for at in filled if _is_data(rows[at], below, expected))
        return Layout(delimiter, rows[:at], [], at)
    return Layout(delimiter, rows[:at], rows[at], at + 1)


def groups_thousands(cells: Row) -> bool:
    """0 beside 15.000: a writer of decimals would have put 0.000, or 15."""
    padded = any(re.fullmatch(r"[+-]?[1-9]\d{0,2}(\.\d{3})*\.\d\d0", cell) for cell in cells)
    return padded and any(map(str.isdigit, cells))


def _filled(row: Row) -> Row:
    return [text for cell in row if (text := cell.strip())]


def _is_marker(row: Row) -> bool:
    """CARMA and its relatives close their header with a row of percent signs."""
    return bool(row) and row[0].strip(' "').startswith("%%%")


def _is_spaced_table(rows: list[Row]) -> bool:
    return len(rows) > 1 and len(_filled(rows[0])) == len(_filled(rows[1]))


def _splits(rows: list[Row], delimiter: str) -> bool:
    cells = [_filled(row) if delimiter == " " else row for row in rows if _filled(row)]
    if not cells or mode(map(len, reversed(cells))) < 2:
        return False
    if delimiter == ",":  # In "0,5 1,5" the commas mark decimals.
        return not any(re.fullmatch(r"\d+ +-?\d+", cell) for cell in cells[-1])
    return delimiter != " " or any(map(NUMBER.fullmatch, cells[-1]))


def _numbers(row: Row) -> list[float]:
    return [float(cell.replace(",", ".")) for cell in _filled(row) if NUMBER.fullmatch(cell)]


def _is_data(row: Row, below: list[Row], expected: Expected) -> bool:
    """Whether a table's first row is like the rest. Names such as 501 or 0.5 may be numbers too."""
    if not any(map(NUMBER_OR_TIME.fullmatch, _filled(row))):
        return False
    for at, cell in enumerate(row):
        if cell.strip() and not NUMBER_OR_TIME.fullmatch(cell.strip()):
            under = [other[at].strip() for other in below if at < len(other)]
            if expected.is_text(cell) or any(map(NUMBER_OR_TIME.fullmatch, under)):
                return False
    numbers = np.array(_numbers(row))
    first_column = _numbers([line[0] for line in [row, *below]])
    if len(first_column) == len(below) + 1 and (np.diff(first_column) > 0).all():
        return True
    steps = np.diff(numbers)
    if len(steps) > 1 and steps.min() > 0 and steps.max() < 1.1 * steps.min():
        return False
    rest = np.array([number for other in below for number in _numbers(other)])
    if len(below) < 3 or not len(rest) or (numbers % 1).any() or len({*numbers}) < len(numbers):
        return True
    apart = ((numbers > rest.max() + np.ptp(rest)) | (numbers < rest.min() - np.ptp(rest))).all()
    counts = len(steps) == 1 and steps[0] == 1 and np.mean(rest % 1 > 0) > 0.5
    return not (len(numbers) and (apart or counts))
