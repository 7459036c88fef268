"""A corpus from the user's own recordings and label files. docs/calls.md says what a folder may hold."""

import contextlib
import dataclasses
import shlex
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import parallel
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import corpus as findings
from turnlab._base.wording import counted, listed
from turnlab.corpus.corpus import BOT_NOTE, Corpus
from turnlab.corpus.health import call_audio, check, sides
from turnlab.corpus.labelling import label_calls
from turnlab.corpus.readers import offsets, pairing
from turnlab.corpus.readers.call import Call
from turnlab.corpus.readers.call_speech import Speech, speech_of, speech_tables
from turnlab.corpus.readers.calls_table import by_unpadded_id, ids_of_labels, read_facts, with_facts
from turnlab.corpus.readers.folder import Folder, survey
from turnlab.corpus.readers.label_files import LabelFile, as_table, read_labels, read_shared_file, summarise
from turnlab.corpus.readers.segment_slices import with_slices
from turnlab.corpus.readers.speakers import stated_ids
from turnlab.corpus.readers.unreadable import Unreadable
from turnlab.corpus.recorded_bot import with_bot_starts
from turnlab.corpus.utterances import is_english
from turnlab.formats.callers import fold, without_zeros

Reject = Callable[[TurnlabError], None]
_NO_SEGMENTS = as_table([])


@dataclasses.dataclass(frozen=True)
class _Job:
    """One call, with what the options and the folder's tables say of it."""

    call: Call
    labels: list[LabelFile]
    caller: str | None
    #: The calls table names the caller of this very call.
    caller_is_stated: bool
    #: The row's ``offsets.COLUMNS``.
    offsets: dict[Any, float]


def read(
    source: Path,
    *,
    caller: str | None,
    limit: int | None,
    min_hold: float,
    agent: str = "bot",
    transcribe: str | None = None,
    time_unit: str | None = None,
    on_error: str | None = None,
    calls_table: Path | None = None,
    caller_column: str | None = None,
    only: Collection[str] | None = None,
) -> Corpus:
    """The calls of a folder or file, labelled and checked: all, or ``only`` those of these names.

    The other options are those of ``turnlab.load``.
    """
    root = source if source.is_dir() else source.parent
    unreadable = Unreadable(source, on_error)
    folder = survey(source, caller, unreadable.add)
    calls, shared, notes = _share_labels(folder, root, time_unit, unreadable.add_shared)
    if not calls:
        unreadable.check(0)
        raise TurnlabError(_nothing_in(source, folder))
    facts, unmatched = read_facts(folder.calls_tables, calls, calls_table)
    callers = {name: caller if pd.isna(own) else own for name, own in facts["caller"].items()}
    stated = facts.reindex(columns=list(offsets.COLUMNS)).to_dict("index")
    named = set(facts.index[facts["caller"].notna()])
    usable = _without_bare_mixes(calls, shared, unreadable.add)

    def work(job: _Job) -> tuple[Speech, call_audio.CallAudio] | TurnlabError:
        try:
            return _read_call(job, time_unit, transcribe)
        except TurnlabError as error:
            return error

    jobs = [
        _Job(call, shared.get(call.name, []), callers[call.name], call.name in named, stated[call.name])
        for call in usable[:limit]
        if only is None or call.name in only
    ]
    results = []
    for result in parallel.ordered_map(work, jobs, title="Finding speech"):
        if isinstance(result, TurnlabError):
            unreadable.add(result)
        else:
            results.append(result)
    unreadable.check(len(usable) - (len(jobs) - len(results)) if results else 0)
    if agent == "bot" and caller is None:
        sides.refuse_all_swapped([known for _, known in results], source)
    problems = check.find_problems([known for _, known in results])
    copies = check.copies_among(problems)
    found = [speech for speech, known in results if known.call_id not in copies]
    if not found:
        raise TurnlabError(_nothing_in(source, folder))
    rows, ids = (
        pd.DataFrame([speech.row for speech in found]),
        ids_of_labels([speech.ids for speech in found], caller_column),
    )
    call_table, of_callers = with_facts(rows, facts, ids, caller_column)
    segments, words = speech_tables(found)
    call_table["language"] = _languages(call_table, found)
    labels = label_calls(call_table, segments, agent=agent, min_hold=min_hold)
    check.doubt(labels, problems)
    labels["pauses"] = _with_language(_doubt(labels["pauses"], found), words, call_table)
    labels["pauses"], of_slices = with_slices(labels["pauses"], found, call_table, naming=ids.columns)
    if agent == "bot":
        labels["pauses"] = with_bot_starts(labels["pauses"], labels["segments"])
    return Corpus(
        calls=call_table,
        words=words,
        **labels,
        health=check.health_table(problems),
        health_checked=any(known.channels for _, known in results),
        name=source.resolve().name,
        min_hold=min_hold,
        partial=len(jobs) < len(usable),
        notes=(
            *_notes(found, call_table, agent),
            *check.slight_notes(problems),
            *of_callers,
            *of_slices,
            *notes,
            *unmatched,
        ),
        excluded=tuple(unreadable.reasons),
    )


