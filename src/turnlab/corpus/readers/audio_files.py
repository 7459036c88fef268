"""Which of a folder's audio files make up one call, and which of them are spare."""

import dataclasses
from collections import Counter
from pathlib import Path

import numpy as np

from turnlab._base import parallel
from turnlab._base.errors import TurnlabError
from turnlab.audio import recording
from turnlab.audio.reader import Track, side_by_side
from turnlab.corpus.readers import names
from turnlab.corpus.readers.call import (
    AGENT_TRACK,
    CALLER_TRACK,
    RATES,
    RECORDING,
    SPARE,
    UNUSED,
    Call,
    Use,
    channel_of,
    from_header,
)
from turnlab.corpus.readers.names import name_of, words_of
from turnlab.formats.callers import fold

#: LiveKit writes this beside the recording, in a folder for each session.
SESSION_REPORT = "session_report.json"
#: Two files of one call differ by at most this many seconds in length.
_SAME_LENGTH = 1.0
#: Two files whose containers start further apart than this do not share a clock.
_LARGEST_OFFSET = 3600.0
#: A channel with this share of the other's energy, 40 dB less, holds no voice.
_SILENT_SIDE = 1e-4
_LOSSLESS = ("pcm", "float", "double", "flac", "alac")


def recorded_calls(paths: list[Path], root: Path, caller: str | None, listed: list[Call]) -> list[Call]:
    """The ``listed`` calls and those in these other files, by name. An unreadable one has an ``error``."""
    opened = {path: _one_file(path, name_of(path, root)) for path in paths}
    _keep_one_format(opened)
    calls = []
    for pair in _track_pairs(opened, root, caller):
        reason = "the two tracks' names differ only in the word for the party"
        calls.append(_two_tracks(pair, opened.pop(pair.caller), opened.pop(pair.agent), reason))
    calls = _without_spares(_without_clips([*listed, *calls, *opened.values()], root), root)
    _name_sessions(calls)
    _shorten_names(calls)
    return sorted(calls, key=lambda call: call.name)


def listed_call(name: str, paths: list[Path], reason: str) -> Call:
    """The call in one recording, or in the caller's track and the agent's."""
    opened = [_one_file(path, name) for path in paths]
    if len(paths) == 1:
        if opened[0].error is None:
            opened[0].uses[paths[0]] = Use(RECORDING, reason)
        return opened[0]
    for path, track in zip(paths, opened, strict=True):
        if track.error is None and (voice := _voice_of(track)):
            track.audio = [voice]
        else:
            error = track.error or TurnlabError(
                f"{path} is listed as one party's track, but its two channels differ. If it holds both "
                "parties, list it as audio_file."
            )
            unused = Use(UNUSED, "one of the call's two tracks cannot be read")
            return Call(name, folder=path.parent, uses=dict.fromkeys(paths, unused), error=error)
    return _two_tracks(names.Pair(name, *paths), opened[0], opened[1], reason)


def _one_file(path: Path, name: str) -> Call:
    try:
        call = from_header(path, name)
    except TurnlabError as error:
        return Call(name, folder=path.parent, uses={path: Use(UNUSED, "it cannot be read")}, error=error)
    call.uses[path] = Use(RECORDING, "it has two channels" if len(call.audio) == 2 else "it has one channel")
    return call


def pair_files(paths: list[Path], root: Path, caller: str | None) -> tuple[list[names.Pair], list[Path]]:
    """``names.pair_up``, for a ``caller`` that may be a channel."""
    if channel_of(caller) is None:
        return names.pair_up(paths, root, caller)
    # A channel number is about stereo files, unless the names hold nothing better.
    pairs, rest = names.pair_up(paths, root, None)
    return (pairs, rest) if pairs else names.pair_up(paths, root, caller)


def _same_length(one: Call, other: Call) -> bool:
    return abs(_longer_by(one, other)) <= _SAME_LENGTH


def _longer_by(one: Call, other: Call) -> float:
    """In seconds, or NaN if either cannot be read."""
    if one.error or other.error:
        return np.nan
    try:
        one.measure()
        other.measure()
    except TurnlabError:  # It is raised again when the call is read.
        return np.nan
    return one.duration - other.duration


def _is_lossless(call: Call) -> bool:
    return str(call.codec).startswith(_LOSSLESS)


def _keep_one_format(opened: dict[Path, Call]) -> None:
    """Of call.wav and call.mp3, keep the one with more channels, and else the lossless one."""

    def quality(path: Path) -> tuple[int, bool]:
        return len(opened[path].audio), _is_lossless(opened[path])

    best: dict[str, Call] = {}
    for path in sorted(opened, key=quality, reverse=True):
        kept = best.setdefault(fold(opened[path].name), opened[path])
        if kept is not opened[path] and _same_length(kept, opened[path]):
            _set_aside(opened.pop(path), kept)


def _track_pairs(opened: dict[Path, Call], root: Path, caller: str | None) -> list[names.Pair]:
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


