"""What a user's folder holds: its calls, each with its audio and label files. Nothing is decoded."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from turnlab import formats
from turnlab._base.errors import TurnlabError
from turnlab.audio.reader import Track, open_audio
from turnlab.corpus.readers import pairing
from turnlab.corpus.readers.pairing import fold, name_of
from turnlab.formats import run_folder
from turnlab.formats.table import TABLE_SUFFIXES

AUDIO_SUFFIXES = frozenset([".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".sph"])
_UNREADABLE_SUFFIXES = frozenset([".m4a", ".aac", ".mp4", ".webm", ".wma", ".amr", ".gsm"])
MOST_FILES = 1_000_000
LARGEST_AUDIO = 20_000_000_000
LONGEST_CALL = 8 * 3600
RATES = (8_000, 192_000)
_CHANNELS = {"0": 0, "left": 0, "1": 1, "right": 1}
#: Files with these names hold the labels of many calls.
_COMMON_LABELS = ("segments", "words", "labels", "transcripts")
_DOCUMENTS = ("readme", "licen", "notice", "copying")


@dataclass
class Call:
    """``audio`` is the caller's track and then the agent's, or one mono mix, or empty.

    ``labels`` gives for each file the party whom it is about, or None if it is about both.
    """

    name: str
    audio: list[Track] = field(default_factory=list)
    labels: dict[Path, str | None] = field(default_factory=dict)
    duration: float = 0.0
    sample_rate: int | None = None
    codec: str | None = None
    #: The folder in which the call's files lie, as it was reached from the source.
    folder: Path = Path()


@dataclass
class Folder:
    calls: list[Call] = field(default_factory=list)
    calls_tables: list[Path] = field(default_factory=list)
    common_labels: list[Path] = field(default_factory=list)
    unused: list[Path] = field(default_factory=list)


def channel_of(caller: object) -> int | None:
    """The channel that ``caller`` names, or None if it is a speaker's name or absent."""
    return _CHANNELS.get(fold(caller))


def survey(source: Path, caller: str | None, reject: Callable[[TurnlabError], None]) -> Folder:
    """``source`` is a folder or one file. ``reject`` is given the error of each unusable recording."""
    root = source if source.is_dir() else source.parent
    paths = sorted(_walk(source)) if source.is_dir() else [source]
    recordings = [path for path in paths if path.suffix.lower() in AUDIO_SUFFIXES | _UNREADABLE_SUFFIXES]
    if recordings and not source.is_dir():
        paths += sorted(path for path in root.iterdir() if path != source and path.stem == source.stem)
    found = Folder(calls=_recorded_calls(recordings, root, caller, reject))
    candidates = []
    for path in paths:
        name, suffix = fold(path.stem), path.suffix.lower()
        if suffix not in formats.SUFFIXES or name.startswith(_DOCUMENTS):
            continue
        if name == "calls" and suffix in TABLE_SUFFIXES and source.is_dir():
            if found.calls_tables:
                raise TurnlabError(f"{found.calls_tables[0]} and {path} are both calls tables. Keep one.")
            found.calls_tables.append(path)
        else:
            candidates.append(path)
    if recordings:
        _attach_labels(found, candidates, root)
    else:
        labels = [path for path in candidates if path == source or _is_labels(path)]
        pairs, single = _pair(labels, root, caller)
        found.calls = [Call(pair.name, labels={pair.caller: "caller", pair.agent: "agent"}) for pair in pairs]
        found.common_labels, found.unused = single, sorted(set(candidates) - set(labels))
    return found


def _walk(folder: Path) -> Iterator[Path]:
    count = 0
    for parent, folders, names in os.walk(folder):
        if {run_folder.MANIFEST, run_folder.NOTEBOOK} <= set(names) or run_folder.LOCK in names:
            folders.clear()  # A run that was written among the calls.
            continue
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        if (count := count + len(names)) > MOST_FILES:
            raise TurnlabError(f"{folder} is past the limit of {MOST_FILES:,} files. Name a part of it.")
        yield from (Path(parent, name) for name in names if not name.startswith((".", "~$")))


def _pair(paths: list[Path], root: Path, caller: str | None) -> tuple[list[pairing.Pair], list[Path]]:
    if channel_of(caller) is None:
        return pairing.pair_up(paths, root, caller)
    # A channel number is about stereo files, unless the names hold nothing better.
    pairs, rest = pairing.pair_up(paths, root, None)
    return (pairs, rest) if pairs else pairing.pair_up(paths, root, caller)


