"""An output folder in which all of a command's files are from its latest run.

A record in the folder lists each file that a command wrote, with a checksum. So a file is
deleted only if it is known to be bayesord's and unchanged, never for its name alone.
"""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path

from bayesord.errors import InputError, listed
from bayesord.io import kinds, writing
from bayesord.io.record import Entry, read_record, write_record
from bayesord.threads import in_threads

# A new fit outdates the evaluation of the one before it. A speech model took too long to lose.
OUTDATES = {"convert": ("convert", "evaluate")}
# Folders written by 0.1.0 have no record. There, these columns tell convert's tables.
UNRECORDED_TABLES = {
    **dict.fromkeys(["labels", "windows", "runs"], ("rater", "state", "label")),
    **dict.fromkeys(["consensus", "consensus_windows"], ("label", "disagreement")),
    "consensus_runs": ("start", "state", "label"),
    "levels": ("state", "mean", "sd"),
    "transitions": ("from_state", "to_state"),
    "status": ("status", "stopped"),
    "pairs": ("first_start", "direction", "support"),
    "comparisons": ("from_state", "comparison"),
}
# And these are all the columns of evaluate's tables, after the dimension.
UNRECORDED_SCORES = {
    "agreement_statistics.csv": "of statistic value reason",
    "change_consensus.csv": "span baseline hmm reason",
    "inter_rater_agreement.csv": "span interval baseline hmm reason",
    "quantisation.csv": "labels rmse rmse_sd printed separation",
}
BLOCK, BLOCKS_IN_PART = 2**18, 256  # A block of bytes stays in the processor's cache.
COPYING = 10  # Seconds by which copying a folder may leave its tables newer than its fit.