def _two_tracks(pair: names.Pair, caller: Call, agent: Call, reason: str) -> Call:
    """Matroska and MP4 files say when they start, so a party who joined later keeps their place."""
    starts = [recording.read_header(path).start for path in (pair.caller, pair.agent)]
    if max(starts) - min(starts) > _LARGEST_OFFSET:
        starts = [0.0, 0.0]
    tracks = [
        dataclasses.replace(party.audio[0], offset=round(start - min(starts), 6))
        for party, start in zip((caller, agent), starts, strict=True)
    ]
    uses = caller.uses | agent.uses
    uses |= {pair.caller: Use(CALLER_TRACK, reason), pair.agent: Use(AGENT_TRACK, reason)}
    return dataclasses.replace(caller, name=pair.name, audio=tracks, folder=pair.folder, uses=uses)


def _set_aside(spare: Call, call: Call) -> None:
    call.uses |= dict.fromkeys(spare.uses, Use(SPARE, "its call is read from other audio"))


def _rank(call: Call) -> int:
    """A track for each party is best, then stereo, then mono, and last a file that cannot be read."""
    return len(call.audio) + (len({track.path for track in call.audio}) == 2)


def audio_name(call: Call, root: Path) -> str:
    """The path of a call's one recording, or what its two tracks' paths share, without the ending."""
    paths = [path for path, use in call.uses.items() if use.role != SPARE]
    if len(paths) == 1:
        return name_of(paths[0], root)
    return names.shared_name([name_of(path, root) for path in paths])


def _without_clips(calls: list[Call], root: Path) -> list[Call]:
    """The calls, less the shorter mono files in a subfolder of one call's folder, such as 7/turns/."""
    homes = {}
    for call in calls:
        folder, _, file = audio_name(call, root).rpartition("/")
        if len(call.audio) == 2 and words_of(folder.rpartition("/")[2]) and not words_of(file):
            homes[call.folder] = call
    kept = []
    for call in calls:
        whole = next((homes[folder] for folder in call.folder.parents if folder in homes), None)
        is_stereo = _rank(call) == 2
        if whole and not is_stereo and not call.listed_id and _longer_by(whole, call) > _SAME_LENGTH:
            _set_aside(call, whole)
        else:
            kept.append(call)
    return kept


def _without_spares(calls: list[Call], root: Path) -> list[Call]:
    """The calls, less the recordings that only hold one of them again. Those become its spares."""
    name = {id(call): audio_name(call, root) for call in calls}

    def preference(call: Call) -> tuple[bool, int, int, bool]:
        return call.listed_id is None, -_rank(call), len(words_of(name[id(call)])), not _is_lossless(call)

    index: names.WordIndex[Call] = names.WordIndex()
    kept = []
    for call in sorted(calls, key=preference):
        words = words_of(name[id(call)])
        related = [] if call.listed_id else [*index.contained_in(words)[::-1], *index.containing(words)]
        whole = next((one for one in related if _repeats(call, name[id(call)], one, name[id(one)])), None)
        if whole is None:
            index.add(words, call)
            kept.append(call)
        else:
            _set_aside(call, whole)
    return kept


def _repeats(spare: Call, spare_name: str, call: Call, name: str) -> bool:
    """Whether a recording only holds ``call`` again. One of the two names contains the other."""
    is_worse = _rank(spare) < _rank(call)
    (folder, _, file), (spare_folder, _, spare_file) = name.rpartition("/"), spare_name.rpartition("/")
    same_name = words_of(spare_name) == words_of(name)
    in_its_folder = (
        len(call.audio) == 2
        and folder == spare_folder
        and not words_of(file)
        and not names.has_number(words_of(spare_file))
    )
    if is_worse and (same_name or (in_its_folder and len(spare.audio) < 2)):
        return True
    return (is_worse or same_name or in_its_folder) and _same_length(spare, call)


def _name_sessions(calls: list[Call]) -> None:
    """The one recording in a LiveKit session's folder is named after that folder."""
    in_folder = Counter(call.folder for call in calls)
    for call in calls:
        if in_folder[call.folder] == 1 and not call.listed_id and (call.folder / SESSION_REPORT).is_file():
            folder, _, file = call.name.rpartition("/")
            if fold(file) == "audio":
                call.name = folder or call.folder.resolve().name


def _shorten_names(calls: list[Call]) -> None:
    """A call is named without its folders, unless it takes them to tell two calls apart."""
    calls = [call for call in calls if call.listed_id or not call.error]
    short = [call.listed_id or call.name.rpartition("/")[2] for call in calls]
    if len({fold(name) for name in short}) == len(calls):
        for call, name in zip(calls, short, strict=True):
            call.name = name
    seen: dict[str, Call] = {}
    for call in calls:
        if (first := seen.setdefault(fold(call.name), call)) is not call:
            one, other = (next(iter(each.uses)) for each in (first, call))
            raise TurnlabError(
                f"{one} and {other} are both the call {call.name!r}. Remove one, or give each a call_id "
                "and its audio_file in a calls table."
            )
