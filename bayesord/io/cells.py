"""From a CSV, xlsx or Parquet file to its table, without judging what the columns mean."""

import csv
import io
import warnings
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from pathlib import Path

import pandas as pd
import pyarrow as pa

from bayesord.errors import InputError
from bayesord.io.layout import (
    DELIMITERS,
    NUMBER,
    Expected,
    Layout,
    Row,
    find_layout,
    groups_thousands,
)
from bayesord.io.request import NotRatings
from bayesord.io.text import encoding_of, opening, plain, read_bytes, unpacked

TOP_ROWS = 60  # The header is sought in this many.
HEAD_BYTES = 2**25  # The encoding is judged from this much.
TOP_BYTES = 2**20  # And the width of the widest row from this much.
MOST_BYTES = 7 * 2**30
# pandas parses text twice as fast into this type as into "str". With "category", 007 becomes 7.
TEXT = pd.ArrowDtype(pa.string())
BLANKS = ["", "NA", "NaN", "nan"]  # So usual that they must not turn a column into text.


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame  # indexed by row number in the file
    origin: str
    title: list[Row] = field(default_factory=list)  # the rows above the header
    delimiter: str = ""
    sheet: str = ""
    headed: bool = True  # if not, the columns are named 1, 2, 3 and so on
    overflow: tuple[str, ...] = ()  # columns of cells beyond the header's end

    def place(self, row: object, column: str) -> str:
        return f"{self.origin}, row {row}, column {column!r}"

    @property
    def name(self) -> str:
        """The origin without its folders, for notes."""
        return self.origin.replace("\\", "/").rpartition("/")[2]

    def require_no_overflow(self) -> None:
        for column in self.overflow:
            cells = self.frame[column].dropna().astype(str).str.strip()
            if len(digits := cells.index[cells.str.fullmatch(r"\d+(\.0)?")]):
                raise InputError(
                    f"{self.origin}, row {digits[0]} has more cells than the header. If commas "
                    "mark decimals, save the file with semicolons between cells."
                )


def of_frame(frame: pd.DataFrame, origin: str) -> Table:
    if frame.index.name is None and frame.index.dtype.kind in "fmM":
        frame = frame.rename_axis("Unnamed: 0")
    in_index = [name for name in frame.index.names if name and name not in frame.columns]
    frame = frame.reset_index(in_index) if in_index else frame.copy(deep=False)
    header = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame]
    frame.columns = _column_names(header, origin)
    return Table(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), origin)


def read_tables(path: Path, expected: Expected, notes: list[str]) -> list[Table]:
    """The file's table, or one for each sheet of a workbook that has a table."""
    suffix = plain(path).suffix.lower()
    if suffix == ".parquet":
        with opening(path, "Parquet"):
            frame = pd.read_parquet(path)
        return [of_frame(frame, str(path))]
    if suffix in (".xlsx", ".xlsm"):
        return _sheets(path, expected, notes)
    return [_delimited(path, expected)]


def _sheets(path: Path, expected: Expected, notes: list[str]) -> list[Table]:
    with opening(path, "an Excel workbook"):
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, na_filter=False)
    tables, refusals = [], []
    for name, sheet in sheets.items():
        cells, origin = sheet.fillna(""), f"{path}, sheet {name!r}"  # Error cells are NaN.
        try:
            layout = find_layout({"": cells[:TOP_ROWS].to_numpy().tolist()}, expected, origin)
        except NotRatings as refusal:
            refusals.append(refusal)
            notes.append(f"Passed over the sheet {name!r}, which has no such table.")
            continue
        frame = cells[layout.skip :].set_axis(_names(layout, cells.shape[1], origin), axis=1)
        frame.index = pd.RangeIndex(layout.skip + 1, len(cells) + 1)
        tables.append(Table(frame, origin, layout.title, "", str(name), bool(layout.header)))
    if not tables:
        raise refusals[0]
    return tables


def _delimited(path: Path, expected: Expected) -> Table:
    head = read_bytes(path, HEAD_BYTES)
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is larger than the limit of {MOST_BYTES >> 30} GiB.")
    encoding = encoding_of(head if len(head) < HEAD_BYTES else head[: head.rfind(b"\n")], path)
    top = head[:TOP_BYTES].decode(encoding, "ignore")

    def top_rows(delimiter: str) -> list[Row]:
        lines = io.TextIOWrapper(io.BytesIO(head), encoding, "ignore", newline="")
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        try:
            return list(islice(rows, TOP_ROWS))
        except csv.Error:  # With the wrong delimiter, a long row is one overlong cell.
            return []

    tops = {delimiter: top_rows(delimiter) for delimiter in DELIMITERS}
    layout = find_layout(tops, expected, str(path))
    delimiter, body = layout.delimiter, tops[layout.delimiter][layout.skip :]
    lines = top.splitlines()[layout.skip :]
    widest = max((line.count(delimiter) + 1 for line in lines), default=1)
    names = _names(layout, max([widest, *map(len, body)]), path)
    # A parser would read 1.000 as one, although decimal commas nearby make it a thousand.
    european = delimiter != "," and any("," in line for line in lines)
    types = {
        name: TEXT
        for name, *cells in zip_longest(names, *body, fillvalue="")
        if european
        or expected.is_text(name)
        or not any(map(NUMBER.fullmatch, cells))
        or (delimiter == ";" and groups_thousands(cells))
    }
    with (
        opening(path, "a table"),
        nullcontext(path.absolute()) if path == plain(path) else unpacked(path) as source,
        warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning),
    ):
        frame = pd.read_csv(
            source,
            sep=delimiter,
            names=names,
            skiprows=layout.skip,
            encoding=encoding,
            dtype=types,
            na_values={name: [""] if name in types else BLANKS for name in names},
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=delimiter == " " or f'{delimiter} "' in top,
        )
    frame.index = pd.RangeIndex(layout.skip + 1, layout.skip + 1 + len(frame))
    beyond = names[len(layout.header) or 1 :]
    unused = [name for name in beyond if frame[name].isna().all()]
    overflow = tuple(name for name in beyond if layout.header and name not in unused)
    frame = frame.drop(columns=unused)
    return Table(frame, str(path), layout.title, delimiter, "", bool(layout.header), overflow)


def _names(layout: Layout, width: int, origin: object) -> Row:
    if not layout.header:
        return [str(at + 1) for at in range(width)]
    return _column_names(layout.header + [""] * (width - len(layout.header)), origin)


def _column_names(header: Row, origin: object) -> Row:
    names = [cell.strip().strip('"') or f"Unnamed: {at}" for at, cell in enumerate(header)]
    if len(set(names)) < len(names):
        again = next(name for at, name in enumerate(names) if name in names[:at])
        raise InputError(f"{origin} has two columns named {again!r}. Rename or remove one.")
    return names
