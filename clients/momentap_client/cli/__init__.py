"""The `momentap` command. Each subcommand is a module here with `add_arguments(parser)` and `run(args)`.

Only the chosen subcommand is imported, so that none pays for another's libraries.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from momentap import __version__
from momentap.errors import MomentapError

COMMANDS = {
    "run": "filter recordings or tables and write what is left",
    "live": "identify a loudspeaker-to-microphone path while it plays",
    "serve": "start the service and its dashboard",
    "demo": "race three filters on a simulated room, in the dashboard",
    "design": "recommend taps, step and momentum for your recordings",
    "reproduce": "redraw the papers' results, simulation beside theory",
}
COMPILING = "Compiling for this processor, which takes some seconds. The result is kept for later runs."
INTERRUPTED, PIPE_CLOSED = 130, 141  # What a shell reports for SIGINT and SIGPIPE.


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Parse a command line; the result's `handler` is the subcommand's `run`."""
    parser = argparse.ArgumentParser(
        prog="momentap",
        description="Streaming adaptive filters that need no tuning and say whether they work.",
        epilog="`momentap COMMAND --help` lists a command's options.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"momentap {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if argv and argv[0] == name:
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(command=name, handler=module.run)
            # Intermixed, so that `run X -o OUT D` finds its optional second file.
            return command.parse_intermixed_args(argv[1:])
    return parser.parse_args(argv or ["--help"])


def _configure(stream: object, encoding: str | None = None, errors: str | None = None) -> None:
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(encoding=encoding, errors=errors)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. A failure that the user can mend is one line on standard error, not a traceback."""
    for stream in (sys.stdout, sys.stderr):
        _configure(stream, errors="replace")  # An encoding such as cp1252 has no Greek letters or bars.
    try:
        args = parse(sys.argv[1:] if argv is None else argv)
        if getattr(args, "json", False):
            _configure(sys.stdout, encoding="utf-8")
        from momentap.jit.notice import on_first_compile  # Loads numba, which --help need not.

        with on_first_compile(lambda: print(COMPILING, file=sys.stderr)):
            return int(args.handler(args))
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output again at exit, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (MomentapError, OSError, MemoryError) as error:
        message = str(error)
        if isinstance(error, MemoryError):
            message = "there is not enough memory for this filter: give fewer --taps, or another --rule"
        if isinstance(error, OSError) and error.filename is not None:
            message = f"{error.filename}: {error.strerror}"
        print(f"momentap: error: {message}", file=sys.stderr)
        return 1