def list_calls(
    source: Path,
    *,
    caller: str | None,
    time_unit: str | None = None,
    calls_table: Path | None = None,
    caller_column: str | None = None,
    **_others: object,
) -> pd.DataFrame:
    """The ``call_id`` and ``group`` of each call, from names, headers and tables. ``read`` reports faults."""
    root = source if source.is_dir() else source.parent
    unreadable = Unreadable(source, "exclude")
    folder = survey(source, caller, unreadable.add)
    calls, shared, _ = _share_labels(folder, root, time_unit, unreadable.add)
    if not calls:
        unreadable.check(0)
        raise TurnlabError(_nothing_in(source, folder))
    facts, _ = read_facts(folder.calls_tables, calls, calls_table)
    cells = []
    for call, own in zip(calls, facts["caller"], strict=True):
        labels = shared.get(call.name, [])
        with contextlib.suppress(TurnlabError):
            labels = labels + read_labels(call, time_unit)[0]
        side = caller if pd.isna(own) else own
        cells.append({key: cell for file in labels for key, cell in stated_ids(file, call, side).items()})
    names = pd.DataFrame({"call_id": [call.name for call in calls]})
    return with_facts(names, facts, ids_of_labels(cells, caller_column), caller_column)[0]


def _read_call(
    job: _Job, time_unit: str | None, transcribe: str | None
) -> tuple[Speech, call_audio.CallAudio]:
    call = job.call
    notes = offsets.apply(call, job.offsets, job.caller)
    call.measure()
    own, rough, set_aside = read_labels(call, time_unit)
    labels = [offsets.on_call_clock(file, call, job.offsets) for file in job.labels + own]
    speech = speech_of(call, labels, rough, job.caller, transcribe)
    speech.notes.extend(notes)
    speech.file_notes.extend(set_aside)
    known = call_audio.measure_call(
        speech.row,
        as_table(speech.segments) if call.audio else _NO_SEGMENTS,
        timed_by_audio=speech.timed_by_audio,
        offsets_known=offsets.are_known(call, job.offsets),
        sides_known=job.caller_is_stated or not speech.timed_by_audio,
    )
    return speech, known


def _nothing_in(source: Path, folder: Folder) -> str:
    message = f"{source} holds no recordings (such as WAV, MP3 or M4A files) and no label files."
    if folder.unused:
        message += f" These are not label files: {listed(path.name for path in folder.unused)}."
    return message


def _share_labels(
    folder: Folder, root: Path, time_unit: str | None, reject: Reject
) -> tuple[list[Call], dict[str, list[LabelFile]], list[str]]:
    """Split by call the files that may hold many calls. Without audio, they say which calls there are."""
    calls = {fold(call.name): call for call in folder.calls}
    recorded = any(call.audio for call in folder.calls)
    shared: dict[str, list[LabelFile]] = {}
    unpadded = by_unpadded_id({key: key for key in calls}) if recorded else {}
    strays = []
    for path in folder.common_labels:
        only = next(iter(calls)) if recorded and len(calls) == 1 else pairing.name_of(path, root)
        try:
            parts = read_shared_file(path, time_unit, only)
        except TurnlabError as error:
            reject(error)
            continue
        for name, part in parts.items():
            key = fold(name) if fold(name) in calls else unpadded.get(without_zeros(name), fold(name))
            if recorded and key not in calls:
                strays.append(name)
                continue
            call = calls.setdefault(key, Call(name, folder=path.parent))
            shared.setdefault(call.name, []).append(part)
    notes = []
    if strays:
        notes.append(f"Labels were not used for want of a recording: {listed(strays)}.")
    if spares := [path.name for call in folder.calls for path in call.spares]:
        notes.append(f"Set aside, as their calls are read from other files: {listed(spares)}.")
    if folder.unused:
        unused = listed(path.name for path in folder.unused)
        notes.append(f"Not used, as they are not label files named after a recording: {unused}.")
    return sorted(calls.values(), key=lambda call: call.name), shared, notes


