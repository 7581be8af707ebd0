"""From files, folders, globs and path patterns to the files that they mean."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from bayesord.errors import InputError, require_choice
from bayesord.io.request import DIMENSIONS, Place
from bayesord.ratings import KEYS
from bayesord.ratings.names import in_order

COMPRESSED = {".gz", ".bz2", ".xz", ".zip"}
READABLE = {".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".eaf", ".textgrid", ".annotation"}
FIELD = re.compile(r"\{(\w*)\}")


def plain(path: Path) -> Path:
    """The path without a suffix of compression."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def find(sources: Sequence[str | os.PathLike[str]], notes: list[str]) -> dict[Path, Place]:
    found: dict[Path, tuple[Path, dict[str, str], bool]] = {}
    for source in sources:
        text = os.path.expanduser(source)
        if os.path.isdir(text):
            matches: dict[Path, dict[str, str]] = {
                path: {} for path in _in_folder(Path(text), notes)
            }
        elif os.path.exists(text):
            matches = {Path(text): {}}
        else:
            matches = _matching(text)
        if not matches:
            raise InputError(f"{text}: no such file, and no rating files match or lie in it.")
        for path, given in matches.items():
            found.setdefault(path.resolve(), (path, given, os.path.isdir(text)))
    names = {path.name for path in found}
    return {
        path: Place(
            str(path),
            plain(path).stem,
            given,
            whole.parent.name if whole.parent.name.casefold() in DIMENSIONS else "",
            alone=len(names) == 1,
            searched=searched,
        )
        for whole, (path, given, searched) in found.items()
    }


def _in_folder(folder: Path, notes: list[str]) -> list[Path]:
    paths = []
    for name in in_order(glob.glob("**/*", root_dir=folder, recursive=True)):
        path = folder / name
        if not path.is_file() or path.name.startswith("~$") or path.name.endswith("~"):
            continue
        if any((folder / above / "fit.nc").exists() for above in Path(name).parents[:-1]):
            notes.append("Passed over a folder of earlier output.")
        elif plain(path).suffix.lower() in READABLE:
            paths.append(path)
        else:
            notes.append(f"Passed over files of the type {path.suffix or path.name!r}.")
    return paths


def _matching(pattern: str) -> dict[Path, dict[str, str]]:
    pattern = os.path.normpath(pattern).replace(os.sep, "/")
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
