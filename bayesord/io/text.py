"""From a file, compressed or not, to text."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes

from bayesord.errors import InputError
from bayesord.io.request import NotRatings


@contextmanager
def opening(origin: object, kind: str) -> Iterator[None]:
    """Turn whatever a library raises for a damaged file into our own error.

    Put only the library's call inside, or a fault of ours would be blamed on the file.
    """
    try:
        yield
    except (InputError, MemoryError, ImportError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        raise InputError(f"{origin} cannot be read as {kind}: {cause}") from error


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name[-1] != "/" and "__MACOSX" not in name]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files. Unpack it, and read the folder.")
        return archive.open(names[0])


UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


def plain(path: Path) -> Path:
    """The path without a suffix of compression."""
    return path.with_suffix("") if path.suffix.lower() in UNPACKERS else path


def unpacked(path: Path) -> IO[bytes]:
    unpack = UNPACKERS.get(path.suffix.lower())
    return unpack(path) if unpack else path.open("rb")


def read_bytes(path: Path, most: int = -1) -> bytes:
    with opening(path, "a file"), unpacked(path) as file:
        return file.read(most)


def encoding_of(content: bytes, path: Path) -> str:
    matches = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100)
    # Bytes that are valid UTF-8 are UTF-8, however plausible they look in another encoding.
    match = max(matches, key=lambda found: found.encoding == "utf_8", default=None)
    if match is None:
        raise NotRatings(f"{path} is not text in UTF-8, UTF-16 or Windows-1252.")
    return "utf-8-sig" if match.encoding == "utf_8" else match.encoding


def read_text(path: Path) -> str:
    content = read_bytes(path)
    return content.decode(encoding_of(content, path))
