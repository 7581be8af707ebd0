"""The files that convert writes. A new table needs only a line in `_tables`."""

from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import bayesord as bo
from bayesord import collector
from bayesord.cli.folder import OutputFolder
from bayesord.io.writing import write_table
from bayesord.progress import progress
from bayesord.results.comparisons import Comparison, pairs_to_compare
from bayesord.results.effects import Profile, has_effects
from bayesord.results.fit import PAIR_SECONDS, Fit
from bayesord.results.label_files import SUFFIXES
from bayesord.threads import alongside


class Asked(NamedTuple):
    """Where labels are wanted, besides at every frame."""

    windows: pd.DataFrame | float | None = None
    times: pd.DataFrame | None = None


# None stands for a table that this fit does not have.
type MakeTable = Callable[[Fit], pd.DataFrame | None]

TABLE_FORMATS = ("csv", "parquet")
COMPARED_PARTS = ("dwell", "occupancy", "levels", "overall")
PREDICTED_PARTS = ("transitions", "dwell", "occupancy")


def _design_tables(options: Namespace) -> dict[str, MakeTable]:
    """Comparisons of each factor's levels, effects, and predictions along each covariate."""
    raters = "these" if options.these_raters else "all"

    @cache
    def comparisons(fit: Fit) -> list[Comparison]:
        return [fit.compare(*pair, raters=raters) for pair in pairs_to_compare(fit)]

    @cache
    def profiles(fit: Fit) -> list[Profile]:
        covariates = fit.model.study.coding.covariates if fit.model.study else ()
        return [fit.along(name, raters=raters) for name in covariates]

    def compared(part: str, fit: Fit) -> pd.DataFrame | None:
        tables = [
            table.assign(comparison=f"{each.first} minus {each.second}", by=each.by)
            for each in comparisons(fit)
            if (table := getattr(each, part)) is not None
        ]
        return pd.concat(tables) if tables else None

    def predicted(part: str, fit: Fit) -> pd.DataFrame | None:
        # A factor's levels and another covariate's numbers share the column.
        tables = [
            getattr(each, part).astype({"value": str}).assign(covariate=each.covariate)
            for each in profiles(fit)
        ]
        return pd.concat(tables) if tables else None

    def of_terms(method: Callable[..., pd.DataFrame], fit: Fit) -> pd.DataFrame | None:
        return method(fit, raters=raters) if has_effects(fit) else None

    return {
        "comparisons": partial(compared, "transitions"),
        **{f"comparisons_{part}": partial(compared, part) for part in COMPARED_PARTS},
        "effects": partial(of_terms, Fit.effects),
        "effect_tests": partial(of_terms, Fit.effect_tests),
        **{f"along_{part}": partial(predicted, part) for part in PREDICTED_PARTS},
    }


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
        tables |= _design_tables(options)
    windows, times = asked
    if windows is not None:
        hop = None if isinstance(windows, pd.DataFrame) else options.hop
        tables["windows"] = lambda fit: fit.labels(windows, hop)
        tables["consensus_windows"] = lambda fit: fit.consensus(windows, hop)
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
    def write_labels(scratch: Path, as_tables: bool) -> None:
        for kind in dict.fromkeys(options.format):
            if (kind in TABLE_FORMATS) == as_tables:
                fit.write_labels(scratch / f"labels{SUFFIXES[kind]}")
                fit.write_labels(scratch / f"consensus{SUFFIXES[kind]}", consensus=True)

    _ = fit.tracks  # Fused here, or both threads would do it.
    collector.return_freed_memory()
    with (
        folder.replacing() as scratch,
        progress("Writing"),
        alongside(partial(write_labels, scratch, as_tables=True)),
    ):
        write_labels(scratch, as_tables=False)
        for stem, make in _tables(options, asked).items():
            if (table := make(fit)) is not None:
                for suffix in _table_suffixes(options):
                    write_table(table, scratch / f"{stem}{suffix}")
        fit.save(scratch / "fit.nc")
        if not options.no_report:
            bo.write_report(fit, scratch / "report.html")
