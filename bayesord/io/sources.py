"""From files, folders, globs and path patterns to the files that they mean."""

import filecmp
import glob
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bayesord.errors import InputError, listed, require_choice
from bayesord.io import matrices
from bayesord.io.naming import Place, path_dimensions
from bayesord.io.record import RECORD, read_record
from bayesord.io.request import Request
from bayesord.io.text import plain
from bayesord.ratings import KEYS
from bayesord.ratings.names import in_order

READABLE = {
    *".csv .tsv .txt .parquet .xlsx .xlsm .eaf .textgrid .annotation".split(),
    *matrices.SUFFIXES,
}
UNREAD = {
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "JSON"),
    **dict.fromkeys([".pkl", ".pickle"], "a pickle"),
    **dict.fromkeys([".h5", ".hdf5", ".nc"], "HDF5 or netCDF"),
    **dict.fromkeys([".rds", ".rdata", ".sav", ".dta"], "a statistics package's own format"),
    **dict.fromkeys([".xls", ".ods", ".numbers"], "a kind of spreadsheet"),
}
FIELD = re.compile(r"\{(\w*)\}")
# What browsers and file managers add to the name of a copy.
COPY_MARK = re.compile(r"^copy of |( ?\(\d+\)|[ _-]+\(?(copy|kopie|copie)\)?( ?\(?\d+\)?)?)$", re.I)


class Found(NamedTuple):
    path: Path
    given: dict[str, str]
    searched: bool


def refuse_unread(path: Path) -> None:
    if kind := UNREAD.get(plain(path).suffix.lower()):
        raise InputError(
            f"{path} is {kind}, which is not read. Convert it to CSV, with the columns recording, "
            "rater, time and value."
        )


def find(sources: Sequence[str | os.PathLike[str]], request: Request) -> dict[Path, Place]:
    found: dict[Path, Found] = {}
    nearby: list[Path] = []
    for source in sources:
        text = os.path.expanduser(source)
        if searched := os.path.isdir(text):
            matches: dict[Path, dict[str, str]] = {
                path: {} for path in _in_folder(Path(text), request.notes)
            }
        elif os.path.exists(text):
            matches = {Path(text): {}}
        else:
            matches = _matching(text)
            nearby += _near_misses(text)
        if not matches:
            raise InputError(f"{text}: no such file, and no rating files match or lie in it.")
        for path, given in matches.items():
            found.setdefault(path.resolve(), Found(path, given, searched))
    if missed := [path.name for path in dict.fromkeys(nearby) if path.resolve() not in found]:
        request.notes.append(f"Left out files that do not fit the pattern: {listed(missed, 20)}.")
    for copy in [path for path in found if _is_copy(path, found)]:
        request.notes.append(f"Left out {found.pop(copy).path.name}: it is an identical copy.")
    alone = len({path.name for path in found}) == 1
    named = [(whole.parent.name, plain(one.path).stem) for whole, one in found.items()]
    dimensions = path_dimensions(named, request)
    uses = Counter(stem for stem, _ in {*zip((stem for _, stem in named), dimensions, strict=True)})
    return {
        path: Place(str(path), stem, given, dimension, alone, False, searched, uses[stem] > 1)
        for (path, given, searched), (_, stem), dimension in zip(
            found.values(), named, dimensions, strict=True
        )
    }


def _is_copy(path: Path, found: dict[Path, Found]) -> bool:
    stem = plain(path).stem
    name = COPY_MARK.sub("", stem) + path.name[len(stem) :]
    original = path.parent / name
    return original != path and original in found and filecmp.cmp(path, original, shallow=False)


def _in_folder(folder: Path, notes: list[str]) -> list[Path]:
    paths, others = [], []
    # The demo's ratings are the only output that is meant to be read again.
    results = {RECORD, *(n for n, entry in read_record(folder).items() if entry.command != "demo")}
    for name in in_order(glob.glob("**/*", root_dir=folder, recursive=True)):
        path = folder / name
        if not path.is_file() or path.name.startswith("~$") or path.name.endswith("~"):
            continue
        if any((folder / above / "fit.nc").exists() for above in Path(name).parents[:-1]):
            notes.append("Passed over a folder of earlier output.")
        elif Path(name).as_posix() in results:
            notes.append("Passed over the files of an earlier run.")
        elif plain(path).suffix.lower() in READABLE:
            paths.append(path)
        else:
            others.append(path)
    described = {plain(path).with_suffix(".json") for path in paths}  # As in BIDS.
    if others := [path for path in others if path not in described]:
        notes.append(f"Passed over files of other types: {listed(path.name for path in others)}.")
    for path in () if paths else others:
        refuse_unread(path)
    return paths


def _near_misses(pattern: str) -> list[Path]:
    """The files of a path pattern's type that lie where it looks."""
    if not FIELD.search(pattern):
        return []
    parts = ["*" if FIELD.search(part) else part for part in Path(pattern).parts]
    suffix = plain(Path(pattern)).suffix.lower()
    paths = map(Path, in_order(glob.glob(str(Path(*parts)), recursive=True)))
    return [path for path in paths if plain(path).suffix.lower() == suffix and path.is_file()]


def _matching(pattern: str) -> dict[Path, dict[str, str]]:
    pattern = os.path.normpath(pattern).replace(os.sep, "/")
    if suffix := re.search(r"(\.[A-Za-z]\w*)(\.(gz|bz2|xz|zip))?$", pattern):  # In either case.
        either = (f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in suffix[0])
        pattern = pattern[: suffix.start()] + "".join(either)
    names = in_order(glob.glob(FIELD.sub("*", pattern), recursive=True))
    paths = [Path(name) for name in names if os.path.isfile(name)]
    if not FIELD.search(pattern):
        return {path: {} for path in paths}
    expression, seen = "", set()
    for position, part in enumerate(FIELD.split(pattern)):
        if position % 2:
            require_choice("path field", part, KEYS)
            # Spare separators belong to the recording, wherever it stands in the pattern.
            name = "[^/]+" if part == "recording" else "[^/]+?"
            expression += f"(?P={part})" if part in seen else f"(?P<{part}>{name})"
            seen.add(part)
        else:
            wildcards = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}
            pieces = re.split(r"(\*\*/|\*|\?|\[[^]]+\])", part)
            expression += "".join(
                wildcards.get(piece, piece.replace("[!", "[^") if odd % 2 else re.escape(piece))
                for odd, piece in enumerate(pieces)
            )
    matches = {path: re.fullmatch(expression, path.as_posix()) for path in paths}
    return {path: match.groupdict() for path, match in matches.items() if match}
