"""A corpus from the user's own recordings and label files. docs/calls.md says what a folder may hold."""

import contextlib
import dataclasses
import math
import shlex
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from turnlab._base import parallel, privacy
from turnlab._base.errors import TurnlabError
from turnlab._base.findings import Finding
from turnlab._base.findings import corpus as findings
from turnlab._base.wording import listed
from turnlab.core.guarantee import unclear_callers
from turnlab.corpus import tables
from turnlab.corpus.corpus import Corpus
from turnlab.corpus.health import call_audio, check, sides
from turnlab.corpus.labelling import label_calls
from turnlab.corpus.readers import names
from turnlab.corpus.readers.call import (
    LABELS,
    LOG,
    RECORDING,
    TRANSCRIPT,
    TRANSCRIPT_AND_LOG,
    UNUSED,
    VOICEMAIL,
    Call,
    Use,
    channel_of,
)
from turnlab.corpus.readers.call_logs import Timeline, read_logs_of, timeline_of
from turnlab.corpus.readers.call_speech import Speech, speech_of, speech_tables
from turnlab.corpus.readers.calls_table import OFFSETS, by_unpadded_id, ids_of_labels, read_facts, with_facts
from turnlab.corpus.readers.label_files import (
    LabelFile,
    as_table,
    is_label_file,
    put_aside,
    read_shared_file,
    read_texts,
    summarise,
    unused,
)
from turnlab.corpus.readers.segment_slices import with_slices
from turnlab.corpus.readers.speakers import stated_ids
from turnlab.corpus.readers.survey import Survey, survey
from turnlab.corpus.readers.unreadable import Unreadable
from turnlab.corpus.recorded_bot import with_bot_starts
from turnlab.corpus.utterances import is_english
from turnlab.formats import turn_texts
from turnlab.formats.callers import fold, without_zeros
from turnlab.formats.logs.records import Session
from turnlab.formats.source import MissingField

_NO_SEGMENTS = as_table([])
_COPY = "its call is a copy of another, and is left out"
_ONE_FILE_EACH = "it lacks starts or ends, so each call's rows need a file named after its recording"
_NEEDS_TWO_CHANNELS = "its lines lack exact starts and ends, so it can be used only beside two channels"


@dataclasses.dataclass(frozen=True)
class _Job:
    """One call, with what the options and the folder's tables say of it."""

    call: Call
    labels: list[LabelFile]
    caller: str | None
    #: The calls table names the caller of this very call.
    caller_is_stated: bool
    #: The moments of the call at which the caller's and the agent's file start, if the table states either.
    offsets: list[float] | None
    logs: list[Session]


