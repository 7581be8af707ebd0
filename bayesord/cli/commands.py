"""What each command does."""

import os
import tempfile
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pandas as pd

import bayesord as bo
from bayesord.cli import outputs, reading
from bayesord.cli.folder import OutputFolder
from bayesord.cli.options import given, parser
from bayesord.errors import InputError
from bayesord.io.side_tables import read_side_table
from bayesord.io.writing import refuse_overwriting, staged, write_table
from bayesord.preparing import repeated
from bayesord.ratings import Ratings
from bayesord.ratings.windows import checked_times
from bayesord.results.fit import Fit

METHOD_OPTIONS = {"em": (), "paper": ("decoder",), "posterior": ("step", "draws", "tune", "chains")}
FITTING_OPTIONS = ("method", "states", "names", "seed", *chain(*METHOD_OPTIONS.values()))
DESIGN_OPTIONS = ("rater_groups", "transitions", "covariates")
TRAINING_OPTIONS = ("model", "encoder", "by", "epochs", "seed")


def _fit_file(source: str | Path) -> Path:
    return Path(source, "fit.nc") if Path(source).is_dir() else Path(source)


def _named_files(options: Namespace) -> list[Path]:
    """Every file that an option names for reading."""
    named = [value for name, value in vars(options).items() if name != "output"]
    paths = chain.from_iterable(value if isinstance(value, list) else [value] for value in named)
    return [_fit_file(path) for path in paths if isinstance(path, Path)]


def _refuse_options(options: Namespace, names: Iterable[str], reason: str) -> None:
    for name in given(options, *names):
        raise InputError(f"--{name.replace('_', '-')} {reason}.")


def _spans(setting: float | Path | None) -> pd.DataFrame | float | None:
    if isinstance(setting, Path):
        return read_side_table(
            setting, ["start", "end"], ["recording", "turn", "speaker", "category", "agreement"]
        )
    return setting


def _read(options: Namespace) -> Ratings:
    """The input, read and prepared but not yet cut into turns."""
    ratings = reading.read(options)
    files = [*ratings.files, *_named_files(options)]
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
    chosen = options.method or "em"
    for method, names in METHOD_OPTIONS.items():
        if method != chosen:
            _refuse_options(options, names, f"needs --method {method}")
    settings = given(options, "states", "names", *METHOD_OPTIONS[chosen])
    if options.names:
        settings.setdefault("states", len(options.names))
    if chosen != "paper":
        settings |= given(options, "seed")
    if chosen == "posterior":
        settings |= {"groups": groups} | given(options, "transitions", "covariates")
        if options.rater_groups:
            settings["rater_groups"] = bo.read_groups(options.rater_groups, of="rater")
    else:
        _refuse_options(options, DESIGN_OPTIONS, "needs --method posterior")
    return getattr(bo, f"fit_{chosen}")(ratings, **settings)


def _refuse_contradicting(saved: Fit, options: Namespace) -> None:
    """Options for fitting may repeat what a saved fit has, but cannot change it."""
    _refuse_options(options, DESIGN_OPTIONS, "needs a new fit, and cannot go with a saved one")
    held = saved.settings | {"method": saved.method, "states": saved.states, "step": saved.step}
    held["names"] = next(iter(saved.names.values()))
    rest = None if options.neutral is False else options.neutral
    if options.neutral is not None and rest != saved.training.neutral:
        raise InputError("--neutral contradicts the saved fit, whose levels are set. Leave it out.")
    # Pairs are drawn afresh, so there a seed has a use of its own.
    fixed = [name for name in FITTING_OPTIONS if name != "seed" or not vars(options).get("pairs")]
    for name, value in given(options, *fixed).items():
        if value != held.get(name):
            has = f"has {name} {held[name]}" if name in held else f"takes no {name}"
            raise InputError(f"--{name} contradicts the saved fit, which {has}. Leave it out.")


def _asked(ratings: Ratings, options: Namespace) -> outputs.Asked:
    """The windows and times to be labelled, checked before the work of fitting."""
    windows, times = _spans(options.windows), None
    if isinstance(windows, pd.DataFrame):
        ratings.windows(windows)
    lengths = [length for length in (windows, options.changes) if isinstance(length, float)]
    if not lengths:
        _refuse_options(options, ["hop"], "needs --windows SECONDS or --changes")
    for length in lengths:
        ratings.windows(length, options.hop)
    if options.at:
        times = read_side_table(options.at, ["time"], ["recording"], others=True)
        checked_times(times, ratings.extents())
    return outputs.Asked(windows, times)


