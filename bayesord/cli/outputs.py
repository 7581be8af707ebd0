"""The files that convert writes. A new table needs only a line in `_tables`."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import bayesord as bo
from bayesord.cli.folder import OutputFolder
from bayesord.io.writing import write_table
from bayesord.progress import progress
from bayesord.results.comparisons import group_pairs
from bayesord.results.fit import PAIR_SECONDS, Fit
from bayesord.results.label_files import SUFFIXES


class Asked(NamedTuple):
    """Where labels are wanted, besides at every frame."""

    windows: pd.DataFrame | float | None = None
    times: pd.DataFrame | None = None


# None stands for a table that this fit does not have.
type MakeTable = Callable[[Fit], pd.DataFrame | None]

TABLE_FORMATS = ("csv", "parquet")


def _comparisons(fit: Fit) -> pd.DataFrame | None:
    parts = [
        fit.compare_transitions(first, second).assign(comparison=f"{first} minus {second}")
        for first, second in group_pairs(fit)
    ]
    return pd.concat(parts) if parts else None


def _tables(options: Namespace, asked: Asked) -> dict[str, MakeTable]:
    """How to make each table that the options ask for, by its file's stem."""
    tables: dict[str, MakeTable] = {
        "reliability": Fit.reliability,
        "raters": Fit.raters,
        "levels": Fit.levels,
        "transitions": Fit.transitions,
        "status": Fit.status,
    }
    if options.method == "posterior":
        tables["comparisons"] = _comparisons
    windows, times = asked
    if windows is not None:
        tables["windows"] = lambda fit: fit.labels(windows, options.hop)
        tables["consensus_windows"] = lambda fit: fit.consensus(windows, options.hop)
    if times is not None:
        tables["consensus_at"] = lambda fit: fit.consensus(at=times)
    if options.changes is not None:
        tables["changes"] = lambda fit: fit.changes(options.changes, options.hop)
    if options.pairs:
        paired = PAIR_SECONDS if windows is None else windows
        tables["pairs"] = lambda fit: fit.pairs(paired, seed=options.seed or 0)
    if options.runs:
        tables["runs"] = Fit.runs
        tables["consensus_runs"] = lambda fit: fit.runs(consensus=True)
    return tables


def _table_suffixes(options: Namespace) -> list[str]:
    return [SUFFIXES[kind] for kind in TABLE_FORMATS if kind in options.format] or [".csv"]


def folder_for(options: Namespace, asked: Asked, inputs: tuple[Path, ...]) -> OutputFolder:
    """The output folder, once it is known that the run would lose nothing in it."""
    folder = OutputFolder(options.output, "convert", inputs)
    names = [stem + SUFFIXES[kind] for stem in ("labels", "consensus") for kind in options.format]
    names += [stem + end for stem in _tables(options, asked) for end in _table_suffixes(options)]
    names += ["fit.nc"] if options.no_report else ["fit.nc", "report.html"]
    tiers = tuple(SUFFIXES[kind] for kind in options.format if kind not in TABLE_FORMATS)
    folder.require_free([*names, *(name for name in folder.record if name.endswith(tiers))])
    return folder


def write_all(fit: Fit, asked: Asked, options: Namespace, folder: OutputFolder) -> None:
    with folder.replacing() as scratch, progress("Writing"):
        for kind in dict.fromkeys(options.format):
            fit.write_labels(scratch / f"labels{SUFFIXES[kind]}")
            fit.write_labels(scratch / f"consensus{SUFFIXES[kind]}", consensus=True)
        for stem, make in _tables(options, asked).items():
            if (table := make(fit)) is not None:
                for suffix in _table_suffixes(options):
                    write_table(table, scratch / f"{stem}{suffix}")
        fit.save(scratch / "fit.nc")
        if not options.no_report:
            bo.write_report(fit, scratch / "report.html")
