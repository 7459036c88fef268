"""Vapi: a call's messages, on the recording's clock, and the latencies of its turns.

The latencies have no times. They are in the order of the turns, and each gives the delay of its reply.
"""

from math import isnan
from typing import Any, NamedTuple

import numpy as np

from turnlab._base.findings import log_readers as findings
from turnlab.formats import vapi
from turnlab.formats.logs import validation
from turnlab.formats.logs.records import NAN, TRANSFERRED, Record, Session, items, mapping
from turnlab.formats.logs.setting import LoggedSetting

RUNTIME = "vapi"
_STAGES = dict(zip(validation.STAGES, ("transcriberLatency", "modelLatency", "voiceLatency"), strict=True))


class _Turn(NamedTuple):
    """The caller's speech, and the start of the reply to it."""

    start: float
    end: float
    reply: float


def read(session: Session) -> None:
    """Take each reply as a commit, at the logged latencies after the caller's last word."""
    calls = [(record, call) for record in session.records if (call := vapi.call_in(record.data))]
    if not calls:
        return
    record, call = calls[-1]
    session.runtime, session.recording_start = RUNTIME, 0.0
    session.files.add(record.file)
    session.setting = _setting(session, call)
    session.findings.append(findings.vapi_latencies_matched_in_order())
    turns = _turns(session, record, call["messages"])
    session.aliases += filter(None, [str(call.get("id") or "")])
    session.caller_id = vapi.caller_of(call)
    ended_as = str(call.get("endedReason"))
    session.voicemail = ended_as == "voicemail"
    if ended_as == "assistant-forwarded-call":
        spoken = session.rows.get("edges", []) + session.rows.get("events", [])
        session.end(max((row["time"] for row in spoken), default=0.0), TRANSFERRED)
    logged = items(vapi.part(call, "artifact", "performanceMetrics").get("turnLatencies"))
    latencies = [record.inner(f"turnLatencies {number}", one) for number, one in enumerate(logged, 1)]
    delays = [session.number(one, "turnLatency") / 1000 for one in latencies]
    latency_of = _in_order([turn.reply - turn.end for turn in turns], delays)
    for number, turn in enumerate(turns):
        stages, waited = {}, NAN
        if number in latency_of:
            own = latencies[latency_of[number]]
            stages = {stage: _seconds(session, own, key) for stage, key in _STAGES.items()}
            waited = stages["transcription_delay"] + _seconds(session, own, "endpointingLatency")
        commit = validation.add_commit(session, turn.end, turn.end + waited, turn.start, turn.end)
        commit |= stages | {"reply_start": turn.reply}


def _seconds(session: Session, record: Record, key: str) -> float:
    return validation.delay(session, record, key, session.number(record, key) / 1000, zero_is_real=True)


def _turns(session: Session, record: Record, messages: list[Any]) -> list[_Turn]:
    """The caller's turns that got a reply. Both parties' speech is noted on the way."""
    turns, spoken = [], None
    for number, message in enumerate(map(mapping, items(messages)), 1):
        party = vapi.SPEAKERS.get(vapi.role_of(message))
        if party is None:
            continue
        try:
            start, end = vapi.span_of(message)
        except (TypeError, ValueError):
            start = end = session.reject(record.inner(f"message {number}", {}), "a time is not a number", "")
        session.say(record, party, start, message.get("message"))
        if party == "caller":
            validation.add_edge(session, "start", start)
            validation.add_edge(session, "end", end)
            spoken = _Turn(start if spoken is None else spoken.start, end, NAN)
            continue
        validation.add_event(session, "bot_speech_started", start)
        validation.add_event(session, "bot_speech_stopped", end)
        if spoken is not None and not isnan(spoken.end + start):
            turns.append(spoken._replace(reply=start))
        spoken = None
    return turns


def _in_order(seen: list[float], logged: list[float]) -> dict[int, int]:
    """Pair each delay of the shorter list with one of the longer, in order, so that they differ least.

    >>> _in_order([0.9, 4.0, 2.1], [1.0, 2.0])
    {0: 0, 2: 1}
    """
    if len(seen) < len(logged):
        return {mine: theirs for theirs, mine in _in_order(logged, seen).items()}
    differences = np.nan_to_num(np.abs(np.subtract.outer(logged, seen)))
    spare = len(seen) - len(logged)
    # cost[n, k]: the first n logged delays are paired, and at most k of the others were passed over.
    cost, ending = np.zeros((2, len(logged) + 1, spare + 1))
    for n in range(len(logged)):
        ending[n] = cost[n] + differences[n, n : n + spare + 1]
        cost[n + 1] = np.minimum.accumulate(ending[n])
    pairs = {}
    for n in reversed(range(len(logged))):
        spare = int(ending[n, : spare + 1].argmin())
        pairs[n + spare] = n
    return dict(sorted(pairs.items()))


def _setting(session: Session, call: dict[str, Any]) -> LoggedSetting | None:
    if vapi.sent_in(call) == "assistantOverrides":
        session.findings.append(findings.vapi_setting_in_overrides())
    options = vapi.options_of_call(call)
    if options is None:
        return None
    stated = [f"{place[-1]} {options[name]}" for name, place in vapi.PLACES.items() if name in options]
    if "model" in options:
        stated.insert(0, f"endpointing by {options['model']}")
    if rules := items(vapi.part(vapi.assistant_of(call), "startSpeakingPlan").get("customEndpointingRules")):
        stated.append(f"customEndpointingRules ({len(rules)})")
    words = f"Vapi with {', '.join(stated) or 'its default timeouts'}"
    return LoggedSetting(detector=options.get("model", ""), options=words, values=tuple(options.items()))
