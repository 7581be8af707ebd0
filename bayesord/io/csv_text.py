"""A table as the bytes of a CSV file. Arrow's writer takes twice as long over numbers."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from bayesord.hmm.jit import inlined, kernel
from bayesord.io.cells import NUMBER

PROBABILITY_DIGITS = 6  # All that float32 holds of a probability near 1.
# Numbers below a million with up to nine decimals are spelt here, and Arrow spells the others.
# With no more than 15 digits, they are read back exactly.
LARGEST, DECIMALS = 1e6, 9
LONGEST_NUMBER = len("-999999.123456789")
COMMA, NEWLINE, MINUS, POINT = b",\n-."
WORD = 8  # Letters are copied this many at a time, and the surplus is then written over.
# Each number below 1,000: its letters as one word, and how many of them there are.
_PADDED = np.array([f"{n:03}" for n in range(1000)], f"S{WORD}").view(np.uint64)
_PLAIN = np.array([f"{n}" for n in range(1000)], f"S{WORD}").view(np.uint64)
_PLAIN_LENGTH = np.array([len(f"{n}") for n in range(1000)], np.uint8)
_TRIMMED_LENGTH = np.array([len(f"{n:03}".rstrip("0")) for n in range(1000)], np.uint8)


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    risky = cell.lstrip().startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def _quoted(name: object) -> str:
    return '"{}"'.format(as_text(str(name)).replace('"', '""'))


class _Column(NamedTuple):
    cells: np.ndarray  # numbers, or else places in `texts`, below 0 for a blank
    parts: float  # how finely numbers are rounded; 0 for texts
    texts: pa.Array


def _as_names(column: pd.Series) -> _Column:
    if column.dtype != "category":
        codes, names = pd.factorize(column)
    else:
        codes, names = column.array.codes, column.array.categories
        # A piece of a long table uses few of its names.
        first = max(int(codes.min()), 0) if len(codes) else 0
        codes, names = codes - first, names[first : int(codes.max(initial=-1)) + 1]
    return _Column(codes, 0, pa.array(map(_quoted, names), pa.large_string()))


@kernel
def _is_short(numbers: np.ndarray, exactly: bool) -> bool:
    """Whether `_write_rows` can spell them all. Unless `exactly`, it may round them."""
    long = False
    for row in range(len(numbers)):
        rounded = np.rint(numbers[row] * 10.0**DECIMALS) / 10.0**DECIMALS
        long |= (abs(numbers[row]) >= LARGEST) | (exactly & (abs(rounded - numbers[row]) > 0))
    return not long


def _as_column(column: pd.Series, room: np.ndarray) -> _Column:
    """`room` is for the column as floats."""
    if column.dtype.kind == "O":
        return _as_names(column)
    single = column.dtype == "float32"
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu":
        room[:] = column.to_numpy()
        if _is_short(room, not single):
            parts = 10.0 ** (PROBABILITY_DIGITS if single else DECIMALS)
            return _Column(room, parts, pa.array([], pa.large_string()))
    column = column.astype(float).round(PROBABILITY_DIGITS) if single else column
    texts = compute.cast(pa.array(column, from_pandas=True), pa.large_string())
    return _Column(np.arange(len(column)), 0, texts.fill_null(""))


def _recycled(size: int) -> np.ndarray:
    """Bytes from Arrow's pool, which hands freed memory out again. NumPy would ask the system for
    fresh pages for each piece of a table, and those take longer to get than to fill."""
    return np.frombuffer(pa.allocate_buffer(size), np.uint8)


def _as_words(letters: np.ndarray) -> np.ndarray:
    """A view with the word that begins at each letter."""
    return np.ndarray(len(letters) - WORD + 1, np.uint64, letters, strides=(1,))


@inlined
def _decimals_length(milli: Any, micro: Any, nano: Any) -> Any:
    """The point and the digits after it, up to the last that is not 0."""
    return np.uint64(
        max(
            (milli > 0) * (1 + _TRIMMED_LENGTH[milli]),
            (micro > 0) * (4 + _TRIMMED_LENGTH[micro]),
            (nano > 0) * (7 + _TRIMMED_LENGTH[nano]),
        )
    )


@kernel
def _write_rows(
    cells: np.ndarray,  # (columns, rows)
    parts: np.ndarray,
    first_text: np.ndarray,  # of each column
    text_starts: np.ndarray,  # in `texts`
    texts: np.ndarray,  # as words, like `words`
    letters: np.ndarray,
    words: np.ndarray,  # the same memory as `letters`
) -> int:
    """Returns the number of letters. Unsigned indices spare numba's check for negative ones."""
    at, one, three, thousand = np.uint64(0), np.uint64(1), np.uint64(3), np.uint64(1000)
    for row in range(cells.shape[1]):
        for column in range(len(parts)):
            cell = cells[column, row]
            if not parts[column]:
                if cell >= 0:
                    text = np.uint64(first_text[column] + np.int64(cell))
                    letter, end = text_starts[text], text_starts[text + one]
                    while letter < end:
                        words[at] = texts[letter]
                        at, letter = at + np.uint64(WORD), letter + np.uint64(WORD)
                    at -= letter - end
            elif 0 <= cell < 1 and parts[column] == 10.0**PROBABILITY_DIGITS:  # Most are chances.
                size = np.uint64(np.int64(np.rint(cell * parts[column])))
                size, micro = size // thousand, size % thousand
                size, milli = size // thousand, size % thousand
                words[at], letters[at + one] = _PLAIN[size], POINT
                words[at + np.uint64(2)], words[at + np.uint64(5)] = _PADDED[milli], _PADDED[micro]
                at += one + _decimals_length(milli, micro, 0)
            elif not np.isnan(cell):
                rounded = np.rint(cell * parts[column]) * (10.0**DECIMALS / parts[column])
                letters[at] = MINUS
                at += np.uint64(rounded < 0)
                size = np.uint64(np.int64(abs(rounded)))
                size, nano = size // thousand, size % thousand
                size, micro = size // thousand, size % thousand
                size, milli = size // thousand, size % thousand
                if size < thousand:
                    words[at] = _PLAIN[size]
                    at += _PLAIN_LENGTH[size]
                else:
                    words[at] = _PLAIN[size // thousand]
                    at += _PLAIN_LENGTH[size // thousand] + three
                    words[at - three] = _PADDED[size % thousand]
                letters[at], words[at + one] = POINT, _PADDED[milli]
                words[at + np.uint64(4)], words[at + np.uint64(7)] = _PADDED[micro], _PADDED[nano]
                at += _decimals_length(milli, micro, nano)
            letters[at] = COMMA
            at += one
        letters[at - one] = NEWLINE
    return int(at)


def csv_bytes(frame: pd.DataFrame, header: bool) -> memoryview:
    """Names are quoted, a missing value is blank, and float32 is rounded to six decimals."""
    if not frame.shape[1]:
        return memoryview(b"")
    cells = _recycled(frame.size * WORD).view(float).reshape(frame.shape[::-1])
    columns = [_as_column(own, room) for (_, own), room in zip(frame.items(), cells, strict=True)]
    for column, room in zip(columns, cells, strict=True):
        if not column.parts:
            room[:] = column.cells
    spare = pa.array([" " * WORD], pa.large_string())  # So that the last text ends a whole word.
    texts = pa.concat_arrays([*(column.texts for column in columns), spare])
    starts = np.frombuffer(texts.buffers()[1], np.uint64, len(texts) + 1)
    first_text = np.cumsum([0, *(len(column.texts) for column in columns)])
    top = (",".join(map(_quoted, frame.columns)) + "\n").encode() if header else b""
    letters = _recycled(len(top) + sum(map(_most_letters, columns)) + 2 * WORD)
    letters[: len(top)] = np.frombuffer(top, np.uint8)
    length = _write_rows(
        cells,
        np.array([column.parts for column in columns], float),
        first_text,
        starts,
        _as_words(np.frombuffer(texts.buffers()[2], np.uint8)),
        letters[len(top) :],
        _as_words(letters[len(top) :]),
    )
    return letters[: len(top) + length].data


def _most_letters(column: _Column) -> int:
    """Commas included."""
    lengths = compute.binary_length(column.texts).to_numpy()
    if lengths.max(initial=0) <= LONGEST_NUMBER:
        return (LONGEST_NUMBER + 1) * len(column.cells)
    return int(lengths[column.cells[column.cells >= 0]].sum()) + len(column.cells)
