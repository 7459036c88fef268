"""What a user's folder holds: its calls, each with its audio and label files."""

import contextlib
import dataclasses
import os
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from turnlab import formats
from turnlab._base.errors import TurnlabError
from turnlab.audio import recording
from turnlab.audio.decoding import AUDIO_SUFFIXES
from turnlab.audio.reader import Track, side_by_side
from turnlab.corpus.readers import pairing
from turnlab.corpus.readers.pairing import name_of
from turnlab.formats import run_folder
from turnlab.formats.callers import fold
from turnlab.formats.table import TABLE_SUFFIXES

MOST_FILES = 1_000_000
LARGEST_AUDIO = 20_000_000_000
RATES = (8_000, 192_000)
_CHANNELS = {"0": 0, "left": 0, "1": 1, "right": 1}
#: Files with these names hold the labels of many calls.
_COMMON_LABELS = ("segments", "words", "labels", "transcripts")
_DOCUMENTS = ("readme", "licen", "notice", "copying")
#: LiveKit writes this beside the recording, in a folder for each session.
_SESSION_REPORT = "session_report.json"
#: Two files of one call differ by at most this many seconds in length.
_SAME_LENGTH = 1.0
#: Two files whose containers start further apart than this do not share a clock.
_LARGEST_OFFSET = 3600.0
_LOSSLESS = ("pcm", "float", "double", "flac", "alac")


@dataclass
class Call:
    """``audio`` is the caller's track and then the agent's, or one mono mix, or empty.

    ``labels`` gives for each file the party whom it is about, or None if it is about both.
    ``duration`` is 0 until ``measure`` has read the audio.
    """

    name: str
    audio: list[Track] = field(default_factory=list)
    labels: dict[Path, str | None] = field(default_factory=dict)
    duration: float = 0.0
    sample_rate: int | None = None
    codec: str | None = None
    #: The folder in which the call's files lie, as it was reached from the source.
    folder: Path = Path()
    #: The call's audio files that are not used: a mix beside its tracks, or the same in another format.
    spares: list[Path] = field(default_factory=list)

    def measure(self) -> None:
        """Set ``duration`` from what the files hold, which may take decoding them."""
        ends = [track.offset + recording.measure(track.path).seconds for track in self.audio]
        self.duration = max(ends, default=0.0)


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
    recordings = [path for path in paths if path.suffix.lower() in AUDIO_SUFFIXES]
    if recordings and not source.is_dir():
        paths += sorted(path for path in root.iterdir() if path != source and path.stem == source.stem)
    found = Folder(calls=_recorded_calls(recordings, root, caller, reject))
    candidates = []
    calls_tables: dict[Path, Path] = {}
    for path in paths:
        name, suffix = fold(path.stem), path.suffix.lower()
        if suffix not in formats.SUFFIXES or name.startswith(_DOCUMENTS):
            continue
        if name == "calls" and suffix in TABLE_SUFFIXES and source.is_dir():
            if (first := calls_tables.setdefault(path.parent, path)) != path:
                raise TurnlabError(f"{first} and {path} are both calls tables. Keep one.")
        elif not (recordings and path.name == _SESSION_REPORT):
            candidates.append(path)
    found.calls_tables = list(calls_tables.values())
    if recordings:
        _attach_labels(found, candidates, root)
    else:
        labels = [path for path in candidates if path == source or _is_labels(path)]
        pairs, single = _pair(labels, root, caller)
        found.calls = [
            Call(pair.name, labels={pair.caller: "caller", pair.agent: "agent"}, folder=_folder_of(pair))
            for pair in pairs
        ]
        found.common_labels, found.unused = single, sorted(set(candidates) - set(labels))
    return found