def _without_bare_mixes(calls: list[Call], shared: dict[str, list[LabelFile]], reject: Reject) -> list[Call]:
    bare = {
        c.name: c.audio[0].path for c in calls if len(c.audio) == 1 and not (c.labels or c.name in shared)
    }
    parties = pairing.likely_parties([Path(path.parent.name, path.name) for path in bare.values()], Path())
    if parties and len(bare) == len(calls):
        raise TurnlabError(
            f"The recordings are mono, and come in pairs whose names differ in {parties[0]!r} and "
            f"{parties[1]!r}. If those are the two parties, set caller to the caller's word, as with "
            f"-p caller {shlex.quote(parties[0])}. If not, each needs a label file that says who speaks when."
        )
    hint = ""
    if parties:
        hint = f" If {' and '.join(map(repr, parties))} in the names are the parties, set caller to one."
    for path in bare.values():
        reject(
            TurnlabError(
                f"{path} is mono and has no partner or labels, and one channel cannot tell who speaks. "
                "It takes a stereo file with a party on each channel, two files named like call_caller.wav "
                f"and call_agent.wav, or a label file of the same name with the speakers' times.{hint} "
                f"{_how_to_get_times(path)}"
            )
        )
    return [call for call in calls if call.name not in bare]


def _how_to_get_times(path: Path) -> str:
    return (
        f"To get those times, run `whisperx {shlex.quote(f'./{path.name}')} --diarize --hf_token TOKEN "
        "--output_format json` in its folder, and set caller to the caller's name in that file, such as "
        f"SPEAKER_01. Or write {path.stem}.csv with the header speaker,start,end "
        "and rows like caller,0.5,2.1."
    )


def _doubt(pauses: pd.DataFrame, found: list[Speech]) -> pd.DataFrame:
    """Where no agent could have answered, a caller who goes on says nothing about turn-taking."""
    rows = pauses.groupby("call_id").indices
    starts, ends = pauses["start"].to_numpy(), (pauses["start"] + pauses["duration"]).to_numpy()
    reasons = {
        row: reason
        for speech in found
        for start, end, reason in speech.doubts
        for row in rows.get(speech.row["call_id"], [])
        if starts[row] < end and ends[row] > start
    }
    if reasons:
        doubted = pauses.index[list(reasons)]
        pauses.loc[doubted, ["label", "certainty"]] = ["ambiguous", 0.0]
        pauses.loc[doubted, "reason"] = list(reasons.values())
    return pauses


def _languages(calls: pd.DataFrame, found: list[Speech]) -> pd.Series:
    """Each call's language: from the calls table, or else from its transcript."""
    spoken = pd.Series([speech.language for speech in found], index=calls.index)
    return calls["language"].where(calls["language"] != "unknown", spoken) if "language" in calls else spoken


def _with_language(pauses: pd.DataFrame, words: pd.DataFrame, calls: pd.DataFrame) -> pd.DataFrame:
    """In a call that switches language, a pause has that of the word before it."""
    if "language" not in words or pauses.empty:
        return pauses
    said = words[(words["speaker"] == "caller") & (words["language"].fillna("") != "")].sort_values("start")
    times = pauses[["call_id", "start"]].astype({"call_id": object}).sort_values("start")
    said = said[["call_id", "start", "language"]].astype({"call_id": object})
    last = pd.merge_asof(times, said, on="start", by="call_id", allow_exact_matches=False).set_index(
        times.index
    )
    of_call = calls.set_index("call_id").reindex(columns=["language"], fill_value="unknown")["language"]
    return pauses.assign(language=last["language"].fillna(pauses["call_id"].map(of_call)))


def _notes(found: list[Speech], calls: pd.DataFrame, agent: str) -> list[str]:
    sides = Counter(speech.caller for speech in found)
    where = listed(f"{side} in {counted(count, 'call')}" for side, count in sides.most_common())
    notes = [f"The caller is {where}; if that is wrong, set caller."]
    notes += dict.fromkeys(note for speech in found for note in speech.notes)
    notes += summarise(note for speech in found for note in speech.file_notes)
    if foreign := [language for language in calls["language"] if not is_english(language)]:
        notes.append(str(findings.english_rules_not_applied(len(foreign), sorted(set(foreign)))))
    if agent == "bot":
        notes.append(BOT_NOTE)
    if len(calls) > 1 and (calls["group"] == calls["call_id"]).all():
        notes.append("Each call counts as a new caller; if callers recur, name them in a calls table.")
    return notes
