"""Which call each log is about, and what a call's logs say of its labels."""

import itertools
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from turnlab._base.errors import TurnlabError
from turnlab.corpus import clock, tables
from turnlab.corpus.readers.audio_files import SESSION_REPORT
from turnlab.corpus.readers.call import LOG, TRANSCRIPT, TRANSCRIPT_AND_LOG, UNUSED, Call, Use
from turnlab.corpus.readers.label_files import Span, unused
from turnlab.corpus.readers.names import CallNames, name_of, words_of
from turnlab.corpus.readers.survey import Survey
from turnlab.formats.logs.records import Session
from turnlab.formats.logs.sessions import LOG_SUFFIXES, LogFile, read_sessions, records_in
from turnlab.formats.named_tables import recording_name

#: Words at either end of a log's name that are left out of the name of its call.
_KIND = "events|logs?|traces|metrics|decisions|chat.?history|session.?report"
_KIND_WORDS = re.compile(rf"(?i)^(?:(?:{_KIND})(?:[-_. ]+|$))+|(?:[-_. ]+(?:{_KIND}))+$")
#: A recording that goes on for so many of the agent's replies after its log stops has another agent in it.
_REPLIES_AFTER_LOG = 2
LOG_STOPS = "after the end of the agent's log"
AGENT_EDGES = {"bot_speech_started": "start", "bot_speech_stopped": "end"}


def unplaced_log(path: Path, root: Path) -> LogFile:
    """A log that goes with no recording. Its call is named after it, or else after its folder."""
    folder, _, stem = name_of(path, root).rpartition("/")
    own = "" if (path.parent / SESSION_REPORT).is_file() else _KIND_WORDS.sub("", recording_name(stem))
    call = "/".join(filter(None, [folder, own])) or root.resolve().name
    return LogFile(path.resolve(), _shown(path, root), call)