def convert(options: Namespace) -> None:
    if saved := options.using and bo.load(options.using):
        _refuse_contradicting(saved, options)
    designed = options.groups or options.rater_groups or options.transitions
    if options.these_raters and (saved or options.method != "posterior" or not designed):
        raise InputError("--these-raters needs --method posterior, with groups or --transitions.")
    ratings = _read(options)
    if saved:  # predict would do this too, but after --turns, which must come last.
        steps = saved.training.preparation
        ratings = repeated(ratings, [step for step in steps if step.action != "cut"])
    ratings = _in_turns(ratings, options)
    groups, asked = _groups(options), _asked(ratings, options)
    folder = outputs.folder_for(options, asked, ratings.files)
    ratings.groups(groups)
    print(ratings)
    fit = saved.predict(ratings) if saved else _fit(ratings, groups, options)
    outputs.write_all(fit, asked, options, folder)
    print(fit, folder.summary, sep="\n")
    if groups and (saved or options.method != "posterior"):
        print("Groups are compared only when fitting with --method posterior.")


def demo(options: Namespace) -> None:
    output = options.output or Path("bayesord-demo")
    if not options.output and not os.access(".", os.W_OK):
        output = Path(tempfile.mkdtemp(prefix="bayesord-demo-"))
    simulated = bo.simulate(dimensions=("arousal", "valence"), seed=options.seed)
    groups = {
        name: "odd" if at % 2 == 0 else "even"
        for at, name in enumerate(simulated.ratings.recordings)
    }
    print(f"Simulated {simulated.ratings}")
    folder = OutputFolder(output, "demo")
    with folder.replacing() as scratch:
        write_table(simulated.ratings.to_frame(), scratch / "simulated_ratings.csv")
        table = pd.DataFrame(groups.items(), columns=["recording", "group"])
        write_table(table, scratch / "simulated_groups.csv")
    print(folder.summary)
    for method in "em", "posterior":
        chosen = {"output": output / method, "method": method, "seed": options.seed}
        settings = parser().parse_args(["convert", "-", *(f"--{k}={v}" for k, v in chosen.items())])
        folder = outputs.folder_for(settings, outputs.Asked(), ())
        fit = _fit(simulated.ratings, groups, settings)
        outputs.write_all(fit, outputs.Asked(), settings, folder)
        print("", fit, folder.summary, sep="\n")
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
            options, "turns", "msp", "rate", "smooth", "lag", "reference", "keep_raters"
        ):
            raise InputError(
                "A saved fit is evaluated alone and as it is. To prepare or cut, give the ratings."
            )
        saved = bo.load(options.inputs[0])
        _refuse_contradicting(saved, options)
        tables, files = bo.evaluate(saved, _groups(options)), _named_files(options)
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
    if not options.output:
        print(tables)
        return
    folder = OutputFolder(options.output, "evaluate", files)
    with folder.replacing() as scratch:
        for name, table in tables.items():
            write_table(table, scratch / f"{name}.csv")
    print(tables, folder.summary, sep="\n")


def report(options: Namespace) -> None:
    source = _fit_file(options.fit)
    target = options.output or source.with_name("report.html")
    target = target / "report.html" if target.is_dir() or not target.suffix else target
    refuse_overwriting(target, [source])
    bo.write_report(bo.load(source), target)
    print(f"Wrote to {target.parent}: {target.name}")


def split(options: Namespace) -> None:
    refuse_overwriting(options.output, [options.words])
    words = read_side_table(options.words, ["start", "end"], ["word", "recording", "speaker"])
    segments = bo.split_words(words, options.longest)
    with staged(options.output.parent) as scratch:
        write_table(segments, scratch / options.output.name)
    print(f"Wrote {len(segments):,} segments to {options.output}")


def speech(options: Namespace) -> None:
    module = bo.speech
    if options.apply:
        _refuse_options(options, TRAINING_OPTIONS, "cannot go with --apply, which does not train")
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
    command = "speech --apply" if options.apply else "speech"
    folder = OutputFolder(options.output, command, _named_files(options))
    folder.require_free(["predictions.csv", *([] if options.apply else ["model.safetensors"])])
    with folder.replacing() as scratch:
        if options.apply:
            predictions = module.load_model(options.apply).predict(clips, options.cache)
            write_table(predictions, scratch / "predictions.csv")
        else:
            settings = given(options, *TRAINING_OPTIONS, "cache")
            result, model = module.cross_validate_and_train(clips, **settings)
            for name in "predictions", "folds", "scores":
                write_table(getattr(result, name), scratch / f"{name}.csv")
            bo.plots.predictions(result.predictions).savefig(scratch / "predictions.png", dpi=150)
            model.save(scratch / "model.safetensors")
    if not options.apply:
        print(result)
    print(folder.summary)
