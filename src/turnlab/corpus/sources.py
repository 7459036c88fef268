"""What the ``source`` of ``turnlab.load`` names: one folder or file, or the shards of an archive."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from turnlab import formats
from turnlab._base import files, lab_paths
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings import corpus as findings
from turnlab.audio.decoding import AUDIO_SUFFIXES
from turnlab.corpus import storage
from turnlab.corpus.readers import pause_table
from turnlab.corpus.readers.survey import DOCUMENTS, walk
from turnlab.formats.callers import fold
from turnlab.formats.table import TABLE_SUFFIXES

#: A folder with more subfolders than this has one for each call, and not for each set of clips.
_MOST_SETS = 100

Source = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class Located:
    """The shards by their names, in the order of those. A lone source is one shard."""

    paths: dict[str, Path]
    #: The folder that holds them all.
    top: Path
    notes: list[Finding] = field(default_factory=list)

    def calls_table_above(self) -> Path | None:
        """A calls table beside the shards, which no shard would read."""
        beside = sorted(self.top.iterdir()) if len(self.paths) > 1 else []
        found = (
            path for path in beside if fold(path.stem) == "calls" and path.suffix.lower() in TABLE_SUFFIXES
        )
        return next(found, None)


def locate(source: Source) -> Located:
    """The folders or files of a path, a pattern, a folder of saved corpora, or a list of those."""
    entries = list(source) if isinstance(source, list | tuple) else [source]
    if not entries:
        raise TurnlabError("The list of corpora is empty. Give the path of a folder or file, or 'demo'.")
    notes: list[Finding] = []
    found: dict[Path, Path] = {}
    for entry in entries:
        for match in _matches(entry, notes):
            for path in _saved_inside(match, notes) or _clip_sets_inside(match) or [match]:
                if found.setdefault(path.resolve(), path) is not path:
                    notes.append(findings.shard_named_twice())
    for real, path in found.items():
        if outer := next((parent for parent in real.parents if parent in found), None):
            raise TurnlabError(f"{path} lies inside {found[outer]}, and both are named. Name one of them.")
    # Links keep their own names.
    places = {Path(os.path.normpath(path.absolute())): path for path in found.values()}
    top = Path(os.path.commonpath([place.parent for place in places]))
    named = {place.relative_to(top).as_posix(): path for place, path in places.items()}
    return Located(dict(sorted(named.items())), top, list(dict.fromkeys(notes)))


def audio_files(path: Path) -> int:
    """How many recordings lie in a folder."""
    return sum(file.suffix.lower() in AUDIO_SUFFIXES for file in walk(path))


def _matches(entry: object, notes: list[Finding]) -> list[Path]:
    if entry == "demo":
        return [files.lab_folder() / "data" / "demo"]
    text = str(entry)
    if entry and (path := lab_paths.find(text)).exists():
        return [path]
    matches = _expand(text) if entry else []
    if not matches:
        raise TurnlabError(
            f"There is no corpus at {text!r}. {lab_paths.searched(text)} Give the path of a folder or file, "
            "or 'demo'."
        )
    matches = [path.parent if path.name == storage.MANIFEST else path for path in matches]
    folders = [path for path in matches if path.is_dir()]
    if folders and (others := [path.name for path in matches if not path.is_dir()]):
        notes.append(findings.files_are_no_shards(others))
    return folders or matches


def _expand(pattern: str) -> list[Path]:
    """The paths that match, from the first of ``lab_paths.places`` that has any."""
    typed, *others = lab_paths.places(pattern)
    roots = [None, *(other.parents[len(typed.parts) - 1] for other in others if typed.parts)]
    for root in roots:
        if found := lab_paths.matches(pattern, root):
            return found
    return []


def _clip_sets_inside(folder: Path) -> list[Path]:
    """The subfolders that each have a table of labelled pauses, if no recording lies outside them."""
    if not folder.is_dir() or (folder / storage.MANIFEST).exists():
        return []
    parts = [path for path in sorted(folder.glob("[!._]*")) if path.is_dir()]
    if len(parts) > _MOST_SETS or pause_table.find(folder):
        return []
    sets = [part for part in parts if not (part / storage.MANIFEST).exists() and pause_table.find(part)]
    if sets and sum(map(audio_files, sets)) == audio_files(folder):
        return sets
    return []


def _saved_inside(folder: Path, notes: list[Finding]) -> list[Path]:
    """The saved corpora in a folder, unless it has recordings or labels of its own to be read."""
    if not folder.is_dir() or (folder / storage.MANIFEST).exists():
        return []
    saved = sorted(path.parent for path in folder.glob(f"[!.]*/{storage.MANIFEST}"))
    if not saved:
        return []
    names = {path.name for path in saved}
    for file in walk(folder):
        is_content = file.suffix.lower() in (*AUDIO_SUFFIXES, *formats.SUFFIXES)
        is_inside = file.relative_to(folder).parts[0] in names
        if is_content and not is_inside and not fold(file.stem).startswith(DOCUMENTS):
            if len(saved) > 1:
                notes.append(findings.saved_corpora_not_joined(len(saved)))
            return []
    return saved
