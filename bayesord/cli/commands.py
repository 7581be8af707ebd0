"""What each command does."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import pandas as pd

import bayesord as bo
from bayesord.cli import reading
from bayesord.cli.options import given, parser
from bayesord.errors import InputError
from bayesord.io.side_tables import read_side_table
from bayesord.io.writing import refuse_overwriting, staged, write_table
from bayesord.progress import progress
from bayesord.ratings import Ratings
from bayesord.results.comparisons import group_pairs
from bayesord.results.fit import PAIR_SECONDS, Fit
from bayesord.results.storage import SUFFIXES

OUTPUTS = {
    "labels",
    "consensus",
    "windows",
    "consensus_windows",
    "pairs",
    "runs",
    "consensus_runs",
    "comparisons",
    "report",
}
METHOD_OPTIONS = {"em": (), "paper": ("decoder",), "posterior": ("step", "draws", "tune", "chains")}


def _spans(setting: float | Path | None) -> pd.DataFrame | float | None:
    if isinstance(setting, Path):
        return read_side_table(
            setting, ["start", "end"], ["recording", "turn", "speaker", "category", "agreement"]
        )
    return setting


def _read(options: Namespace) -> Ratings:
    """The input, read and prepared but not yet cut into turns."""
    ratings = bo.read_ratings(options.inputs, **reading.settings(options))
    files = [
        *ratings.files,
        *(v for k, v in vars(options).items() if isinstance(v, Path) and k != "output"),
    ]
    if options.rate is not None:
        ratings = ratings.resample(options.rate)
    if options.smooth is not None:
        ratings = ratings.smooth(options.smooth)
    if options.reference:
        if options.lag not in (None, "auto"):
            raise InputError(
                "--reference finds each rater's lag, so it cannot go with a fixed --lag."
            )
        reference = bo.read_ratings(options.reference)
        ratings, files = (
            ratings.shift(bo.estimate_lag(ratings, reference)),
            [*files, *reference.files],
        )
    elif options.lag is not None:
        ratings = ratings.shift(bo.estimate_lag(ratings) if options.lag == "auto" else options.lag)
    if options.keep_raters is not None:
        ratings = bo.keep_agreeing(ratings, options.keep_raters)
    return replace(ratings, files=tuple(files))


def _in_turns(ratings: Ratings, options: Namespace) -> Ratings:
    turns = _spans(options.turns)
    return ratings if turns is None else ratings.cut(turns)


def _groups(options: Namespace) -> dict[str, str] | None:
    return options.groups and bo.read_groups(options.groups)


def _fit(ratings: Ratings, groups: dict[str, str] | None, options: Namespace) -> Fit:
    for method, names in METHOD_OPTIONS.items():
        if method != options.method and (unused := given(options, *names)):
            raise InputError(f"--{next(iter(unused))} needs --method {method}.")
    settings = given(options, "states", "names", *METHOD_OPTIONS[options.method])
    if options.names:
        settings.setdefault("states", len(options.names))
    if options.method != "paper":
        settings["seed"] = options.seed
    if options.method == "posterior":
        settings["groups"] = groups
    return getattr(bo, f"fit_{options.method}")(ratings, **settings)


def _say_written(folder: Path, names: list[str]) -> None:
    print(f"Wrote to {folder}: {', '.join(names)}")


def _write_all(fit: Fit, windows: pd.DataFrame | float | None, options: Namespace) -> None:
    with staged(options.output, fit.ratings.files) as folder, progress("Writing"):
        for kind in options.format:
            for name in "labels", "consensus":
                fit.write_labels(folder / f"{name}{SUFFIXES[kind]}", consensus=name == "consensus")
        tables = {"levels": fit.levels(), "transitions": fit.transitions(), "status": fit.status()}
        if windows is not None:
            tables |= {"windows": fit.labels(windows), "consensus_windows": fit.consensus(windows)}
        if options.pairs:
            tables["pairs"] = fit.pairs(
                PAIR_SECONDS if windows is None else windows, seed=options.seed
            )
        if options.runs:
            tables |= {"runs": fit.runs(), "consensus_runs": fit.runs(consensus=True)}
        if pairs := group_pairs(fit):
            tables["comparisons"] = pd.concat(
                fit.compare_transitions(a, b).assign(comparison=f"{a} minus {b}") for a, b in pairs
            )
        for name, table in tables.items():
            write_table(table, folder / f"{name}.csv")
        fit.save(folder / "fit.nc")
        if not options.no_report:
            bo.write_report(fit, folder / "report.html")
        written = sorted(path.name for path in folder.iterdir())
    print(fit)
    _say_written(options.output, written)
    earlier = sorted(
        p.name
        for p in options.output.iterdir()
        if p.stem in OUTPUTS and p.name not in written and p.resolve() not in fit.ratings.files
    )
    if earlier:
        print(f"Left from an earlier run, and not of this fit: {', '.join(earlier)}")


def _predicted(ratings: Ratings, options: Namespace) -> Fit:
    if unused := given(options, "states", "names", "decoder", *METHOD_OPTIONS["posterior"]):
        raise InputError(
            f"--{next(iter(unused))} cannot go with --using: the saved fit decides it."
        )
    saved = bo.load(options.using)
    if saved.ratings.history != ratings.history:
        print(
            "The saved fit's ratings were prepared otherwise: "
            f"{'; '.join(saved.ratings.history) or 'not at all'}."
        )
    return saved.predict(ratings)


def convert(options: Namespace) -> None:
    ratings, groups, windows = (
        _in_turns(_read(options), options),
        _groups(options),
        _spans(options.windows),
    )
    for name in "labels.csv", "consensus.csv", "fit.nc":  # Before the work, where that is known.
        refuse_overwriting(options.output / name, ratings.files)
    ratings.groups(groups)
    if windows is not None:
        ratings.windows(windows)
    print(ratings)
    fit = _predicted(ratings, options) if options.using else _fit(ratings, groups, options)
    _write_all(fit, windows, options)
    if groups and (options.using or options.method != "posterior"):
        print("Groups are compared only when fitting with --method posterior.")


def demo(options: Namespace) -> None:
    simulated = bo.simulate(dimensions=("arousal", "valence"), seed=options.seed)
    groups = {
        name: "odd" if at % 2 == 0 else "even"
        for at, name in enumerate(simulated.ratings.recordings)
    }
    print(f"Simulated {simulated.ratings}")
    write_table(simulated.ratings.to_frame(), options.output / "simulated_ratings.csv")
    write_table(
        pd.DataFrame(groups.items(), columns=["recording", "group"]),
        options.output / "simulated_groups.csv",
    )
    _say_written(options.output, ["simulated_ratings.csv", "simulated_groups.csv"])
    for method in "em", "posterior":
        print()
        settings = parser().parse_args(
            [
                "convert",
                "-",
                f"--output={options.output / method}",
                f"--method={method}",
                f"--seed={options.seed}",
            ]
        )
        fit = _fit(simulated.ratings, groups, settings)
        _write_all(fit, None, settings)
        print(
            f"{(fit.labels()['state'] == simulated.states).mean():.1%} of "
            "labels match the simulated truth."
        )


def inspect(options: Namespace) -> None:
    ratings = _in_turns(_read(options), options)
    print(ratings)
    extents = ratings.extents().eval("end - start")
    print(f"  recordings last from {extents.min():.6g} to {extents.max():.6g} s")
    raters = bo.screen_raters(ratings)
    print(f"\n{raters.round(2).to_string(index=False, na_rep='-', max_rows=200)}")


def _is_fit(source: str) -> bool:
    return source.endswith(".nc") or Path(source, "fit.nc").is_file()


def evaluate(options: Namespace) -> None:
    if _is_fit(options.inputs[0]):
        if len(options.inputs) > 1 or given(
            options, "turns", "msp", "rate", "smooth", "lag", "keep_raters", "states"
        ):
            raise InputError(
                "A saved fit is evaluated alone and as it is. To prepare or cut, give the ratings."
            )
        tables, files = (
            bo.evaluate(bo.load(options.inputs[0]), _groups(options)),
            [options.groups or Path()],
        )
    else:
        ratings, turns = _read(options), _spans(options.turns)
        files = list(ratings.files)
        if options.msp:
            turns = bo.read_msp_turns(options.msp[0]).merge(
                bo.read_msp_categories(options.msp[1]), how="left"
            )
        if isinstance(turns, pd.DataFrame) and "category" in turns:
            keep = {} if options.msp else {"keep": None}
            tables = bo.evaluate_turns(
                ratings, turns, lambda r, groups: _fit(r, groups, options), **keep
            )
        else:
            groups = _groups(options)
            tables = bo.evaluate(_fit(_in_turns(ratings, options), groups, options), groups)
    print(tables)
    if options.output:
        with staged(options.output, files) as folder:
            for name, table in tables.items():
                write_table(table, folder / f"{name}.csv")
        _say_written(options.output, [f"{name}.csv" for name in tables])


def report(options: Namespace) -> None:
    source = options.fit / "fit.nc" if options.fit.is_dir() else options.fit
    target = options.output or source.with_name("report.html")
    target = target / "report.html" if target.is_dir() or not target.suffix else target
    refuse_overwriting(target, [source])
    bo.write_report(bo.load(source), target)
    _say_written(target.parent, [target.name])


def split(options: Namespace) -> None:
    refuse_overwriting(options.output, [options.words])
    words = read_side_table(options.words, ["start", "end"], ["word", "recording", "speaker"])
    segments = bo.split_words(words, options.longest)
    write_table(segments, options.output)
    print(f"Wrote {len(segments):,} segments to {options.output}")


def speech(options: Namespace) -> None:
    module = bo.speech
    if options.source.suffix != ".nc":
        clips = module.read_clips(
            options.source, None if options.apply else options.target or "target"
        )
    elif options.audio:
        fit, windows = bo.load(options.source), _spans(options.windows)
        clips = module.clips_from_fit(
            fit, options.audio, windows=windows, **given(options, "target", "dimension")
        )
    else:
        raise InputError("With a saved fit, say where the recordings' audio is with --audio.")
    inputs = [
        path for path in (options.source, options.apply, options.windows) if isinstance(path, Path)
    ]
    refuse_overwriting(options.output / "predictions.csv", inputs)
    with staged(options.output, inputs) as folder:
        if options.apply:
            write_table(
                module.load_model(options.apply).predict(clips, options.cache),
                folder / "predictions.csv",
            )
        else:
            settings = given(options, "model", "encoder", "by", "epochs", "cache", "seed")
            result = module.cross_validate(clips, **settings)
            print(result)
            for name in "predictions", "folds", "scores":
                write_table(getattr(result, name), folder / f"{name}.csv")
            bo.plots.predictions(result.predictions).savefig(folder / "predictions.png", dpi=150)
            module.train(clips, **settings).save(folder / "model.safetensors")
        written = sorted(path.name for path in folder.iterdir())
    _say_written(options.output, written)
