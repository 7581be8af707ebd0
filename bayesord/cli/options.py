"""The commands and their options."""

from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from bayesord.cli import reading


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        import bayesord

        print(f"bayesord {bayesord.__version__}")
        parser.exit()


def _lag(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise ArgumentTypeError("expected seconds or auto") from None


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**63:
        raise ArgumentTypeError("expected a whole number from 0")
    return int(text)


def _windows(text: str) -> float | Path:
    try:
        return float(text)
    except ValueError:
        return Path(text)


def _reading(command: ArgumentParser) -> None:
    reading.add_options(command)
    add = command.add_argument_group("preparation, in this order").add_argument
    add(
        "--rate",
        type=float,
        metavar="HZ",
        help="resample; for input with no times, also its rate unless --frame-rate is given",
    )
    add("--smooth", type=float, metavar="SECONDS", help="moving average")
    add(
        "--lag",
        type=_lag,
        metavar="SECONDS|auto",
        help="shift ratings earlier; auto aligns the raters",
    )
    add(
        "--reference",
        metavar="INPUT",
        help="a true signal, from which each rater's absolute lag is found",
    )
    add(
        "--keep-raters",
        type=int,
        metavar="K",
        help="as in the paper: keep each recording's K most agreeing raters",
    )
    add(
        "--turns",
        type=_windows,
        metavar="SECONDS|FILE",
        help="cut into turns: recording,start,end[,turn,category,agreement]",
    )


def _fitting(command: ArgumentParser) -> None:
    add = command.add_argument_group("fitting").add_argument
    add("--method", choices=["em", "paper", "posterior"], help="default: em")
    add("--states", type=int, metavar="N", help="default: 3")
    add("--names", nargs="+", metavar="NAME", help="the states' names, lowest first")
    add("--groups", type=Path, metavar="FILE", help="a table of recording,group to compare")
    add("--rater-groups", type=Path, metavar="FILE", help="posterior: a table of rater,group")
    add("--transitions", metavar="FORMULA", help="posterior: such as '~ condition * loudness'")
    add(
        "--covariates",
        type=Path,
        nargs="+",
        action="extend",
        metavar="FILE",
        help="posterior: tables keyed by recording, by rater, or by recording,time",
    )
    add("--seed", type=_seed, metavar="N", help="default: 0")
    add("--decoder", choices=["viterbi", "marginal", "threshold"], help="paper: default viterbi")
    add("--step", type=float, metavar="SECONDS", help="posterior: the model's time step, default 1")
    for name in "draws", "tune", "chains":
        add(f"--{name}", type=int, metavar="N", help="posterior: as in PyMC")


def _writing(command: ArgumentParser) -> None:
    add = command.add_argument_group("writing").add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIR")
    add(
        "--format",
        nargs="+",
        type=str.lower,
        choices=["csv", "parquet", "eaf", "textgrid"],
        default=["csv"],
        help="tables as csv or parquet, labels also as tiers; default: csv",
    )
    add(
        "--windows",
        type=_windows,
        metavar="SECONDS|FILE",
        help="also write labels for windows, or for a table of recording,start,end",
    )
    add("--hop", type=float, metavar="SECONDS", help="between windows' starts, and changes' too")
    add("--at", type=Path, metavar="FILE", help="also write the consensus at each recording,time")
    add(
        "--changes",
        nargs="?",
        type=float,
        const=3.0,
        metavar="SECONDS",
        help="also write whether the rating goes up or down within this long; default: 3",
    )
    add(
        "--these-raters",
        action="store_true",
        help="posterior: write effects and comparisons for these raters, not raters in general",
    )
    add("--pairs", action="store_true", help="also write relative labels for pairs of windows")
    add("--runs", action="store_true", help="also write runs of one label")
    add("--no-report", action="store_true", help="leave out report.html")


def _speech(command: ArgumentParser) -> None:
    add = command.add_argument
    add("source", type=Path, help="a saved fit, or a table of file,target[,start,end,speaker]")
    add("-o", "--output", type=Path, required=True, metavar="DIR")
    add("--audio", metavar="DIR|PATTERN", help="with a fit: the recordings' audio")
    add(
        "--target",
        help="with a fit: soft (default), hard, fused or merged; with a table: its column",
    )
    add("--dimension", help="with a fit: default arousal")
    add("--windows", type=_windows, metavar="SECONDS|FILE", help="with a fit: the clips")
    add("--model", choices=["mfcc", "wav2vec"], help="default: mfcc")
    add("--encoder", metavar="NAME|DIR", help="default: facebook/wav2vec2-large-xlsr-53")
    add("--by", metavar="COLUMN", help="leave out one of these; default: speaker, else recording")
    add("--epochs", type=int, metavar="N", help="at most; default: 40")
    add(
        "--cache", type=Path, metavar="DIR", help="for wav2vec features; default: ~/.cache/bayesord"
    )
    add("--seed", type=_seed, metavar="N", help="default: 0")
    add(
        "--apply",
        type=Path,
        metavar="MODEL",
        help="predict the clips with this saved model instead of training",
    )


def parser() -> ArgumentParser:
    top = ArgumentParser("bayesord", description="Ordinal labels from continuous emotion ratings.")
    top.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subcommands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, about: str, *groups: Any) -> Any:
        added = subcommands.add_parser(name, help=about, description=about)
        for add_options in groups:
            add_options(added)
        added.add_argument("--threads", type=int, metavar="N", help="default: all cores")
        return added.add_argument

    add = command("demo", "convert simulated ratings by EM and by the posterior")
    add("-o", "--output", type=Path, metavar="DIR", help="default: bayesord-demo")
    add("--seed", type=_seed, default=0, metavar="N")
    command("inspect", "show what is understood of the input, without fitting", _reading)
    add = command("convert", "convert ratings to ordinal labels", _reading, _fitting, _writing)
    add("--using", type=Path, metavar="FIT", help="label with this saved fit instead of fitting")
    add = command(
        "evaluate",
        "score the consensus and the labels, of a saved fit or of ratings",
        _reading,
        _fitting,
    )
    add(
        "--msp",
        nargs=2,
        type=Path,
        metavar=("TIME_LABELS", "LABELS_CSV"),
        help="take turns and categories from the MSP corpora",
    )
    add("-o", "--output", type=Path, metavar="DIR", help="also write each table as CSV")
    add = command("report", "write the HTML report of a saved fit")
    add("fit", type=Path, help="fit.nc, or its folder")
    add("-o", "--output", type=Path, metavar="FILE", help="default: report.html beside the fit")
    add = command("split", "split timed words into segments to be rated")
    add("words", type=Path, help="a table of word,start,end[,recording,speaker]")
    add("-o", "--output", type=Path, required=True, metavar="FILE")
    add("--longest", type=float, default=3.0, metavar="SECONDS", help="default: 3")
    command("speech", "cross-validate and train a speech baseline, or apply one", _speech)
    return top


def given(options: Namespace, *names: str) -> dict[str, Any]:
    """The options that the user set, so that defaults stand once, in the API."""
    return {name: value for name in names if (value := getattr(options, name)) is not None}
