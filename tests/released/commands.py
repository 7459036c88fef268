"""The command, as a user runs it."""

import contextlib
import io


def turnlab(*arguments):
    """Run the command in this process. Returns its exit status and all that it printed."""
    from turnlab import cli

    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        try:
            status = cli.main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code or 0
    return status, printed.getvalue()


def succeed(*arguments):
    status, printed = turnlab(*arguments)
    assert status == 0, printed
