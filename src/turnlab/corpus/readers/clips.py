"""A corpus from clips of the caller alone and a table of their labelled pauses.

Each clip is a call with no agent. The table says where the caller is silent, and the rest is speech::

    clip       ========      ===========        ======
    table              hold             end           end
    turns      |--- one turn -----------|       |-----|
"""

import os
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import checks, parallel
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings import corpus as findings
from turnlab._base.findings.callers import clips_grouped_by_call, each_clip_a_caller
from turnlab.audio.decoding import AUDIO_SUFFIXES
from turnlab.audio.reader import Track
from turnlab.corpus import tables
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.health.check import with_health
from turnlab.corpus.labelling import make_id
from turnlab.corpus.readers import pause_table
from turnlab.corpus.readers.call import Call, channel_of, open_call
from turnlab.corpus.readers.call_speech import audio_columns
from turnlab.corpus.readers.calls_table import RESERVED, read_facts, with_facts
from turnlab.corpus.readers.unreadable import Unreadable
from turnlab.corpus.utterances import TIE
from turnlab.formats.callers import fold
from turnlab.formats.groups import titled_columns
from turnlab.formats.header import Columns
from turnlab.formats.named_tables import recording_name
from turnlab.formats.pauses import CLIP_COLUMNS, PAUSE_COLUMNS, read_clips
from turnlab.formats.table import TABLE_SUFFIXES, has_columns

_SHORTEST_TAIL = 0.3
_PAUSE_OWN = ("pause_id", "turn_id", "start", "duration", "label", "earliest", "latest", "bot_start")


def has_audio(path: Path) -> bool:
    """Whether a table of pauses has clips. One with its own ids may name files that were left behind."""
    if not has_columns(path, PAUSE_COLUMNS):
        return has_columns(path, Columns([["file"]], (), CLIP_COLUMNS.aliases))
    if not has_columns(path, CLIP_COLUMNS):
        return False
    return any(clip.is_file() for clip in _locate(read_clips(path)["file"], path.parent).values())


def read(
    source: Path,
    *,
    caller: str | None,
    limit: int | None,
    min_hold: float,
    time_unit: str | None = None,
    on_error: str | None = None,
    calls_table: Path | None = None,
    caller_column: str | None = None,
    only: Collection[str] | None = None,
) -> Corpus:
    """The clips of a table or of a folder's table: all, or ``only`` those of these names.

    The other options are those of ``turnlab.load``.
    """
    path = pause_table.find(source) or source
    if caller is not None and channel_of(caller) is None:
        raise TurnlabError(f"For clips, caller is a channel: 0 (left) or 1 (right), not {caller!r}.")
    table, notes = _read_table(path, time_unit)
    clips = dict(zip(table["call_id"], table["clip"], strict=True))
    names = [name for name in clips if only is None or name in only][:limit]
    calls, excluded = _open({name: clips[name] for name in names}, table, path, on_error)
    if any(len(call.audio) == 2 for call in calls):
        notes.append(findings.one_channel_of_clips(channel_of(caller) or 0))
    for call in calls:
        call.audio = [call.audio[-1] if channel_of(caller) == 1 else call.audio[0]]

    lengths = {call.name: call.duration for call in calls}
    table = _fitted(table[table["call_id"].isin(lengths)], lengths, path)
    call_table, of_calls, said = _calls(calls, table, path, calls_table, caller_column)
    # A VAD needs a moment to hear that speech is over, so a clip that stops dead is followed by silence.
    heard_out = table[table["label"] != "hold"].groupby("call_id")["start"].max() + _SHORTEST_TAIL
    needed = call_table["call_id"].map(heard_out).astype(float).round(6)
    if cut := int((needed > call_table["duration"]).sum()):
        notes.append(findings.silence_after_clips(cut))
        call_table["duration"] = call_table["duration"].clip(lower=needed)
    short = pause_table.short_holds(table, min_hold)
    if short.any():
        holds = int((table["label"] == "hold").sum())
        notes.append(findings.short_holds_dropped(int(short.sum()), holds, min_hold))
    kept = table[~short].drop(columns=["file", "clip", *of_calls])
    corpus = Corpus(
        calls=call_table,
        **_timeline(kept, call_table),
        name=source.resolve().name,
        min_hold=min_hold,
        partial=len(names) < len(clips),
        notes=tuple(map(str, [findings.only_clips(path.name), *said, *notes])),
        excluded=tuple(excluded),
    )
    return with_health(corpus, clips=True)


def list_calls(
    source: Path,
    *,
    time_unit: str | None = None,
    calls_table: Path | None = None,
    caller_column: str | None = None,
    **_others: object,
) -> pd.DataFrame:
    """The ``call_id`` and ``group`` of each clip, from the tables alone."""
    path = pause_table.find(source) or source
    table, _ = _read_table(path, time_unit)
    clips = dict(zip(table["call_id"], table["clip"], strict=True))
    calls = [Call(name, [Track(clip, 0)], folder=clip.parent) for name, clip in clips.items()]
    return _calls(calls, table, path, calls_table, caller_column)[0]


