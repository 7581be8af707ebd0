"""The command line: parse, call the API, print."""

import io
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

from bayesord import collector
from bayesord.cli.options import parser
from bayesord.errors import InputError
from bayesord.threads import Terminated, interruptible

# Exit statuses. A shell gives 128 plus the signal's number for SIGINT and SIGPIPE.
REFUSED, INTERRUPTED, PIPE_CLOSED = 2, 130, 141


def _carry_out(options: Namespace) -> None:
    import bayesord as bo
    from bayesord.cli import commands

    bo.set_threads(options.threads)
    # The summary lists failed checks, so their warning would only repeat it.
    with warnings.catch_warnings(action="ignore", category=bo.CheckWarning):
        getattr(commands, options.command)(options)
    sys.stdout.flush()


def _stop(reason: object, status: int = REFUSED) -> int:
    print(f"bayesord: {reason}", file=sys.stderr)
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name must not stop a narrow console.
        sys.stdout.reconfigure(errors="backslashreplace")
    options = parser().parse_args(arguments)
    try:
        with interruptible():
            _carry_out(options)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        return PIPE_CLOSED
    except (InputError, ModuleNotFoundError, OSError) as error:
        return _stop(error)
    except MemoryError:
        return _stop("out of memory. Use a lower --rate, or one dimension at a time.")
    except KeyboardInterrupt:
        return _stop("interrupted; no file is left half written.", INTERRUPTED)
    except Terminated as ended:
        return _stop(f"ended by {ended.signal.name}; no file is left half written.", ended.status)
    return 0


def run() -> None:
    """The program."""
    collector.scan_rarely()
    try:
        sys.exit(main())
    finally:
        try:
            sys.stdout.flush()
        except OSError:  # Python would try again at exit, and print a complaint.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        collector.skip_last_scan()
