"""From a CSV, xlsx or Parquet file to its table, without judging what the columns mean."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from charset_normalizer import from_bytes
from pandas.io.common import get_handle
from pyarrow import csv as arrow_csv

from bayesord.errors import InputError, listed
from bayesord.io.request import NotRatings
from bayesord.io.sources import plain
from bayesord.threads import in_threads

DELIMITERS = ",;\t| "
TITLE_ROWS = 60
HEAD_BYTES = 2**25  # The encoding is judged from this much.
BLOCK_BYTES = 2**21
MOST_BYTES = 7 * 2**30
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")

type Row = list[str]


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame  # indexed by row number in the file
    origin: str
    title: list[Row] = field(default_factory=list)  # the rows above the header
    delimiter: str = ""
    sheet: str = ""

    def place(self, row: object, column: str) -> str:
        return f"{self.origin}, row {row}, column {column!r}"


@dataclass(frozen=True)
class Expected:
    """How to know the header row, and which of its columns hold names such as "007"."""

    is_header: Callable[[Row], bool]
    is_text: Callable[[str], bool]
    wanted: str  # what to say when there is no such header


@contextmanager
def opening(origin: object, kind: str) -> Iterator[None]:
    """Turn whatever a library raises for a damaged file into our own error."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"{origin} cannot be read as {kind}: {cause}") from error


def of_frame(frame: pd.DataFrame, origin: str) -> Table:
    in_index = [name for name in frame.index.names if name and name not in frame.columns]
    frame = frame.reset_index(in_index) if in_index else frame.copy(deep=False)
    header = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame]
    frame.columns = _column_names(header, origin)
    return Table(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), origin)


def read_tables(path: Path, expected: Expected, notes: list[str]) -> list[Table]:
    """The file's table, or one for each sheet of a workbook that has the expected header."""
    suffix = plain(path).suffix.lower()
    if suffix == ".parquet":
        with opening(path, "Parquet"):
            return [of_frame(pd.read_parquet(path), str(path))]
    if suffix != ".xlsx":
        with opening(path, "a table"):
            return [_delimited(path, expected)]
    with opening(path, "an Excel workbook"):
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, na_filter=False)
    tables = []
    for name, sheet in sheets.items():
        rows = sheet.to_numpy().tolist()
        if (at := _header_row(rows[:TITLE_ROWS], expected)) is None:
            notes.append(f"Passed over the sheet {name!r}, which has no such table.")
        else:
            origin = f"{path}, sheet {name!r}"
            frame = _from_rows(_column_names(rows[at], origin), rows[at + 1 :], at + 2, origin)
            tables.append(Table(frame, origin, rows[:at], sheet=str(name)))
    if not tables:
        raise NotRatings(f"{path} has no sheet with {expected.wanted}")
    return tables


def _header_row(rows: list[Row], expected: Expected) -> int | None:
    return next((at for at, row in enumerate(rows) if expected.is_header(row)), None)


def _is_marker(row: Row) -> bool:
    """CARMA and its relatives close their header with a row of percent signs."""
    return bool(row) and row[0].strip(' "').startswith("%%%")


def _delimited(path: Path, expected: Expected) -> Table:
    with ExitStack() as files:

        def stream() -> Any:
            return files.enter_context(
                get_handle(path, "rb", compression="infer", is_text=False)
            ).handle

        return _parsed(path, stream, expected)


def _parsed(path: Path, stream: Callable[[], Any], expected: Expected) -> Table:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is larger than the limit of {MOST_BYTES >> 30} GiB.")
    head = stream().read(HEAD_BYTES)
    whole_lines = head if len(head) < HEAD_BYTES else head[: head.rfind(b"\n")]
    matches = from_bytes(whole_lines, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100)
    # Bytes that are valid UTF-8 are UTF-8, however plausible they look in another encoding.
    match = max(matches, key=lambda found: found.encoding == "utf_8", default=None)
    if match is None:
        raise NotRatings(f"{path} is not text in UTF-8, UTF-16 or Windows-1252.")
    encoding = "utf-8-sig" if match.encoding == "utf_8" else match.encoding

    def rows(delimiter: str, top: bool = False) -> Iterator[Row]:
        text = io.TextIOWrapper(io.BytesIO(head) if top else stream(), encoding, newline="")
        return csv.reader(text, delimiter=delimiter, skipinitialspace=True)

    tops = {
        delimiter: list(islice(rows(delimiter, top=True), TITLE_ROWS)) for delimiter in DELIMITERS
    }
    delimiter, title, header = _layout(tops, expected, path)
    skip = len(title) + (header is not None)
    skip += any(map(_is_marker, tops[delimiter][skip : skip + 1]))
    names = _column_names(header or ["time", "value"], path)
    # Left to infer types, Arrow keeps the whole text in memory. And it would read 1.000 as one,
    # although decimal commas nearby make it a thousand.
    european = delimiter == ";" and any("," in cell for row in tops[";"][skip:] for cell in row)
    numeric = {
        name
        for name, *cells in zip_longest(names, *tops[delimiter][skip:], fillvalue="")
        if not (european or expected.is_text(name)) and any(map(NUMBER.fullmatch, cells))
    }
    for floats in numeric, set():
        with suppress(pa.ArrowInvalid):
            frame = _by_arrow(_blocks(stream(), encoding), names, skip, delimiter, floats)
            return Table(frame, str(path), title, delimiter)
    # Arrow cannot read rows of unequal length, or a cell that two blocks share.
    frame = _from_rows(names, list(islice(rows(delimiter), skip, None)), skip + 1, path)
    return Table(frame, str(path), title, delimiter)