@dataclasses.dataclass(frozen=True)
class _Heard:
    speech: Speech
    audio: call_audio.CallAudio
    timeline: Timeline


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
    surveyed: Survey | None = None,
) -> Corpus:
    """The calls of a folder or file, labelled and checked: all, or ``only`` those of these names.

    A survey that is given as ``surveyed`` is completed, even if loading fails. The other options are those
    of ``turnlab.load``.
    """
    files = surveyed or survey(source, caller, calls_table)
    unreadable = Unreadable(source, on_error)
    calls, shared, notes = _calls_and_labels(files, source, time_unit, unreadable)
    facts, unmatched = read_facts(files.calls_tables, calls, calls_table)
    _refuse_unpaired_tracks(calls, shared, files, source)
    wanted = {call.name for call in calls[:limit] if only is None or call.name in only}
    logs = read_logs_of(files, calls, wanted)
    voicemail = _voicemail(calls, wanted, logs)
    jobs = [
        _Job(
            call,
            shared.get(call.name, []),
            caller if pd.isna(row["caller"]) else row["caller"],
            pd.notna(row["caller"]),
            _stated_offsets(row),
            logs.get(call.name, []),
        )
        for call, row in zip(calls, facts.to_dict("records"), strict=True)
        if call.name in wanted and call.name not in voicemail
    ]
    results = _hear(jobs, source, time_unit, transcribe, unreadable)
    unreadable.check(len(calls) - (len(jobs) - len(results)) if results else 0)
    if privacy.current():
        privacy.withhold(files.table()["file"].tolist())
    if agent == "bot" and caller is None:
        sides.refuse_all_swapped([heard.audio for heard in results], source)
    problems = check.find_problems([heard.audio for heard in results])
    copies = check.copies_among(problems)
    for call in (call for call in calls if call.name in copies):
        call.uses = {path: use._replace(reason=_COPY) for path, use in call.uses.items()}
    found = [heard.speech for heard in results if heard.audio.call_id not in copies]
    if not found:
        raise TurnlabError(_nothing_in(source, files))
    rows, ids = (
        pd.DataFrame([speech.row for speech in found]),
        ids_of_labels([speech.ids for speech in found], caller_column),
    )
    call_table, of_callers = with_facts(rows, facts, ids, caller_column)
    segments, words = speech_tables(found)
    call_table["language"] = _languages(call_table, found)
    timelines = {heard.audio.call_id: heard.timeline for heard in results}
    resumptions = {name: timeline.resumptions for name, timeline in timelines.items()}
    labels = label_calls(call_table, segments, agent=agent, min_hold=min_hold, resumptions=resumptions)
    of_logs = _after_the_agent_left(labels, timelines)
    check.doubt(labels, problems)
    labels["pauses"] = _with_language(_doubt(labels["pauses"], found), words, call_table)
    labels["pauses"], of_slices = with_slices(labels["pauses"], found, call_table, naming=ids.columns)
    if agent == "bot":
        labels["pauses"] = with_bot_starts(labels["pauses"], labels["segments"])
    remarks = [
        *_notes(found, call_table, agent),
        *check.slight_notes(problems),
        *([findings.voicemail_left_out(voicemail)] if voicemail else []),
        *of_logs,
        *of_callers,
        *of_slices,
        *notes,
        *files.findings(),
        *unmatched,
    ]
    return Corpus(
        calls=call_table,
        words=words,
        **labels,
        health=check.health_table(problems),
        health_checked=any(heard.audio.channels for heard in results),
        name=source.resolve().name,
        min_hold=min_hold,
        partial=len(wanted) < len(calls),
        notes=tuple(map(str, remarks)),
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
    files = survey(source, caller, calls_table)
    calls, shared, _ = _calls_and_labels(files, source, time_unit, Unreadable(source, "exclude"))
    facts, _ = read_facts(files.calls_tables, calls, calls_table)
    logs = read_logs_of(files, calls, {call.name for call in calls})
    calls = [call for call in calls if not any(log.voicemail for log in logs.get(call.name, []))]
    cells = []
    for call in calls:
        labels, own = shared.get(call.name, []), facts["caller"][call.name]
        with contextlib.suppress(TurnlabError):
            labels = labels + read_texts(call, time_unit).labels
        side = caller if pd.isna(own) else own
        cells.append({key: cell for file in labels for key, cell in stated_ids(file, call, side).items()})
        cells[-1] |= _logged_ids(logs.get(call.name, []))
    listing = pd.DataFrame({"call_id": [call.name for call in calls]})
    return with_facts(listing, facts, ids_of_labels(cells, caller_column), caller_column)[0]


def _hear(
    jobs: list[_Job], source: Path, time_unit: str | None, transcribe: str | None, unreadable: Unreadable
) -> list[_Heard]:
    """Read the calls in parallel. A worker has only a copy of its call, so it sends back ``uses``."""

    def work(job: _Job) -> tuple[dict[Path, Use], _Heard | TurnlabError]:
        try:
            return job.call.uses, _read_call(job, source, time_unit, transcribe)
        except TurnlabError as error:
            return job.call.uses, error

    heard, results = [], parallel.ordered_map(work, jobs, title="Finding speech")
    for job, (uses, result) in zip(jobs, results, strict=True):
        job.call.uses, job.call.was_read = uses, True
        if isinstance(result, TurnlabError):
            job.call.error = result
            unreadable.add(result)
        else:
            heard.append(result)
    return heard


def _read_call(job: _Job, source: Path, time_unit: str | None, transcribe: str | None) -> _Heard:
    call = job.call
    notes = _move_tracks(job)
    call.measure()
    texts = read_texts(call, time_unit, job.logs)
    labels = [_on_call_clock(file, job) for file in job.labels + texts.labels]
    if len(call.audio) < 2 and not labels:
        for path in [path for path, use in call.uses.items() if use.role == RECORDING]:
            call.uses[path] = Use(
                RECORDING, "it is mono, and cannot be used without a second track or labels"
            )
        if call.audio and any(log.runtime == "vapi" and log.lines for log in job.logs):
            raise TurnlabError(
                f"{call.audio[0].path} is a mono mix, which needs Vapi's timed words. Save its call object "
                "by itself, in a .json file with the recording's name."
            )
        for file in texts.rough:
            put_aside(call, file.path, Use(UNUSED, _NEEDS_TWO_CHANNELS))
        raise TurnlabError(_cannot_tell_speakers(call, [file.path for file in texts.rough], source))
    speech = speech_of(call, labels, texts.rough, job.logs, job.caller, transcribe)
    speech.notes.extend(notes)
    logs = [str(path.resolve()) for path, use in call.uses.items() if use.role in (LOG, TRANSCRIPT_AND_LOG)]
    if logs:
        speech.row[tables.LOG_FILE] = "\n".join(logs)
    speech.ids.update(_logged_ids(job.logs))
    timeline = timeline_of(job.logs, speech.segments)
    audio = call_audio.measure_call(
        speech.row,
        as_table([span for span in speech.segments if span.start < timeline.end])
        if call.audio
        else _NO_SEGMENTS,
        timed_by_audio=speech.timed_by_audio,
        offsets_known=job.offsets is not None or any(track.offset for track in call.audio),
        sides_known=job.caller_is_stated or not speech.timed_by_audio,
    )
    return _Heard(speech, audio, timeline)


def _logged_ids(logs: list[Session]) -> dict[str, str]:
    return next(({"caller_id": log.caller_id} for log in logs if log.caller_id), {})


def _voicemail(calls: list[Call], wanted: Collection[str], logs: Mapping[str, list[Session]]) -> list[str]:
    """The names of the calls that a machine took. Their files are marked as not used."""
    taken = [
        call
        for call in calls
        if call.name in wanted and any(log.voicemail for log in logs.get(call.name, []))
    ]
    if len(taken) == len(wanted):
        raise TurnlabError(f"Every call reached voicemail, according to its log: {listed(sorted(wanted))}.")
    for call in taken:
        call.uses = dict.fromkeys([*call.uses, *call.texts], VOICEMAIL)
    return [call.name for call in taken]


def _after_the_agent_left(
    labels: dict[str, pd.DataFrame], timelines: Mapping[str, Timeline]
) -> list[Finding]:
    """Make ambiguous the pauses and overlaps after a transfer or the end of a log. Returns a note on them."""
    pauses, overlaps = labels["pauses"], labels["overlaps"]
    ends = {name: timeline.end for name, timeline in timelines.items() if math.isfinite(timeline.end)}
    if not ends or pauses.empty:
        return []
    overlaps.loc[overlaps["end"] > overlaps["call_id"].map(ends).astype(float), "label"] = "ambiguous"
    late = pauses["start"] + pauses["duration"] > pauses["call_id"].map(ends)
    lost = pauses["call_id"][late & (pauses["label"] != "ambiguous")]
    pauses.loc[late, ["label", "certainty"]] = ["ambiguous", 0.0]
    pauses.loc[late, "reason"] = [timelines[name].reason for name in pauses["call_id"][late]]
    return [findings.agent_left_early(lost.unique().tolist(), len(lost))] if len(lost) else []


def _stated_offsets(row: Mapping[Any, Any]) -> list[float] | None:
    values = [row[column] for column in OFFSETS]
    return None if all(map(math.isnan, values)) else [0.0 if math.isnan(one) else one for one in values]


def _move_tracks(job: _Job) -> list[Finding]:
    """Give the call's tracks the offsets of the calls table, in place of their files' own. Returns notes."""
    audio, offsets = job.call.audio, job.offsets
    if offsets is None or not audio:
        return []
    if len(audio) == 1:
        return [findings.offsets_of_a_mix()] if any(offsets) else []
    if audio[0].path == audio[1].path and channel_of(job.caller) == 1:
        offsets = offsets[::-1]
    audio[:] = [dataclasses.replace(track, offset=late) for track, late in zip(audio, offsets, strict=True)]
    return [findings.offsets_applied()] if any(offsets) else []


def _on_call_clock(labels: LabelFile, job: _Job) -> LabelFile:
    """A file about one party has the times of that party's recording. One about both has the call's."""
    if labels.party is None or len(job.call.audio) == 1:
        return labels
    offsets = job.offsets or [track.offset for track in job.call.audio] or [0.0, 0.0]
    late = offsets[tables.SPEAKERS.index(labels.party)]
    return labels.shifted(late) if late else labels


def _nothing_in(source: Path, files: Survey) -> str:
    message = f"{source} holds no recordings (such as WAV, MP3 or M4A files) and no label files."
    return " ".join([message, *map(str, files.findings())])


def _calls_and_labels(
    files: Survey, source: Path, time_unit: str | None, unreadable: Unreadable
) -> tuple[list[Call], dict[str, list[LabelFile]], list[Finding]]:
    """The calls that can be opened, each one's part of the label files that hold many, and notes.

    Without audio, those files say which calls there are.
    """
    for call in files.calls:
        if call.error:
            unreadable.add(call.error)
    calls = {fold(call.name): call for call in files.calls if not call.error}
    recorded = any(call.audio for call in calls.values())
    shared: dict[str, list[LabelFile]] = {}
    unpadded = by_unpadded_id({key: key for key in calls}) if recorded else {}
    strays = []
    for path, only in files.shared_labels.items():
        try:
            parts = read_shared_file(
                path, time_unit, next(iter(calls)) if recorded and len(calls) == 1 else only
            )
        except TurnlabError as error:
            if recorded and isinstance(error, MissingField) and _is_lines_of_text(path, time_unit):
                files.others[path] = Use(UNUSED, _ONE_FILE_EACH)
                continue
            files.others[path] = unused(path, error)
            unreadable.add_shared(error)
            continue
        files.others[path] = Use(UNUSED, "none of the calls in it has a recording")
        for name, part in parts.items():
            key = fold(name) if fold(name) in calls else unpadded.get(without_zeros(name), fold(name))
            if recorded and key not in calls:
                strays.append(name)
                continue
            if key not in calls:
                calls[key] = Call(name, folder=path.parent)
                files.calls.append(calls[key])
            shared.setdefault(calls[key].name, []).append(part)
            calls[key].uses[path] = Use(TRANSCRIPT if part.is_transcript else LABELS, "it names the call")
    if not calls:
        unreadable.check(0)
        raise TurnlabError(_nothing_in(source, files))
    notes = [findings.labels_without_recording(strays)] if strays else []
    return sorted(calls.values(), key=lambda call: call.name), shared, notes


def _is_lines_of_text(path: Path, time_unit: str | None) -> bool:
    with contextlib.suppress(TurnlabError):
        return fold(path.stem) == "transcripts" and turn_texts.read(path, time_unit) is not None
    return False


def _refuse_unpaired_tracks(
    calls: list[Call], shared: Mapping[str, list[LabelFile]], files: Survey, source: Path
) -> None:
    """Stop if all the recordings are mono, and look like tracks that have their own words for the parties."""
    if any(len(call.audio) != 1 or call.name in shared for call in calls):
        return
    if any(is_label_file(path) for call in calls for path in call.texts):
        return
    if parties := names.likely_parties([next(iter(call.uses)) for call in calls], files.root):
        raise TurnlabError(
            f"The recordings are mono, and come in pairs whose names differ in {parties[0]!r} and "
            f"{parties[1]!r}. If those are the two parties, set caller to the caller's word, as with "
            f"-p caller {shlex.quote(parties[0])}. {findings.how_to_list_files(shlex.quote(str(source)))}"
        )


def _cannot_tell_speakers(call: Call, rough: list[Path], source: Path) -> str:
    paths = [path for path, use in call.uses.items() if use.role == RECORDING]
    reasons = "".join(
        f" {path.name} was not used: {use.reason}." for path, use in call.uses.items() if use.role == UNUSED
    )
    if not paths:
        return f"The call {call.name!r} has neither a recording nor labels with starts and ends.{reasons}"
    if rough:
        problem = (
            f"{paths[0]} is a mono mix, and the lines of {rough[0].name} lack the exact starts and ends that "
            "it takes to tell the two voices apart. Record each party on a channel of their own."
        )
    else:
        problem = (
            f"{paths[0]} is mono and has no partner or labels, and one channel cannot tell who speaks."
            f"{reasons} If it is one party's track, set caller to the caller's word in such names. "
            f"{findings.how_to_list_files(shlex.quote(str(source)))}"
        )
    return (
        f"{problem} A mix of both parties can be used with a label file of the same name that has the "
        f"columns speaker, start and end, or with the JSON of `whisperx {shlex.quote(f'./{paths[0].name}')} "
        "--diarize --hf_token TOKEN --output_format json`."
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


def _notes(found: list[Speech], calls: pd.DataFrame, agent: str) -> list[Finding]:
    sides = Counter(speech.caller for speech in found)
    notes = [findings.caller_side(dict(sides.most_common()))]
    notes += dict.fromkeys(note for speech in found for note in speech.notes)
    notes += summarise(note for speech in found for note in speech.file_notes)
    if foreign := [language for language in calls["language"] if not is_english(language)]:
        notes.append(findings.english_rules_not_applied(len(foreign), sorted(set(foreign))))
    if agent == "bot":
        notes.append(findings.agent_is_a_bot())
    if len(calls) > 1 and (unclear := unclear_callers(calls)) and unclear.code == "callers_unnamed":
        notes.append(unclear)
    return notes
