"""A table as the bytes of a CSV file. Arrow's writer takes twice as long over numbers."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from bayesord.hmm.jit import kernel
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


def _is_short(numbers: np.ndarray) -> bool:
    low, high = (float(end.reduce(numbers, initial=0)) for end in (np.fmin, np.fmax))
    if max(-low, high) >= LARGEST:
        return False
    return numbers.dtype != float or not (abs(numbers.round(DECIMALS) - numbers) > 0).any()


def _as_column(column: pd.Series) -> _Column:
    if column.dtype.kind == "O":
        return _as_names(column)
    single = column.dtype == "float32"
    plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu"
    if plain and _is_short(numbers := column.to_numpy()):
        parts = 10.0 ** (PROBABILITY_DIGITS if single else DECIMALS)
        return _Column(numbers, parts, pa.array([], pa.large_string()))
    column = column.astype(float).round(PROBABILITY_DIGITS) if single else column
    texts = compute.cast(pa.array(column, from_pandas=True), pa.large_string())
    return _Column(np.arange(len(column)), 0, texts.fill_null(""))


def _as_words(letters: np.ndarray) -> np.ndarray:
    """A view with the word that begins at each letter."""
    return np.ndarray(len(letters) - WORD + 1, np.uint64, letters, strides=(1,))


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
                at += np.uint64(
                    max(
                        (milli > 0) * (1 + _TRIMMED_LENGTH[milli]),
                        (micro > 0) * (4 + _TRIMMED_LENGTH[micro]),
                        (nano > 0) * (7 + _TRIMMED_LENGTH[nano]),
                    )
                )
            letters[at] = COMMA
            at += one
        letters[at - one] = NEWLINE
    return int(at)


def csv_bytes(frame: pd.DataFrame, header: bool) -> memoryview:
    """Names are quoted, a missing value is blank, and float32 is rounded to six decimals."""
    columns = [_as_column(column) for _, column in frame.items()]
    if not columns:
        return memoryview(b"")
    spare = pa.array([" " * WORD], pa.large_string())  # So that the last text ends a whole word.
    texts = pa.concat_arrays([*(column.texts for column in columns), spare])
    starts = np.frombuffer(texts.buffers()[1], np.uint64, len(texts) + 1)
    first_text = np.cumsum([0, *(len(column.texts) for column in columns)])
    top = (",".join(map(_quoted, frame.columns)) + "\n").encode() if header else b""
    letters = np.empty(len(top) + sum(map(_most_letters, columns)) + 2 * WORD, np.uint8)
    letters[: len(top)] = np.frombuffer(top, np.uint8)
    length = _write_rows(
        np.array([column.cells for column in columns], float),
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
