"""The command line. Commands import what they need when they run, so that `--help` stays quick."""

import atexit
import gc
import sys

from sandhost.errors import SandhostError
from sandhost.util.text import one_line


def _run() -> None:
    try:
        from sandhost.cli.group import cli

        cli(prog_name="sandhost")
    except (SandhostError, OSError):
        raise
    except Exception:
        from sandhost.cli.rescue import rescue
        from sandhost.packages import broken_packages

        if not (broken := list(broken_packages())):
            raise
        rescue(sys.argv[1:], broken)


def main() -> None:
    # Python would otherwise search all its objects for garbage as it exits, which takes a tenth of a short command.
    atexit.register(gc.freeze)
    try:
        _run()
    except SandhostError as error:
        sys.exit(one_line(f"sandhost: {error}"))
    except OSError as error:
        sys.exit(one_line(f"sandhost: {error.filename}: {error.strerror}" if error.filename else f"sandhost: {error}"))
