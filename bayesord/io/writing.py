"""Writing tables, and replacing files only once their successors are whole."""

import io
import os
import tempfile
from collections.abc import Buffer, Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from bayesord.errors import InputError
from bayesord.io.csv_text import csv_bytes
from bayesord.io.kinds import UNKNOWN, kind_of
from bayesord.threads import in_threads, interruptible

if TYPE_CHECKING:
    import xarray as xr

ROWS_AT_ONCE = 250_000  # Some 20 MB of text for each thread.


class CannotWrite(InputError):
    def __init__(self, folder: Path, reason: str) -> None:
        super().__init__(folder, reason)
        self.folder, self.reason = folder, reason

    def __str__(self) -> str:
        return f"Cannot write to {self.folder}: {self.reason}."


def is_among(target: Path, paths: Iterable[Path]) -> bool:
    """Whether a file is one of these, by any name or link."""
    return target.exists() and any(path.exists() and target.samefile(path) for path in paths)


def refuse_overwriting(target: Path, inputs: Iterable[Path]) -> None:
    if is_among(target, inputs):
        raise InputError(f"{target} is one of the inputs. Choose another place for the output.")


def refuse_other_kind(new: Path, target: Path, any_table: bool = False) -> None:
    """Refuse to put `new` in the place of a file that holds something else."""
    if target.is_dir():
        raise InputError(f"Cannot write {target}: it is a folder.")
    if not target.exists() or (target.is_file() and not target.stat().st_size):
        return
    coming, present = kind_of(new), kind_of(target)
    alike = any_table or coming.has_like_columns(present)
    if coming.name != present.name or present.name == UNKNOWN or not alike:
        held = f"{present.name} with other columns" if present.name == coming.name else present.name
        raise InputError(
            f"{target} holds {held}, and would be lost. "
            "Move it, or choose another place for the output."
        )


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A hidden folder on the disk of `folder`. A failure leaves no trace, nor a new `folder`."""
    new = [path for path in (folder, *folder.parents) if not os.path.exists(path)]
    try:
        with interruptible():
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".bayesord-", dir=folder) as name:
                yield Path(name)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise CannotWrite(folder, str(reason)) from error
    except CannotWrite as error:  # From a file within, whose hidden path would only puzzle.
        raise CannotWrite(folder, error.reason) from error
    finally:
        for path in new:
            with suppress(OSError):
                path.rmdir()


def files_in(scratch: Path) -> list[str]:
    files = (path for path in scratch.rglob("*") if path.is_file())
    return sorted(path.relative_to(scratch).as_posix() for path in files)


def move_in(scratch: Path, folder: Path, stale: Iterable[str] = ()) -> None:
    """Move every file of `scratch` into `folder`, and delete the `stale` ones there."""
    names = files_in(scratch)
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)

    def move() -> None:
        for name in stale:
            (folder / name).unlink(missing_ok=True)
        for name in names:
            os.replace(scratch / name, folder / name)

    # Signals stop only the main thread, so Ctrl-C cannot leave half of each run's files.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(move).result()


@contextmanager
def staged(folder: Path, inputs: Sequence[Path] = (), any_table: bool = False) -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder` only if the block succeeds.

    None of them replaces one of `inputs`, or a file of another kind. Tables are of one kind if
    their columns are alike, or with `any_table` if their format is the same.
    """
    with scratch_in(folder) as scratch:
        yield scratch
        for name in files_in(scratch):
            refuse_overwriting(folder / name, inputs)
            refuse_other_kind(scratch / name, folder / name, any_table)
        move_in(scratch, folder)


class _FailsAtTheEnd(io.FileIO):
    """A file that keeps a failed write to itself until it is closed, because HDF5 crashes the
    process when a disk fills."""

    failure: OSError | None = None

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or error.with_traceback(None)

    def write(self, content: Buffer) -> int:
        with memoryview(content) as view, self._noting_failure():
            written = 0
            while written < view.nbytes and not self.failure:
                written += super().write(view[written:])
        return memoryview(content).nbytes

    def truncate(self, size: int | None = None) -> int:
        with self._noting_failure():
            super().truncate(size)
        return size or 0

    def __exit__(self, *_: object) -> None:
        self.close()
        if self.failure:
            raise self.failure


def write_netcdf(tree: "xr.DataTree", path: Path) -> None:
    with _FailsAtTheEnd(path, "w+") as file:
        tree.to_netcdf(file, engine="h5netcdf")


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
                lambda at: csv_bytes(make(pieces[at]), at == 0), range(len(pieces))
            ):
                file.write(text)
    else:
        raise InputError(f"Tables are written as .csv or .parquet, not {path.name}.")


def write_table(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write any table as CSV or Parquet. In CSV, names that look like formulas stay text.

    It replaces only a table, and a table of labels replaces only another of labels.
    """
    path = Path(path)
    any_table = "label" not in table or "label" in kind_of(path).columns
    with staged(path.parent, any_table=any_table) as folder:
        starts = range(0, max(len(table), 1), ROWS_AT_ONCE)
        write_pieces(lambda start: table[start : start + ROWS_AT_ONCE], starts, folder / path.name)
