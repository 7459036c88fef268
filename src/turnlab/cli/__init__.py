"""The ``turnlab`` command. ``parser`` declares every flag, and the other modules do the commands' work."""

import atexit
import gc
import importlib
import sys
from collections.abc import Sequence

from turnlab._base.errors import TurnlabError
from turnlab.cli.parser import build_parser

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with the arguments ``argv``, by default those of this process.

    Returns:
        The exit status: 0 on success, 1 if a check or a batch's run failed, 2 on bad input or a failed
        run, and 130 after Ctrl-C.
    """
    # Python's last collection of garbage, on its way out, takes a tenth of a short command's time.
    atexit.register(gc.freeze)
    arguments = build_parser().parse_args(argv)
    module, _, function = vars(arguments).pop("command").partition(":")
    try:
        command = getattr(importlib.import_module(f"turnlab.cli.{module}"), function)
        return int(command(arguments))
    except (TurnlabError, OSError) as error:
        print(f"turnlab: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("turnlab: stopped. Run the same command again to resume.", file=sys.stderr)
        return 130