def _walk(source: Path) -> Iterator[Path]:
    """The files below ``source``. Linked folders come last, and no folder is entered twice."""
    home = source.resolve()
    # A link back to a folder above the source would bring in everything beside it.
    seen, waiting, count = set(home.parents), deque([source]), 0
    while waiting:
        for parent, folders, names in os.walk(waiting.popleft()):
            real = Path(parent).resolve()
            is_run = {run_folder.MANIFEST, run_folder.NOTEBOOK} <= set(names) or run_folder.LOCK in names
            if real in seen or is_run:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
            waiting.extend(Path(parent, name) for name in folders if Path(parent, name).is_symlink())
            if (count := count + len(names)) > MOST_FILES:
                raise TurnlabError(f"{source} is past the limit of {MOST_FILES:,} files. Name a part of it.")
            yield from (Path(parent, name) for name in names if not name.startswith((".", "~$")))


def _pair(paths: list[Path], root: Path, caller: str | None) -> tuple[list[pairing.Pair], list[Path]]:
    if channel_of(caller) is None:
        return pairing.pair_up(paths, root, caller)
    # A channel number is about stereo files, unless the names hold nothing better.
    pairs, rest = pairing.pair_up(paths, root, None)
    return (pairs, rest) if pairs else pairing.pair_up(paths, root, caller)


def _folder_of(pair: pairing.Pair) -> Path:
    return Path(os.path.commonpath([pair.caller.parent, pair.agent.parent]))


def _recorded_calls(
    paths: list[Path], root: Path, caller: str | None, reject: Callable[[TurnlabError], None]
) -> list[Call]:
    opened: dict[Path, Call] = {}
    unreadable: dict[Path, TurnlabError] = {}
    for path in paths:
        try:
            opened[path] = _from_header(path, name_of(path, root))
        except TurnlabError as error:
            unreadable[path] = error
    _keep_one_format(opened)
    calls = []
    for pair in _track_pairs(opened, root, caller):
        calls.append(_paired(pair, opened.pop(pair.caller), opened.pop(pair.agent)))
    _set_mixes_aside(calls, opened, unreadable, root)
    for refusal in unreadable.values():
        reject(refusal)
    calls += opened.values()
    _name_sessions(calls)
    _shorten_names(calls)
    return sorted(calls, key=lambda call: call.name)


def open_call(path: Path, name: str) -> Call:
    """One recording as a call, with a track for each channel and its true length.

    Raises:
        TurnlabError: If the file is not audio, holds no sound, or is past a limit.
    """
    call = _from_header(path, name)
    call.measure()
    return call


def _from_header(path: Path, name: str) -> Call:
    if path.exists() and path.stat().st_size > LARGEST_AUDIO:
        raise TurnlabError(f"{path} is past the limit of {LARGEST_AUDIO / 1e9:g} GB for a recording.")
    header = recording.read_header(path)
    rate, channels = header.sample_rate, header.channels
    if not RATES[0] <= rate <= RATES[1]:
        raise TurnlabError(f"{path} is sampled at {rate:,} Hz, outside {RATES[0]:,} to {RATES[1]:,} Hz.")
    if channels > 2:
        raise TurnlabError(f"{path} has {channels} channels. Export the caller's and the agent's alone.")
    tracks = [Track(path.resolve(), channel) for channel in range(channels)]
    return Call(name, tracks, sample_rate=rate, codec=header.codec, folder=path.parent)


def _same_length(one: Call, other: Call) -> bool:
    try:
        one.measure()
        other.measure()
    except TurnlabError:  # It is raised again when the call is read.
        return False
    return abs(one.duration - other.duration) <= _SAME_LENGTH


def _keep_one_format(opened: dict[Path, Call]) -> None:
    """Of call.wav and call.mp3, keep the one with more channels, and else the lossless one."""

    def quality(path: Path) -> tuple[int, bool]:
        return len(opened[path].audio), str(opened[path].codec).startswith(_LOSSLESS)

    best: dict[str, Call] = {}
    for path in sorted(opened, key=quality, reverse=True):
        kept = best.setdefault(fold(opened[path].name), opened[path])
        if kept is not opened[path] and _same_length(kept, opened[path]):
            kept.spares.append(path)
            del opened[path]