def _read_table(path: Path, time_unit: str | None) -> tuple[pd.DataFrame, list[Finding]]:
    """The pauses, each with its ``clip`` and ``call_id``, and the reader's notes."""
    table = read_clips(path, time_unit)
    if table.empty:
        raise TurnlabError(f"{path} has a header and no pauses.")
    notes = [findings.about_files([path.name], note) for note in table.attrs["notes"]]
    table.attrs = {}
    table["clip"] = table["file"].map(_locate(table["file"], path.parent))
    return _with_call_ids(table, path.parent), notes


def _locate(files: pd.Series, folder: Path) -> dict[str, Path]:
    """Where each named clip is. A path that leads nowhere may be the name of one file below ``folder``."""
    found = {name: folder / Path(name.replace("\\", "/")).expanduser() for name in files.unique()}
    if lost := [name for name, path in found.items() if not path.is_file()]:
        below = defaultdict(list)
        for parent, _, names in os.walk(folder):
            for name in names:
                if Path(name).suffix.lower() in AUDIO_SUFFIXES:
                    below[fold(Path(name).stem)].append(Path(parent, name))
        # Two paths that end alike are two clips, and one file cannot stand for both.
        claims = defaultdict(set)
        for name in found:
            claims[fold(recording_name(name))].add(fold(found[name]))
        for name in lost:
            stem = fold(recording_name(name))
            alike = [path for path in below[stem] if fold(path) == fold(found[name])]
            alike = alike or (below[stem] if len(claims[stem]) == 1 else [])
            if len(alike) == 1:
                found[name] = alike[0]
    return {name: path.parent.resolve() / path.name for name, path in found.items()}


