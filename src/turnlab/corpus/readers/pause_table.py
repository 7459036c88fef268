"""A corpus from a table of labelled pauses alone, and finding such tables."""

import contextlib
from pathlib import Path

import pandas as pd

from turnlab import formats
from turnlab._base import checks
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import corpus as findings
from turnlab._base.wording import listed
from turnlab.audio.decoding import AUDIO_SUFFIXES
from turnlab.audio.recording import read_header
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.readers.names import pair_up
from turnlab.corpus.utterances import TIE
from turnlab.formats.header import Columns
from turnlab.formats.named_tables import SEGMENT_COLUMNS
from turnlab.formats.pauses import CLIP_COLUMNS, labels_of
from turnlab.formats.source import Source
from turnlab.formats.table import TABLE_SUFFIXES, has_columns, open_table

_WITH_IDS = Columns([["pause_id"]], (), {})
_WITH_LENGTHS = Columns([["duration", "label"]], (), {})
#: A folder with more tables than this has one for each call, and none of them is searched for pauses.
_MOST_TABLES = 12


def find(source: Path) -> Path | None:
    """``source`` if it is a table of pauses, or a folder's table that is called pauses or labels clips."""
    if not source.is_dir():
        is_table = source.suffix.lower() in TABLE_SUFFIXES
        if is_table and ("pauses" in source.stem.lower() or has_columns(source, _WITH_IDS)):
            return source
        if is_table and has_columns(source, _WITH_LENGTHS) and not has_columns(source, SEGMENT_COLUMNS):
            return source
        return source if _labels_clips(source) else None
    visible = [path for path in sorted(source.iterdir()) if not path.name.startswith((".", "~$"))]
    found = [path for path in visible if path.suffix.lower() in TABLE_SUFFIXES and path.is_file()]
    if named := [path for path in found if path.stem.lower() == "pauses"]:
        return named[0]
    recorded = {path.stem for path in visible if path.suffix.lower() in AUDIO_SUFFIXES}
    found += [path for path in visible if path.suffix.lower() == ".json"]
    found = [path for path in found if path.stem not in recorded]
    of_clips = [path for path in found if _labels_clips(path)] if len(found) <= _MOST_TABLES else []
    if of_clips and _holds_whole_calls(source):
        return None
    if len(of_clips) > 1:
        names = listed(path.name for path in of_clips)
        raise TurnlabError(
            f"{source} holds several tables of labelled pauses: {names}. Give the path of one."
        )
    return of_clips[0] if of_clips else None


def _holds_whole_calls(folder: Path) -> bool:
    """Whether both parties are recorded, so that a table that is not called pauses is a stray."""
    audio = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in AUDIO_SUFFIXES)
    with contextlib.suppress(TurnlabError):
        return bool(audio) and (read_header(audio[0]).channels > 1 or bool(pair_up(audio, folder, None)[0]))
    return False


def _labels_clips(path: Path) -> bool:
    """A table of segments may have a file and a label too, so the labels must be those of pauses."""
    if path.suffix.lower() not in (*TABLE_SUFFIXES, ".json"):
        return False
    with contextlib.suppress(TurnlabError):  # Its own reader names the fault.
        if has_columns(path, CLIP_COLUMNS):
            table, _ = open_table(Source(path), Columns([["file"]], (), CLIP_COLUMNS.aliases))
            if "label" not in table or "pause" in path.stem.lower():
                return "speaker" not in table or "text" not in table
            words = table["label"].dropna()
            is_binary = set(words.str.lower()) <= {"0", "1", "true", "false", "yes", "no"}
            return bool(labels_of(words).notna().mean() > 0.5) or (is_binary and "text" not in table)
    return False


def short_holds(pauses: pd.DataFrame, min_hold: float) -> pd.Series:
    """Which pauses are holds too short for any wait that can be judged to cut them off."""
    return (pauses["label"] == "hold") & (pauses["duration"] < min_hold - TIE)


def read(source: Path, *, min_hold: float, caller_column: str | None = None) -> Corpus:
    """The pauses of a table, or of a folder's table, with no audio."""
    path = find(source) or source
    pauses = formats.read_pauses(path, caller_column=caller_column)
    notes = [findings.only_pauses(), *pauses.attrs.get("notes", [])]
    if (short := short_holds(pauses, min_hold)).any():
        # No wait can cut them off, so as holds they would only lower every rate.
        holds = int((pauses["label"] == "hold").sum())
        notes.append(findings.short_holds_ambiguous(int(short.sum()), holds, min_hold))
        pauses.loc[short, "label"] = "ambiguous"
    if "call_id" not in pauses:
        pauses["call_id"] = pauses["group"]
    checks.require_filled(pauses, "call_id", str(path), "pause_id")
    torn = pauses.groupby("call_id")["group"].transform("nunique") > 1
    checks.refuse_rows(pauses, torn, str(path), "one call is in two groups", ["pause_id", "call_id", "group"])
    # The recordings are not here: a call lasts for as long as its pauses show.
    ends = pauses["duration"] + pauses.get("start", 0.0)
    calls = pauses.assign(duration=ends).groupby("call_id", as_index=False, sort=False)
    return Corpus(
        calls=calls.agg({"group": "first", "duration": "max"}).assign(label_source="imported"),
        pauses=pauses,
        name=source.resolve().name,
        min_hold=min_hold,
        notes=tuple(map(str, notes)),
    )