def _recorded_calls(
    paths: list[Path], root: Path, caller: str | None, reject: Callable[[TurnlabError], None]
) -> list[Call]:
    opened: dict[Path, Call] = {}
    for path in paths:
        try:
            opened[path] = _open(path, name_of(path, root))
        except TurnlabError as error:
            reject(error)
    pairs, _ = _pair([path for path, call in opened.items() if len(call.audio) == 1], root, caller)
    calls = []
    for pair in pairs:
        own, other = opened.pop(pair.caller), opened.pop(pair.agent)
        duration = max(own.duration, other.duration)
        calls.append(Call(pair.name, own.audio + other.audio, {}, duration, own.sample_rate, own.codec))
    calls += opened.values()
    _shorten_names(calls)
    return sorted(calls, key=lambda call: call.name)


def _open(path: Path, name: str) -> Call:
    if path.suffix.lower() in _UNREADABLE_SUFFIXES:
        raise TurnlabError(f"{path} cannot be read: convert it to WAV, FLAC, Ogg Opus or MP3.")
    if path.exists() and path.stat().st_size > LARGEST_AUDIO:
        raise TurnlabError(f"{path} is past the limit of {LARGEST_AUDIO / 1e9:g} GB for a recording.")
    with open_audio(path) as sound:
        rate, channels, duration = sound.samplerate, sound.channels, sound.frames / sound.samplerate
        codec = sound.subtype.lower()
    if not duration:
        raise TurnlabError(f"{path} holds no sound.")
    if duration > LONGEST_CALL:
        raise TurnlabError(f"{path} is past the limit of {LONGEST_CALL // 3600} hours for a call. Split it.")
    if not RATES[0] <= rate <= RATES[1]:
        raise TurnlabError(f"{path} is sampled at {rate:,} Hz, outside {RATES[0]:,} to {RATES[1]:,} Hz.")
    if channels > 2:
        raise TurnlabError(f"{path} has {channels} channels. Export the caller's and the agent's alone.")
    return Call(
        name, [Track(path.resolve(), channel) for channel in range(channels)], {}, duration, rate, codec
    )


def _shorten_names(calls: list[Call]) -> None:
    """A call is named without its folders, unless it takes them to tell two calls apart."""
    short = [call.name.rpartition("/")[2] for call in calls]
    if len({fold(name) for name in short}) == len(calls):
        for call, name in zip(calls, short, strict=True):
            call.name = name
    seen: dict[str, Call] = {}
    for call in calls:
        if (first := seen.setdefault(fold(call.name), call)) is not call:
            raise TurnlabError(
                f"{first.audio[0].path} and {call.audio[0].path} are both the call {call.name!r}. Keep one."
            )


def _attach_labels(found: Folder, paths: list[Path], root: Path) -> None:
    """A label file belongs to the call, or to the party's recording, that has its name."""
    owners: dict[str, list[tuple[Call, str | None]]] = {}
    for call in found.calls:
        owners.setdefault(fold(call.name), []).append((call, None))
        if len({track.path for track in call.audio}) == 2:
            for track, party in zip(call.audio, ("caller", "agent"), strict=True):
                for name in {fold(track.path.stem), fold(track.path.with_suffix(""))}:
                    owners.setdefault(name, []).append((call, party))
    calls = {fold(call.name): call for call in found.calls}
    for pair in pairing.pair_up(paths, root, None)[0]:
        if named := calls.get(fold(pair.name.rpartition("/")[2])):
            for path, party in ((pair.caller, "caller"), (pair.agent, "agent")):
                owners.setdefault(fold(path.stem), [(named, party)])
    for path in paths:
        stem = path.resolve().with_suffix("")
        # Transcribers often keep the recording's ending: call.wav.json.
        bare = formats.named_tables.recording_name(path.stem)
        matches = (owners.get(fold(name), []) for name in (stem, name_of(path, root), path.stem, bare))
        owner = next((match[0] for match in matches if len(match) == 1), None)
        if owner and _is_labels(path):
            owner[0].labels[path] = owner[1]
        elif (fold(path.stem) in _COMMON_LABELS or path.suffix.lower() == ".rttm") and _is_labels(path):
            found.common_labels.append(path)
        else:
            found.unused.append(path)


def _is_labels(path: Path) -> bool:
    """A .json or .txt file beside a recording is as often a note about it."""
    try:
        formats.detect_format(path)
    except TurnlabError:
        return False
    return True
