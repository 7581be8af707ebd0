"""What an existing file holds, so that output replaces only its own kind."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

HEAD_BYTES = 65_536  # Enough for a header row, or for the top of a page or of a tier.
# Columns that place a row in any table, and so say nothing of its kind.
PLACING = frozenset({"recording", "rater", "dimension", "time", "start", "end"})

FIT, REPORT, UNKNOWN = "a saved fit", "a bayesord report", "another kind of file"
ELAN, TEXTGRID = "bayesord's ELAN labels", "bayesord's TextGrid labels"
SIGNATURES = {
    REPORT: rb"\s*<!doctype html>.*<title>[^<]*bayesord report</title>",
    ELAN: rb'<\?xml[^>]*>\s*<ANNOTATION_DOCUMENT[^>]* AUTHOR="bayesord"',
    # Rated tiers may be named dimension@rater too, but they hold numbers.
    TEXTGRID: rb'File type = "ooTextFile".*name = "[^\n]*@.*text = "[^"\d+.-]',
    "a TextGrid": rb'File type = "ooTextFile"',
    "a speech model": rb'.{8}\{.*"__metadata__":\{[^}]*"bayesord"',
    "a picture": rb"\x89PNG",
    "a NumPy array": rb"\x93NUMPY",
}


class Kind(NamedTuple):
    name: str
    columns: frozenset[str] = frozenset()  # of a table, less those named after states

    def has_like_columns(self, other: "Kind") -> bool:
        """Whether half of the telling columns are shared. Options add or drop the rest."""
        mine, theirs = self.columns - PLACING, other.columns - PLACING
        return 2 * len(mine & theirs) >= max(len(mine), len(theirs))


def _table(form: str, columns: list[str]) -> Kind:
    return Kind(f"a {form} table", frozenset(c for c in columns if not c.startswith("p_")))


def _kind_by_content(path: Path) -> Kind:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if head.startswith(b"\x89HDF"):
        import h5py

        with h5py.File(path, locking=False) as stored:
            return Kind(FIT if "bayesord" in stored.attrs else UNKNOWN)
    if head.startswith(b"PAR1"):
        from pyarrow import parquet

        return _table("Parquet", parquet.read_schema(path).names)
    for name, signature in SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return Kind(name)
    if path.suffix.lower() == ".csv":
        return _table("CSV", next(csv.reader(head.decode(errors="replace").splitlines()), []))
    return Kind(UNKNOWN)


def kind_of(path: Path) -> Kind:
    try:
        return _kind_by_content(path) if path.is_file() else Kind(UNKNOWN)
    except (OSError, ValueError, csv.Error):
        return Kind(UNKNOWN)