def _shown(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def surveyed_logs(files: Survey) -> dict[Path, tuple[LogFile, str | None]]:
    """Each file of a survey that may be a log, with the call that the survey gave it to, if just one."""
    owners: dict[Path, list[str]] = defaultdict(list)
    for path in [*files.others, *files.shared_labels]:
        is_table = path in (*files.calls_tables, files.given_table) or (
            path in files.shared_labels and path.suffix.lower() != ".json"
        )
        if _may_be_log(path) and not is_table:
            owners[path] = []
    for call in files.calls:
        own = {path: text for path, text in call.texts.items() if _may_be_log(path) or LOG in text.listed_as}
        has_namesake = any(text.exact for text in own.values())
        for path, text in own.items():
            if LOG in call.settled and not text.listed_as:
                continue
            owners[path] += [] if text.other_number and has_namesake else [call.name]
    found: dict[Path, tuple[LogFile, str | None]] = {}
    for path, names in sorted(owners.items()):
        file = unplaced_log(path, files.root)
        found[path] = (file._replace(call=names[0]), names[0]) if len(names) == 1 else (file, None)
    return found


def _may_be_log(path: Path) -> bool:
    return path.suffix.lower() in LOG_SUFFIXES


class Log(Protocol):
    """What tells which call a log is about. A ``Session`` has it."""

    @property
    def name(self) -> str: ...

    @property
    def aliases(self) -> Sequence[str]: ...

    @property
    def own_files(self) -> Sequence[Path]: ...


def calls_of_logs(
    logs: Sequence[Log], calls: Collection[str], names: CallNames, placed: Mapping[Path, str]
) -> list[str | None]:
    """The call of each of some logs of one kind. ``names`` knows the calls' recordings.

    It is the call that the log's file was ``placed`` with, or whose id its records give. Among the calls
    that are left, it is the one that the log is named after, exactly or else in part.
    """
    uses = Counter(alias for log in logs for alias in set(log.aliases))

    def stated(log: Log) -> list[str]:
        return [log.name, *(alias for alias in log.aliases if uses[alias] == 1)]

    def paths(log: Log) -> list[str]:
        return [path.with_suffix("").as_posix() for path in log.own_files]

    def named(candidates: Iterable[str], *, exact: bool) -> list[str]:
        found = (names.find(name) for name in candidates)
        return [matches[0].call for matches in found if len(matches) == 1 and matches[0].exact == exact]

    ways: list[Callable[[Log], list[str]]] = [
        lambda log: [placed[path] for path in log.own_files if path in placed],
        lambda log: [name for name in stated(log) if name in calls],
        lambda log: named([*paths(log), *filter(words_of, stated(log))], exact=True),
        lambda log: named(paths(log), exact=False),
        lambda log: [call for name in stated(log) for call in names.holding(name)],
    ]
    found: list[str | None] = [None] * len(logs)
    for way in ways:
        taken = set(found)
        for number, log in enumerate(logs):
            found[number] = found[number] or next((call for call in way(log) if call not in taken), None)
    return found


def names_of_calls(recordings: Mapping[str, Sequence[Path]]) -> CallNames:
    """Each call under its id and the real paths of its recordings, a track also under the call's name."""
    names = CallNames()
    for call, paths in recordings.items():
        names.add(call, call)
        for path in paths:
            names.add(call, path.with_suffix("").as_posix())
        if len(set(paths)) > 1:
            names.add(call, (paths[0].parent / call.rpartition("/")[2]).as_posix())
    return names


def read_logs_of(files: Survey, calls: Sequence[Call], wanted: Collection[str]) -> dict[str, list[Session]]:
    """The logs of the ``wanted`` of a survey's ``calls``. Their files are noted in ``Call.uses``."""
    by_name = {call.name: call for call in calls}
    records, placed, surveyed = {}, {}, {}
    for path, (file, call) in surveyed_logs(files).items():
        if call is not None and call not in wanted:
            continue
        try:
            records[file] = list(records_in(file, Session("")))
        except TurnlabError as error:
            if path in files.others:
                files.others[path] = unused(file.path, error)
            continue
        surveyed[file.shown] = path
        if call is not None:
            placed[file.path] = call
    sessions = read_sessions(records, strict=False)
    recordings = {call.name: [track.path for track in call.audio] for call in calls}
    names = names_of_calls(recordings if sessions else {})
    sessions.sort(key=lambda session: session.runtime)
    matched = [
        call
        for _, kind in itertools.groupby(sessions, lambda session: session.runtime)
        for call in calls_of_logs(list(kind), by_name, names, placed)
    ]

    holders = {path: call for call in calls for path in call.texts}
    found = defaultdict(list)
    for session, name in zip(sessions, matched, strict=True):
        session.records = []
        paths = [surveyed[shown] for shown in sorted(session.files)]
        if name is None or (LOG in by_name[name].settled and not by_name[name].texts.keys() >= set(paths)):
            stray = Use(UNUSED, "it is a log, but of none of these recordings")
            files.others |= dict.fromkeys(files.others.keys() & paths, stray)
            for path in paths:
                if path in holders and path not in holders[path].uses and session.times_turns:
                    holders[path].uses[path] = stray
            continue
        own = by_name[name]
        found[name].append(session)
        session.text_path = surveyed.get(session.text_file)
        if not session.times_turns and session.text_path and session.text_path not in own.texts:
            own.uses[session.text_path] = Use(TRANSCRIPT, "its records name the call")
        for path in paths if session.times_turns else []:
            reason = own.texts[path].reason if path in own.texts else "its records name the call"
            own.uses[path] = Use(TRANSCRIPT_AND_LOG if path in files.shared_labels else LOG, reason)
    return found


class Timeline(NamedTuple):
    """What a call's logs say of its labels, on the recording's clock."""

    #: When the agent went on with a sentence that a false interruption had paused.
    resumptions: list[float]
    #: From when on the agent was no longer in the call, and why. Infinite if it stayed to the end.
    end: float = math.inf
    reason: str = ""


def timeline_of(sessions: Sequence[Session], segments: Sequence[Span]) -> Timeline:
    """A log whose clock cannot be fitted to the speech says nothing."""
    resumptions, ends, stops = [], [], []
    for session in sessions:
        edges = _edges(session)
        fitted = clock.follow(edges, _labelled(segments), session.recording_start)
        heard = fitted.edges[fitted.edges["speaker"] == "caller"]
        if math.isnan(fitted.start) or 2 * heard["anchor"].sum() < len(heard):
            continue
        if not fitted.as_stated and heard["anchor"].sum() < clock.LEAST_EDGES:
            continue
        moments = np.array([session.ended, edges["time"].max(), *session.resumed], dtype=float)
        ended, last, *resumed = (moments - fitted.offsets(moments)).tolist()
        resumptions += resumed
        if math.isfinite(ended):
            ends.append((ended, session.end_reason))
        elif len(heard):
            stops.append(last)
    if ends:
        return Timeline(resumptions, *min(ends))
    later = [span for span in segments if stops and span.start > max(stops) + clock.TOLERANCE]
    turns = [
        next(turn) for _, turn in itertools.groupby(sorted(later, key=lambda s: s.start), lambda s: s.speaker)
    ]
    asked = [turn for turn in turns[:-1] if turn.speaker == "caller"]
    if len(asked) >= _REPLIES_AFTER_LOG:
        return Timeline(resumptions, asked[0].start, LOG_STOPS)
    return Timeline(resumptions)


def _edges(session: Session) -> pd.DataFrame:
    rows = [("caller", row["edge"], row["time"]) for row in session.rows.get("edges", [])]
    events = session.rows.get("events", [])
    rows += [("agent", AGENT_EDGES[row["kind"]], row["time"]) for row in events if row["kind"] in AGENT_EDGES]
    return pd.DataFrame(rows, columns=["speaker", "edge", "time"]).astype({"time": float})


def _labelled(segments: Sequence[Span]) -> clock.Labelled:
    return {
        (who, edge): np.sort([getattr(span, edge) for span in segments if span.speaker == who])
        for who in tables.SPEAKERS
        for edge in ("start", "end")
    }
