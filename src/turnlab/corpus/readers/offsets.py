"""Putting on the call's clock the tracks, and their own label files, of parties whose files start late."""

import dataclasses
import math
from collections.abc import Mapping

from turnlab.corpus import tables
from turnlab.corpus.readers.call import Call, channel_of
from turnlab.corpus.readers.label_files import LabelFile

#: In the calls table: the moment of the call at which each party's file starts. NaN where it is not stated.
COLUMNS = tuple(f"{party}_offset" for party in tables.SPEAKERS)


def apply(call: Call, row: Mapping[str, float], caller: str | None) -> list[str]:
    """Give the call's tracks the offsets in ``row``, in place of their files' own. Returns notes."""
    stated = _stated(row)
    if stated is None or not call.audio:
        return []
    if len(call.audio) == 1:
        return ["Offsets in the calls table cannot move the parties of a mono mix."] if any(stated) else []
    if call.audio[0].path == call.audio[1].path and channel_of(caller) == 1:
        stated.reverse()
    call.audio = [
        dataclasses.replace(track, offset=offset) for track, offset in zip(call.audio, stated, strict=True)
    ]
    return ["The tracks were moved by the offsets in the calls table."] if any(stated) else []


def are_known(call: Call, row: Mapping[str, float]) -> bool:
    """Whether the calls table or the files say when each track starts."""
    return _stated(row) is not None or any(track.offset for track in call.audio)


def on_call_clock(labels: LabelFile, call: Call, row: Mapping[str, float]) -> LabelFile:
    """A file about one party has the times of that party's recording. One about both has the call's."""
    if labels.party is None or len(call.audio) == 1:
        return labels
    offsets = _stated(row) or [track.offset for track in call.audio] or [0.0, 0.0]
    late = offsets[tables.SPEAKERS.index(labels.party)]
    return labels.shifted(late) if late else labels


def _stated(row: Mapping[str, float]) -> list[float] | None:
    """The caller's and the agent's offset, if either is stated."""
    values = [row[column] for column in COLUMNS]
    if all(map(math.isnan, values)):
        return None
    return [0.0 if math.isnan(value) else float(value) for value in values]
