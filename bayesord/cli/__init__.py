"""The command line: parse, call the API, print."""

import gc
import io
import sys
import warnings
from collections.abc import Sequence

from bayesord.caches import redirect_unwritable_caches
from bayesord.cli.options import parser
from bayesord.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name must not stop a narrow console.
        sys.stdout.reconfigure(errors="backslashreplace")
    options = parser().parse_args(arguments)
    redirect_unwritable_caches()
    try:
        import bayesord as bo
        from bayesord.cli import commands

        bo.set_threads(options.threads)
        # The summary lists failed checks, so their warning would only repeat it.
        with warnings.catch_warnings(action="ignore", category=bo.CheckWarning):
            getattr(commands, options.command)(options)
    except (InputError, ModuleNotFoundError) as error:
        print(f"bayesord: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("bayesord: interrupted; earlier output is unchanged.", file=sys.stderr)
        return 130
    return 0


def run() -> None:
    """The program. On small files much of its time would go to the collector scanning imports."""
    gc.set_threshold(200_000)
    status = main()
    if "torch" not in sys.modules:  # Its bindings report leaks unless they are collected.
        gc.freeze()
    sys.exit(status)
