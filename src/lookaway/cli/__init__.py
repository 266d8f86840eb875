"""The command line: argument parsing and terminal output."""

import signal
import sys

from lookaway.errors import LookawayError, UsageError


def main() -> None:
    """Run the command line. The exit status is 1 for a failure, 2 for a usage error and 130 for an interruption."""
    # SIGTERM and SIGHUP run the same cleanup as Ctrl-C. A signal that is ignored, as under nohup, stays ignored.
    for signal_number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, signal.default_int_handler)
    try:
        from lookaway.cli.commands import app

        app(prog_name="lookaway")
    except KeyboardInterrupt:
        sys.exit(130)
    except LookawayError as error:
        from lookaway.cli.terminal import print_error

        for line in str(error).splitlines():
            print_error(line)
        sys.exit(2 if isinstance(error, UsageError) else 1)
