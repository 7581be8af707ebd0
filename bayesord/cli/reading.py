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
    add("--time-unit", choices=["s", "ms", "min"], help="where the column's name does not say")
    add("--zero-time", action="store_true", help="start each trace at 0")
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
        "split_by",
        "drop_conflicts",
        "recordings",
        "dimensions",
    )
    chosen = {name: getattr(options, name) for name in names}
    chosen |= {"scale": options.scale and tuple(options.scale), "columns": dict(options.column)}
    return {name: value for name, value in chosen.items() if value is not None}


def read(options: Namespace) -> "Ratings":
    from bayesord.io import read_ratings

    return read_ratings(options.inputs, **settings(options))