def _track_pairs(opened: dict[Path, Call], root: Path, caller: str | None) -> list[pairing.Pair]:
    """The files that hold a party each. WebRTC recorders write one voice on both channels."""
    pairs, single = _pair([path for path, call in opened.items() if len(call.audio) == 1], root, caller)
    stereo = [path for path, call in opened.items() if len(call.audio) == 2]
    # Stereo files are calls of their own unless they prove otherwise, whatever their names.
    with contextlib.suppress(TurnlabError):
        for pair in _pair(single + stereo, root, caller)[0]:
            if _is_one_voice(opened[pair.caller]) and _is_one_voice(opened[pair.agent]):
                pairs.append(pair)
    return pairs


def _is_one_voice(call: Call) -> bool:
    if len(call.audio) == 1:
        return True
    try:
        return all(
            np.square(block[:, 0] - block[:, 1]).sum() <= 0.01 * np.square(block).sum()
            for block in side_by_side(call.audio, call.sample_rate or RATES[0])
        )
    except TurnlabError:  # It is raised again when the call is read.
        return False


def _paired(pair: pairing.Pair, caller: Call, agent: Call) -> Call:
    """Matroska and MP4 files say when they start, so a party who joined later keeps their place."""
    starts = [recording.read_header(path).start for path in (pair.caller, pair.agent)]
    if max(starts) - min(starts) > _LARGEST_OFFSET:
        starts = [0.0, 0.0]
    tracks = [
        dataclasses.replace(party.audio[0], offset=round(start - min(starts), 6))
        for party, start in zip((caller, agent), starts, strict=True)
    ]
    spares = caller.spares + agent.spares
    return dataclasses.replace(caller, name=pair.name, audio=tracks, folder=_folder_of(pair), spares=spares)


def _set_mixes_aside(
    paired: list[Call], opened: dict[Path, Call], unreadable: dict[Path, TurnlabError], root: Path
) -> None:
    """Move to a call's spares the files that hold it again, where its two channels are known already.

    Such a file has the call's name, alone or with a word like "merged". With any other word added, it must
    also be as long as the call.
    """

    def key(name: str) -> str:
        return fold(name or root.resolve().name)

    pairs = {key(call.name): call for call in paired}
    stereo = {
        key(pairing.without_mix_names(call.name)): call for call in opened.values() if len(call.audio) == 2
    }
    for path in [*opened, *unreadable]:
        name, own = name_of(path, root), opened.get(path)
        calls = [pairs] if own is not None and len(own.audio) == 2 else [pairs, stereo]
        bare = key(pairing.without_mix_names(name))
        whole = next((known[bare] for known in calls if bare in known), None)
        if whole is None and own is not None:
            shorter = [key(other) for other in pairing.without_one_word(name)]
            alike = (known[other] for known in calls for other in shorter if other in known)
            whole = next((call for call in alike if _same_length(call, own)), None)
        if whole is not None:
            whole.spares += [path, *(own.spares if own else [])]
            opened.pop(path, None)
            unreadable.pop(path, None)


def _name_sessions(calls: list[Call]) -> None:
    """The one recording in a LiveKit session's folder is named after that folder."""
    in_folder = Counter(call.folder for call in calls)
    for call in calls:
        if in_folder[call.folder] == 1 and (call.folder / _SESSION_REPORT).is_file():
            folder, _, file = call.name.rpartition("/")
            if fold(file) == "audio":
                call.name = folder or call.folder.resolve().name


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
        if len({track.path for track in call.audio}) == 1:
            owners.setdefault(fold(call.audio[0].path.with_suffix("")), [(call, None)])
        else:
            for track, party in zip(call.audio, ("caller", "agent"), strict=True):
                for name in {fold(track.path.stem), fold(track.path.with_suffix(""))}:
                    owners.setdefault(name, []).append((call, party))
        for spare in call.spares:
            owners.setdefault(fold(spare.stem), [(call, None)])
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