def _with_call_ids(table: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """A clip is named by its ``call_id`` or its file. An id that several clips share is ``source_call``."""
    clips = list(table["clip"].unique())
    if "call_id" in table:
        pairs = table[["call_id", "clip"]].drop_duplicates()
        if len(pairs) == len(clips) == pairs["call_id"].nunique():
            return table
        table = table.rename(columns={"call_id": "source_call"})
    names = [clip.stem for clip in clips]
    if len(set(map(fold, names))) < len(clips):
        top = os.path.commonpath([clip.parent for clip in clips])
        names = [clip.relative_to(top).with_suffix("").as_posix() for clip in clips]
        if len(set(map(fold, names))) < len(clips):
            names = [clip.relative_to(top).as_posix() for clip in clips]
    return table.assign(call_id=table["clip"].map(dict(zip(clips, names, strict=True))))


def _open(
    clips: dict[str, Path], table: pd.DataFrame, path: Path, on_error: str | None
) -> tuple[list[Call], list[str]]:
    """The clips that can be read, and the reason for each that cannot."""
    lost = [name for name, clip in clips.items() if not clip.is_file()]
    if on_error == "stop" or (on_error is None and len(lost) > len(clips) / 2):
        problem, fix = "there is no such audio file", "A path starts from the table's folder."
        checks.refuse_rows(table, table["call_id"].isin(lost), str(path), problem, ["file"], fix)

    def work(name: str) -> Call | TurnlabError:
        try:
            return open_call(clips[name], name)
        except TurnlabError as error:
            return error

    opened = parallel.ordered_map(work, clips, title="Opening clips", unit="clip", local=True)
    calls, unreadable = [], Unreadable(path, on_error)
    for result in opened:
        if isinstance(result, TurnlabError):
            unreadable.add(result)
        else:
            calls.append(result)
    unreadable.check(len(calls))
    return calls, unreadable.reasons


def _fitted(table: pd.DataFrame, lengths: dict[str, float], path: Path) -> pd.DataFrame:
    """The pauses in order, checked against their clips. One with no end lasts until the clip's end."""
    place = table["call_id"].map({name: place for place, name in enumerate(lengths)})
    table = table.assign(place=place).sort_values(["place", "start"], kind="stable").drop(columns="place")
    length, show = table["call_id"].map(lengths), ["file", "start", "duration", "label"]
    following = table.groupby("call_id")["start"].shift(-1)
    fix = "Say when this pause ends. Only a clip's last pause may run to its end."
    checks.refuse_rows(table, table["duration"].isna() & following.notna(), str(path), "no end", show, fix)
    table["duration"] = table["duration"].fillna((length - table["start"]).clip(lower=0).round(6))
    over = table["start"] + table["duration"]
    # A clip may be cut where the turn ends, while the table has the silence that followed.
    late = over.where(table["label"] == "hold", table["start"]) > length + tables.END_SLACK
    fix = 'Times count from the start of the clip. If they are milliseconds, pass time_unit="ms".'
    checks.refuse_rows(table, late, str(path), "past the end of the clip", show, fix)
    clash = (over > following + TIE) | (table["start"] == following)
    fix = "List each pause once. Is the end a duration, or the duration an end?"
    checks.refuse_rows(table, clash, str(path), "a pause runs into the next one", show, fix)
    return table


def _calls(
    calls: list[Call], table: pd.DataFrame, path: Path, given: Path | None, caller_column: str | None
) -> tuple[pd.DataFrame, list[str], list[Finding]]:
    """The calls table, the columns of ``table`` that moved into it, and notes."""
    rows = [{"call_id": call.name, "duration": call.duration, **audio_columns(call)} for call in calls]
    call_table = pd.DataFrame(rows).assign(label_source="imported")
    by_call = table.drop(columns=["file", "clip", *_PAUSE_OWN], errors="ignore").groupby(
        "call_id", sort=False
    )
    scalar = [c for c in by_call.obj if c != "call_id" and table[c].map(pd.api.types.is_scalar).all()]
    people = [column for column in (*titled_columns(table), "group") if column in table]
    for column in people:
        two = table[column].map(fold, na_action="ignore").groupby(table["call_id"]).transform("nunique") > 1
        fix = "A clip holds one caller."
        checks.refuse_rows(table, two, str(path), f"{column} differs within a clip", ["file", column], fix)
    steady = [column for column in scalar if column in people or by_call[column].nunique().max() <= 1]
    own = by_call[steady].first().reindex(call_table["call_id"]) if steady else call_table[[]]
    if "caller" in own:
        own = (
            own.drop(columns="caller") if "caller_id" in own else own.rename(columns={"caller": "caller_id"})
        )

    beside = [file for file in sorted(path.parent.iterdir()) if fold(file.stem) == "calls" and file != path]
    beside = [file for file in beside if file.suffix.lower() in TABLE_SUFFIXES]
    facts, unmatched = read_facts(beside[:1], calls, given)
    call_table, notes = with_facts(call_table, facts, own, caller_column)
    is_unnamed = (call_table["group"] == call_table["call_id"]).all()
    if is_unnamed and "source_call" in call_table:
        known = call_table["source_call"] != "unknown"
        call_table["group"] = call_table["source_call"].where(known, call_table["call_id"])
        notes += [clips_grouped_by_call()]
    elif not notes and len(calls) > 1:
        notes = [each_clip_a_caller()]
    return call_table, steady, notes + unmatched


def _timeline(pauses: pd.DataFrame, calls: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The pauses with their ids, and the caller's segments and turns between them."""
    lengths = dict(zip(calls["call_id"], calls["duration"], strict=True))
    segments: list[tuple[str, float, float]] = []
    turns: list[dict[str, Any]] = []
    turn_of = []
    given_turns = pauses["turn_id"].fillna("") if "turn_id" in pauses else ""
    rows = pauses[["call_id", "start", "duration", "label"]].assign(turn_id=given_turns)
    listed = list(rows.itertuples(index=False, name=None))
    resumed, is_open = 0.0, False
    for position, (call_id, start, duration, label, given_turn) in enumerate(listed):
        if start > resumed:
            segments.append((call_id, resumed, start))
        if not is_open:
            turns.append({"call_id": call_id, "start": min(resumed, start), "given": given_turn})
        turns[-1]["end"] = start
        turn_of.append(len(turns) - 1)
        resumed = round(start + duration, 6)
        following = listed[position + 1] if position + 1 < len(listed) else None
        if following is not None and following[0] == call_id:
            is_open = label != "end" and following[4] == given_turn
            continue
        if label == "hold" and lengths[call_id] > resumed:  # The caller goes on to the end of the clip.
            segments.append((call_id, resumed, lengths[call_id]))
            turns[-1]["end"] = lengths[call_id]
        resumed, is_open = 0.0, False
    if not turns:
        return {}

    groups = calls.set_index("call_id")["group"]
    turn_table = pd.DataFrame(turns).assign(speaker="caller")
    ids = turn_table.pop("given")
    if not ids.is_unique or (ids == "").any():
        ids = pd.Series([make_id(turn["call_id"], "tc", turn["start"]) for turn in turns])
    turn_table = turn_table.assign(turn_id=ids, group=turn_table["call_id"].map(groups))
    extra = [column for column in pauses if column not in (*_PAUSE_OWN, "call_id")]
    pauses = pauses.rename(columns={c: f"pause_{c}" for c in extra if c in RESERVED})
    if "pause_id" not in pauses:
        pauses["pause_id"] = [make_id(call_id, "p", start) for call_id, start, *_ in listed]
    pauses = pauses.assign(turn_id=ids.to_numpy()[turn_of], group=pauses["call_id"].map(groups))
    first = list(tables.COLUMNS["pauses"])
    speech = pd.DataFrame(segments, columns=["call_id", "start", "end"]).assign(speaker="caller")
    return {
        "pauses": pauses[[*first, *pauses.columns.drop(first)]],
        "turns": turn_table[list(tables.COLUMNS["turns"])],
        "segments": speech[list(tables.COLUMNS["segments"])].assign(text="", role="floor"),
    }
