"""Which of a folder's audio files make up one call, and which of them are spare."""

import dataclasses
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from turnlab._base import parallel
from turnlab._base.errors import TurnlabError
from turnlab.audio import recording
from turnlab.audio.reader import Track, side_by_side
from turnlab.corpus.readers import pairing
from turnlab.corpus.readers.call import RATES, Call, channel_of, from_header
from turnlab.corpus.readers.pairing import name_of
from turnlab.formats.callers import fold

#: LiveKit writes this beside the recording, in a folder for each session.
_SESSION_REPORT = "session_report.json"
#: Two files of one call differ by at most this many seconds in length.
_SAME_LENGTH = 1.0
#: Two files whose containers start further apart than this do not share a clock.
_LARGEST_OFFSET = 3600.0
#: A channel with this share of the other's energy, 40 dB less, holds no voice.
_SILENT_SIDE = 1e-4
_LOSSLESS = ("pcm", "float", "double", "flac", "alac")


def recorded_calls(
    paths: list[Path], root: Path, caller: str | None, reject: Callable[[TurnlabError], None]
) -> list[Call]:
    """The calls in these files, by name. ``reject`` is given the error of each unusable one."""
    opened: dict[Path, Call] = {}
    unreadable: dict[Path, TurnlabError] = {}
    for path in paths:
        try:
            opened[path] = from_header(path, name_of(path, root))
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


def pair_files(paths: list[Path], root: Path, caller: str | None) -> tuple[list[pairing.Pair], list[Path]]:
    """``pairing.pair_up``, for a ``caller`` that may be a channel."""
    if channel_of(caller) is None:
        return pairing.pair_up(paths, root, caller)
    # A channel number is about stereo files, unless the names hold nothing better.
    pairs, rest = pairing.pair_up(paths, root, None)
    return (pairs, rest) if pairs else pairing.pair_up(paths, root, caller)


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
    """The files that hold a party each. A recorder may write that voice in stereo."""
    pairs, single = pair_files([path for path, call in opened.items() if len(call.audio) == 1], root, caller)
    stereo = [path for path, call in opened.items() if len(call.audio) == 2]
    # Stereo files are calls of their own unless they prove otherwise, whatever their names.
    try:
        named_alike, _ = pair_files(single + stereo, root, caller)
    except TurnlabError:
        return pairs
    voices = parallel.ordered_map(
        lambda pair: (_voice_of(opened[pair.caller]), _voice_of(opened[pair.agent])),
        named_alike,
        title="Pairing tracks",
        local=True,
    )
    for pair, (callers, agents) in zip(named_alike, voices, strict=True):
        if callers and agents:
            pairs.append(pair)
            opened[pair.caller].audio, opened[pair.agent].audio = [callers], [agents]
    return pairs


def _voice_of(call: Call) -> Track | None:
    """The track with a file's one voice, which may be on both its channels or on one. None for two voices."""
    if len(call.audio) == 1:
        return call.audio[0]
    energy, difference = np.zeros(2), 0.0
    try:
        for block in side_by_side(call.audio, call.sample_rate or RATES[0]):
            energy += np.square(block).sum(axis=0)
            difference += np.square(block[:, 0] - block[:, 1]).sum()
    except TurnlabError:  # It is raised again when the call is read.
        return None
    if difference <= 0.01 * energy.sum():
        return call.audio[0]
    return call.audio[int(energy.argmax())] if energy.min() <= _SILENT_SIDE * energy.max() else None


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
    return dataclasses.replace(caller, name=pair.name, audio=tracks, folder=pair.folder, spares=spares)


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
