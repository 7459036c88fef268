"""The command's subcommands and flags, as its help shows them to a user."""

import contextlib
import io
import os
import re
from unittest import mock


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


def describe(command="turnlab"):
    """The arguments of ``command`` and of every subcommand below it."""
    text = _help(command)
    found = {command: _arguments(command, text)}
    if re.search(r"\.\.\.$", text.split("\n\n")[0]):
        for name in re.findall(r"^    ([a-z][\w-]*)", text, re.MULTILINE):
            found |= describe(f"{command} {name}")
    return found


def _help(command):
    with mock.patch.dict(os.environ, {"COLUMNS": "1000", "NO_COLOR": "1"}):
        status, printed = turnlab(*command.split()[1:], "--help")
    return printed if status == 0 else None


def _arguments(command, text):
    """How many values each flag takes, which flags are required, and how many positional arguments."""
    flags = {}
    for invocation in re.findall(r"^  (-\S+(?: \S+)*)", text, re.MULTILINE):
        spellings = invocation.split(", ")
        flags |= {spelling.split()[0]: len(spellings[-1].split()) - 1 for spelling in spellings}
    usage = text.split("\n\n")[0].partition(command)[2]
    optional = r"\[(?:[^\[\]]|\[[^\[\]]*\])*\]"
    bracketed, usage = re.findall(optional, usage), re.sub(optional, "", usage)
    required = [word for word in usage.split() if word in flags]
    words = [word for word in usage.split() if word != "..."]
    least = len(words) - sum(1 + flags[flag] for flag in required)
    most = least + sum(not group.startswith("[-") for group in bracketed)
    return {"flags": flags, "required": required, "least": least, "most": most}


def breaks(recorded):
    """Each way in which today's command would refuse a command line of the release."""
    for command, old in recorded.items():
        if (text := _help(command)) is None:
            yield f"{command} is gone"
            continue
        new = _arguments(command, text)
        for flag, values in old["flags"].items():
            if flag not in new["flags"]:
                yield f"{command} {flag} is gone"
            elif new["flags"][flag] != values:
                yield f"{command} {flag} takes {new['flags'][flag]} values, and took {values}"
        for flag in new["required"]:
            if flag not in old["required"]:
                yield f"{command} {flag} is newly required"
        if new["least"] > old["least"] or new["most"] < old["most"]:
            yield f"{command} takes another number of arguments"
