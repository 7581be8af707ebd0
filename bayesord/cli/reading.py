"""The options that say how input is read."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayesord.ratings import Ratings


def _assignment(text: str) -> tuple[str, str]:
    role, equals, name = text.partition("=")
    if not equals:
        raise ArgumentTypeError("expected ROLE=NAME, such as time=Sekunden")
    return role, name


def _neutral(text: str) -> float | bool:
    try:
        return False if text.casefold() in ("none", "off") else float(text)
    except ValueError:
        raise ArgumentTypeError("expected a number or none") from None


def add_options(command: ArgumentParser) -> None:
    command.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="files, folders, globs, or patterns such as '{recording}_{rater}.csv'",
    )
    add = command.add_argument_group("reading").add_argument
    add(
        "--scale", nargs=2, type=float, metavar=("LOW", "HIGH"), help="the ends of the rating scale"
    )
    add(
        "--neutral",
        type=_neutral,
        metavar="VALUE|none",
        help="the resting value, at which the middle state is fixed; default: found in the data",
    )
    add(
        "--relative",
        action=BooleanOptionalAction,
        help="values compare only within a trace; default: only in PAGAN's unbounded modes",
    )
    add("--categories", nargs="+", metavar="WORD", help="ordered words, lowest first")
    add(
        "--column",
        action="append",
        type=_assignment,
        default=[],
        metavar="ROLE=NAME",
        help="your name for recording, rater, dimension, time, start, end or value",
    )
    add(
        "--time-unit",
        choices=["s", "ms", "min", "frames"],
        help="where the column's name does not say",
    )
    add(
        "--frame-rate",
        type=float,
        metavar="HZ",
        help="of rows with no times, frame numbers or timecodes; default: --rate",
    )
    add(
        "--zero-time",
        action=BooleanOptionalAction,
        help="start each trace at 0; or keep the times of raters who never overlap",
    )
    add(
        "--hold",
        action=BooleanOptionalAction,
        help="a value stands until the next row; default: in logs with a row for each change",
    )
    add("--missing", nargs="+", default=[], metavar="CODE", help="values that mean no rating")
    add("--ignore", nargs="+", default=[], metavar="COLUMN", help="columns or tiers to leave out")
    add(
        "--split-by",
        nargs="+",
        default=[],
        metavar="COLUMN",
        help="columns that divide a recording",
    )
    add(
        "--drop-conflicts",
        action="store_true",
        help="leave out a rater's overlapping segments that disagree",
    )
    add("--recordings", nargs="+", default=[], metavar="NAME", help="read only these")
    add("--dimensions", nargs="+", default=[], metavar="NAME", help="read only these")


def settings(options: Namespace) -> dict[str, Any]:
    """The arguments of `read_ratings` that the user set."""
    names = (
        "neutral",
        "relative",
        "categories",
        "time_unit",
        "zero_time",
        "hold",
        "missing",
        "ignore",
        "split_by",
        "drop_conflicts",
        "recordings",
        "dimensions",
    )
    chosen = {name: getattr(options, name) for name in names}
    chosen |= {"scale": options.scale and tuple(options.scale), "columns": dict(options.column)}
    chosen["rate"] = options.frame_rate
    return {name: value for name, value in chosen.items() if value is not None}


def read(options: Namespace) -> "Ratings":
    """--rate resamples. Input with no times has no other rate, so there it is the rows' rate."""
    from bayesord.io import read_ratings
    from bayesord.io.request import NeedsRate

    try:
        return read_ratings(options.inputs, **settings(options))
    except NeedsRate:
        if options.rate is None:
            raise
    return read_ratings(options.inputs, **settings(options), rate=options.rate)
