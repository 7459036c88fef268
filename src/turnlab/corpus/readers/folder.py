"""What a user's folder holds: its calls, each with its audio and label files."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from turnlab import formats
from turnlab._base.errors import TurnlabError
from turnlab.audio.decoding import AUDIO_SUFFIXES
from turnlab.corpus.readers import pairing
from turnlab.corpus.readers.audio_files import pair_files, recorded_calls
from turnlab.corpus.readers.call import Call
from turnlab.corpus.readers.pairing import name_of
from turnlab.formats import run_folder
from turnlab.formats.callers import fold
from turnlab.formats.table import TABLE_SUFFIXES
from turnlab.formats.turn_texts import LOG_SUFFIXES

MOST_FILES = 1_000_000
#: Files with these names hold the labels of many calls.
_COMMON_LABELS = ("segments", "words", "labels", "transcripts")
DOCUMENTS = ("readme", "licen", "notice", "copying")


@dataclass
class Folder:
    calls: list[Call] = field(default_factory=list)
    calls_tables: list[Path] = field(default_factory=list)
    common_labels: list[Path] = field(default_factory=list)
    unused: list[Path] = field(default_factory=list)


def survey(source: Path, caller: str | None, reject: Callable[[TurnlabError], None]) -> Folder:
    """``source`` is a folder or one file. ``reject`` is given the error of each unusable recording."""
    root = source if source.is_dir() else source.parent
    paths = sorted(walk(source)) if source.is_dir() else [source]
    recordings = [path for path in paths if path.suffix.lower() in AUDIO_SUFFIXES]
    if recordings and not source.is_dir():
        paths += sorted(path for path in root.iterdir() if path != source and path.stem == source.stem)
    found = Folder(calls=recorded_calls(recordings, root, caller, reject))
    candidates = []
    calls_tables: dict[Path, Path] = {}
    for path in paths:
        name, suffix = fold(path.stem), path.suffix.lower()
        if suffix not in (*formats.SUFFIXES, *LOG_SUFFIXES) or name.startswith(DOCUMENTS):
            continue
        if name == "calls" and suffix in TABLE_SUFFIXES and source.is_dir():
            if (first := calls_tables.setdefault(path.parent, path)) != path:
                raise TurnlabError(f"{first} and {path} are both calls tables. Keep one.")
        else:
            candidates.append(path)
    found.calls_tables = list(calls_tables.values())
    if recordings:
        _attach_labels(found, candidates, root)
    else:
        labels = [path for path in candidates if path == source or _is_labels(path)]
        pairs, single = pair_files(labels, root, caller)
        found.calls = [
            Call(pair.name, labels={pair.caller: "caller", pair.agent: "agent"}, folder=pair.folder)
            for pair in pairs
        ]
        found.common_labels, found.unused = single, sorted(set(candidates) - set(labels))
    return found


def walk(source: Path) -> Iterator[Path]:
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


def _attach_labels(found: Folder, paths: list[Path], root: Path) -> None:
    """A label file belongs to the call, or to the party's recording, that has its name.

    In one folder, words for the kind of file do not count: transcript.txt goes with recording.mp3.
    """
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
            for name in (fold(spare.stem), fold(spare.resolve().with_suffix(""))):
                if all(owner is not call for owner, _ in owners.setdefault(name, [])):
                    owners[name].append((call, None))
    by_base_name: dict[str, list[Call]] = {}
    for call in found.calls:
        by_base_name.setdefault(pairing.without_kind(_full_name(call)), []).append(call)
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
        is_common = fold(path.stem) in _COMMON_LABELS or path.suffix.lower() == ".rttm"
        alike = by_base_name.get(pairing.without_kind(str(stem)), [])
        if owner is None and len(alike) == 1 and not is_common:
            owner = alike[0], None
        if owner and _is_labels(path):
            owner[0].labels[path] = owner[1]
        elif owner and len(owner[0].audio) == 2:
            owner[0].documents.append(path)
        elif is_common and _is_labels(path):
            found.common_labels.append(path)
        else:
            found.unused.append(path)


def _full_name(call: Call) -> str:
    """The call's name as a path: that of its one file, or what its two files' paths share."""
    if len({track.path for track in call.audio}) == 1:
        return str(call.audio[0].path.with_suffix(""))
    folder, name = call.folder.resolve(), call.name.rpartition("/")[2]
    return f"{folder}/{'' if name == folder.name else name}"


def _is_labels(path: Path) -> bool:
    """A .json or .txt file beside a recording is as often a note about it."""
    try:
        formats.detect_format(path)
    except TurnlabError:
        return False
    return True