def _checksum(path: Path) -> int:
    """The sum of its parts' CRCs, each begun from the part's number, so that threads share it."""

    def of_part(number: int) -> int:
        total = number
        with path.open("rb") as file:
            file.seek(number * BLOCKS_IN_PART * BLOCK)
            for block in islice(iter(partial(file.read, BLOCK), b""), BLOCKS_IN_PART):
                total = zlib.crc32(block, total)
        return total

    return sum(in_threads(of_part, range(path.stat().st_size // (BLOCKS_IN_PART * BLOCK) + 1)))


def _made_by_convert(folder: Path, name: str) -> bool:
    """Whether a file has both the name and the content of one that convert writes."""
    path, kind = Path(name), kinds.kind_of(folder / name)
    if kind.name in (kinds.ELAN, kinds.TEXTGRID):
        return Path(path.parts[0]).stem in ("labels", "consensus")
    if name == path.name and path.stem in UNRECORDED_TABLES:
        return kind.columns >= {"dimension", *UNRECORDED_TABLES[path.stem]}
    return (name, kind.name) in (("fit.nc", kinds.FIT), ("report.html", kinds.REPORT))


class OutputFolder:
    def __init__(self, path: Path, command: str, inputs: Iterable[Path] = ()) -> None:
        self.path, self.command, self.inputs = path, command, list(inputs)
        self.outdated_commands = OUTDATES.get(command, (command,))
        self.summary = ""
        self._read_record()

    def _read_record(self) -> None:
        record = read_record(self.path)
        self.record = {name: entry for name, entry in record.items() if self._holds(name)}

    def _holds(self, name: str) -> bool:
        """Whether this is a file in the folder itself, and not one that a link leads to."""
        path = self.path.resolve() / name
        return path.is_file() and path.resolve() == path and not Path(name).is_absolute()

    def _is_unchanged(self, name: str) -> bool:
        # `bayesord report` may have drawn the page again.
        redrawn = name == "report.html" and _made_by_convert(self.path, name)
        return redrawn or _checksum(self.path / name) == self.record[name].checksum

    def _seconds_after_fit(self, name: str) -> float | None:
        """0.1.0 saved its fit after its tables and tiers, so a newer one has been edited."""
        fit, path = self.path / "fit.nc", self.path / name
        if "fit.nc" in self.record or not (fit.exists() and path.exists()):
            return None
        return path.stat().st_mtime - fit.stat().st_mtime

    def _refuse_losing(self, name: str) -> None:
        target = self.path / name
        writing.refuse_overwriting(target, self.inputs)
        if name not in self.record:
            late = (self._seconds_after_fit(name) or 0) > COPYING
            changed = late and name != "report.html" and _made_by_convert(self.path, name)
        elif (writer := self.record[name].command) not in self.outdated_commands:
            raise InputError(f"{target} is a result of `{writer}`. Choose another output folder.")
        else:
            changed = not self._is_unchanged(name)
        if changed:
            raise InputError(
                f"{target} has been changed since bayesord wrote it, and would be lost. "
                "Move it, or choose another output folder."
            )

    def require_free(self, names: Iterable[str]) -> None:
        """Refuse before the work, and not after it, if these files cannot be written."""
        for name in names:
            target = self.path / name
            self._refuse_losing(name)
            unknown = self.command == "convert" and name not in self.record
            if unknown and target.exists() and target.stat().st_size:
                if not _made_by_convert(self.path, name):
                    raise InputError(
                        f"{target} is not an earlier result, and would be lost. "
                        "Move it, or choose another output folder."
                    )
        with writing.scratch_in(self.path):
            pass

    def _earlier_files(self) -> dict[str, bool]:
        """Files that this run outdates, and whether each is still as it was written."""
        names = [
            name for name in self.record if self.record[name].command in self.outdated_commands
        ]
        earlier = dict(zip(names, map(self._is_unchanged, names), strict=True))
        if self.command == "convert":
            for name, columns in UNRECORDED_SCORES.items():
                if name not in self.record and self._holds(name):
                    if kinds.kind_of(self.path / name).columns == {"dimension", *columns.split()}:
                        earlier[name] = self._seconds_after_fit(name) is not None
            for path in (
                *self.path.glob("*.*"),
                *self.path.glob("labels/*"),
                *self.path.glob("consensus/*"),
            ):
                name = path.relative_to(self.path).as_posix()
                known = path.stem in (*UNRECORDED_TABLES, "report") or name != path.name
                if known and name not in self.record and self._holds(name):
                    if _made_by_convert(self.path, name):
                        after = self._seconds_after_fit(name)
                        earlier[name] = name == "report.html" or (after is not None and after <= 0)
        return earlier

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield an empty folder. If the block succeeds, its files succeed the last run's."""
        with writing.scratch_in(self.path) as scratch:
            yield scratch
            self._read_record()  # Another command may have finished meanwhile.
            written, earlier = writing.files_in(scratch), self._earlier_files()
            for name in written:
                writing.refuse_overwriting(self.path / name, self.inputs)
                if not earlier.get(name):
                    self._refuse_losing(name)
                    writing.refuse_other_kind(scratch / name, self.path / name)
            left = sorted(set(earlier) - set(written))
            stale = [
                name
                for name in left
                if earlier[name] and not writing.is_among(self.path / name, self.inputs)
            ]
            record = {name: entry for name, entry in self.record.items() if name not in stale}
            record |= {name: Entry(self.command, _checksum(scratch / name)) for name in written}
            write_record(scratch, record)
            writing.move_in(scratch, self.path, stale)
        for inner in {Path(name).parent for name in stale} - {Path()}:
            with suppress(OSError):
                (self.path / inner).rmdir()
        self.summary = self._summary(written, stale, [name for name in left if name not in stale])

    def _summary(self, written: list[str], stale: list[str], kept: list[str]) -> str:
        def outermost(names: list[str]) -> str:
            return ", ".join(dict.fromkeys(Path(name).parts[0] for name in names))

        lines = [f"Wrote to {self.path}: {outermost(written)}"]
        if stale:
            lines.append(f"Removed an earlier run's {listed(stale)}")
        if kept:
            lines.append(f"Not of this run, but kept as changed or read by you: {listed(kept)}")
        return "\n".join(lines)
