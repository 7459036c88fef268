"""The log files in a folder, and which of them are about one call."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from turnlab.audio.decoding import AUDIO_SUFFIXES
from turnlab.corpus.readers.survey import walk
from turnlab.formats.callers import fold
from turnlab.formats.named_tables import recording_name
from turnlab.formats.source import as_text
from turnlab.formats.turn_texts import LOG_SUFFIXES

#: LiveKit writes this into a folder for each session.
_SESSION_REPORT = "session_report.json"
#: Words that say what a file holds, and not which call it is of.
_KIND = "audio|recording|stereo|events|logs?|traces|metrics|decisions|chat.?history|session.?report"
_KIND_WORDS = re.compile(rf"(?i)^(?:(?:{_KIND})(?:[-_. ]+|$))+|(?:[-_. ]+(?:{_KIND}))+$")


class LogFile(NamedTuple):
    """A file that may be a log."""

    path: Path
    #: Its path below the folder that was given, as messages show it.
    shown: str
    #: The name of the call that its records are about, unless they name another.
    call: str
    #: Where that call lies: its own folder, or the file's folder and then the call's name.
    place: Path

    @property
    def in_calls_folder(self) -> bool:
        """Whether the file's folder holds nothing but one call."""
        return self.place == self.path.parent


def call_name(stem: str) -> str:
    """A file's name without the words that say what it holds. It is empty if there are no others.

    >>> call_name("room7_chat_history"), call_name("room7.wav"), call_name("events")
    ('room7', 'room7', '')
    """
    return _KIND_WORDS.sub("", recording_name(as_text(stem)))


def find(source: Path) -> Iterator[LogFile]:
    """The possible logs below a folder, those beside a recording, or the one file that ``source`` is."""
    source = source.absolute()
    root = source if source.is_dir() else source.parent
    if source.is_dir():
        paths = sorted(path for path in walk(source) if _may_be_log(path))
    elif _is_recording(source) and source.is_file():
        paths = sorted(path for path in root.iterdir() if _may_be_log(path))
    else:
        paths = [source]
    of_one_call = {folder: _holds_one_call(folder) for folder in {path.parent for path in paths}}
    for path in paths:
        shown, name, folder = path.relative_to(root), call_name(path.stem), path.parent.resolve()
        if name and not of_one_call[path.parent]:
            call, place = (shown.parent / name).as_posix(), folder / name
        elif path.parent == root:
            call, place, shown = folder.name, folder, folder.name / shown
        else:
            call, place = shown.parent.as_posix(), folder
        yield LogFile(folder / path.name, shown.as_posix(), as_text(call), place)


def _holds_one_call(folder: Path) -> bool:
    """A LiveKit session's folder does, and so does one with a single recording that no log is named after."""
    paths = list(folder.iterdir()) if folder.is_dir() else []
    if any(path.name == _SESSION_REPORT for path in paths):
        return True
    recordings = [fold(call_name(path.stem)) for path in paths if _is_recording(path)]
    named = {fold(call_name(path.stem)) for path in paths if _may_be_log(path)} - {""}
    return len(recordings) == 1 and recordings[0] not in named


def _is_recording(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES and not path.name.startswith(".")


def _may_be_log(path: Path) -> bool:
    return path.suffix.lower() in LOG_SUFFIXES and not path.name.startswith(".") and path.is_file()


def tails(place: Path) -> list[str]:
    """The ways to name a place, from the most exact to the least.

    >>> tails(Path("/calls/monday/7"))
    ['calls/monday/7', 'monday/7', '7']
    """
    parts = place.parts[1:] if place.is_absolute() else place.parts
    return ["/".join(parts[first:]) for first in range(len(parts))]