def _blocks(file: Any, encoding: str) -> Iterator[bytes]:
    """Runs of whole lines, in UTF-8."""
    source = file if encoding == "utf-8-sig" else io.TextIOWrapper(file, encoding, newline="")
    while block := source.read(BLOCK_BYTES) + source.readline():
        yield block.encode() if isinstance(block, str) else block


def _by_arrow(
    blocks: Iterator[bytes], names: Row, skip: int, delimiter: str, floats: set[str]
) -> pd.DataFrame:
    """Arrow's own threads would run ahead and hold all of the parsed text at once."""
    text = pa.dictionary(pa.int32(), pa.string())
    types = arrow_csv.ConvertOptions(
        column_types={name: pa.float64() if name in floats else text for name in names}
    )
    parsing = arrow_csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False)

    def parse(numbered: tuple[int, bytes]) -> pa.Table:
        number, block = numbered
        options = arrow_csv.ReadOptions(
            use_threads=False,
            block_size=2 * BLOCK_BYTES,
            column_names=names,
            skip_rows=0 if number else skip,
        )
        part = arrow_csv.read_csv(pa.py_buffer(block), options, parsing, types)
        if len(part) and str(part[-1][-1].as_py()).endswith(("\n", "\r")):
            raise pa.ArrowInvalid("A quoted cell runs on into the next block.")
        return part

    table = pa.concat_tables(in_threads(parse, enumerate(blocks)))
    rows = pd.RangeIndex(skip + 1, skip + 1 + len(table))
    columns = dict(zip(table.column_names, in_threads(_for_pandas, table.columns), strict=True))
    del table
    pa.default_memory_pool().release_unused()
    return pd.DataFrame(columns, rows, copy=False)


def _for_pandas(column: pa.ChunkedArray) -> np.ndarray | pd.Categorical:
    """As `to_pandas` would, less two copies of the codes."""
    if pa.types.is_floating(column.type):
        return column.to_numpy()
    chunks = column.unify_dictionaries().chunks
    texts = chunks[0].dictionary.to_pandas()
    narrow = np.min_scalar_type(-len(texts) - 2)
    codes = np.concatenate([chunk.indices for chunk in chunks], dtype=narrow, casting="same_kind")
    return pd.Categorical.from_codes(codes, texts, validate=False)


def _layout(
    tops: dict[str, list[Row]], expected: Expected, path: Path
) -> tuple[str, list[Row], Row | None]:
    """The delimiter, the title rows and the header; no header for bare `time value` rows."""
    for delimiter, rows in tops.items():
        at = _header_row(rows, expected)
        # A title or a sentence also splits at spaces, but no rows of like length follow it.
        if at is not None and (
            delimiter != " " or [len(rows[at])] == [*map(len, rows[at + 1 : at + 2])]
        ):
            return delimiter, rows[:at], rows[at]
    for delimiter, rows in reversed(tops.items()):
        start = next((at + 1 for at, row in enumerate(rows) if _is_marker(row)), 0)
        filled = [cells for row in rows[start : start + 5] if (cells := "\n".join(row).split())]
        pairs = [len(cells) == 2 and NUMBER.fullmatch(cells[0]) for cells in filled]
        if pairs and all(pairs) and expected.is_header(["time", "value"]):
            return delimiter, rows[:start], None
    opening_rows = (
        next((row for row in rows if any(row)), []) for rows in list(tops.values())[:-1]
    )
    first = max(opening_rows, key=len)
    if not first:
        raise NotRatings(f"{path} is empty.")
    raise NotRatings(
        f"{path} has no header row with {expected.wanted} Its first row is: "
        f"{listed(repr(cell[:30]) for cell in first)}."
    )


def _column_names(header: Row, origin: object) -> Row:
    names = [cell.strip().strip('"') or f"Unnamed: {at}" for at, cell in enumerate(header)]
    if len(set(names)) < len(names):
        again = next(name for at, name in enumerate(names) if name in names[:at])
        raise InputError(f"{origin} has two columns named {again!r}. Rename or remove one.")
    return names


def _from_rows(names: Row, rows: list[Row], first_row: int, origin: object) -> pd.DataFrame:
    width = max([len(names), *map(len, rows)])
    columns = names + [f"Unnamed: {at}" for at in range(len(names), width)]
    padded = [row + [""] * (width - len(row)) for row in rows]
    frame = pd.DataFrame(
        padded, pd.RangeIndex(first_row, first_row + len(rows)), columns, dtype=str
    )
    for column in columns[len(names) :]:
        if len(digits := frame.index[frame[column].str.strip().str.isdigit()]):
            raise InputError(
                f"{origin}, row {digits[0]} has more cells than the header. If commas mark "
                "decimals, save the file with semicolons between cells."
            )
    return frame
