"""The list, kept in an output folder, of the files that bayesord wrote there."""

import json
from pathlib import Path
from typing import NamedTuple

from bayesord.errors import InputError

RECORD = "bayesord-files.json"


class Entry(NamedTuple):
    command: str
    checksum: int


def read_record(folder: Path) -> dict[str, Entry]:
    """By each file's path within the folder."""
    if not (folder / RECORD).exists():
        return {}
    try:
        entries = json.loads((folder / RECORD).read_bytes())["files"].items()
        return {name: Entry(**entry) for name, entry in entries}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{folder / RECORD} is not bayesord's record. Move it.") from None


def write_record(folder: Path, record: dict[str, Entry]) -> None:
    files = {name: entry._asdict() for name, entry in record.items()}
    (folder / RECORD).write_text(json.dumps({"files": files}, indent=1))
