"""Writing tables, and replacing files only once their successors are whole."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from bayesord.errors import InputError
from bayesord.io.cells import NUMBER
from bayesord.threads import in_threads, interruptible

PROBABILITY_DIGITS = 6


def refuse_overwriting(target: Path, inputs: Iterable[Path]) -> None:
    if target.exists() and any(path.exists() and target.samefile(path) for path in inputs):
        raise InputError(f"{target} is one of the inputs. Choose another place for the output.")


@contextmanager
def staged(folder: Path, inputs: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder` only if the block succeeds."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with interruptible(), tempfile.TemporaryDirectory(prefix=".bayesord-", dir=folder) as name:
            yield Path(name)
            written = [path for path in Path(name).rglob("*") if path.is_file()]
            moves = {path: folder / path.relative_to(name) for path in written}
            for target in moves.values():
                refuse_overwriting(target, inputs)
                if target.is_dir():
                    raise InputError(f"Cannot write {target}: it is a folder.")
                target.parent.mkdir(exist_ok=True)
            for path, target in moves.items():
                os.replace(path, target)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror or error}.") from error


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    risky = cell.lstrip().startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def _csv_bytes(frame: pd.DataFrame, header: bool) -> pa.Buffer:
    columns = {}
    for name, column in frame.items():
        cells = pa.array(column, from_pandas=True)
        if column.dtype.kind == "O":
            cells = compute.dictionary_encode(cells) if column.dtype != "category" else cells
            cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
            texts = [as_text(str(text)) for text in cells.dictionary.to_pylist()]
            cells = pa.array(texts, pa.string()).take(cells.indices)
        elif column.dtype == "float32":
            cells = pa.array(column.to_numpy(float).round(PROBABILITY_DIGITS))
        columns[as_text(str(name))] = cells
    sink = pa.BufferOutputStream()
    arrow_csv.write_csv(
        pa.table(columns), sink, arrow_csv.WriteOptions(include_header=header, batch_size=8192)
    )
    return sink.getvalue()


def write_pieces[T](make: Callable[[T], pd.DataFrame], pieces: Sequence[T], path: Path) -> None:
    """Write a CSV or Parquet table that is made a piece at a time, and so is never all
    in memory."""
    if path.suffix.lower() == ".parquet":
        from pyarrow import parquet

        tables = in_threads(lambda p: pa.Table.from_pandas(make(p), preserve_index=False), pieces)
        first = next(tables)
        with parquet.ParquetWriter(path, first.schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)
    elif path.suffix.lower() == ".csv":
        with path.open("wb") as file:
            for text in in_threads(
                lambda at: _csv_bytes(make(pieces[at]), at == 0), range(len(pieces))
            ):
                file.write(text)
    else:
        raise InputError(f"Tables are written as .csv or .parquet, not {path.name}.")


def write_table(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write any table as CSV or Parquet. In CSV, names that look like formulas stay text."""
    path = Path(path)
    with staged(path.parent) as folder:
        starts = range(0, max(len(table), 1), 250_000)
        write_pieces(lambda start: table[start : start + 250_000], starts, folder / path.name)
